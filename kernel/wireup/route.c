// SPDX-License-Identifier: GPL-2.0-only
#include <linux/wait_bit.h>

#include "core/object.h"
#include "core/path.h"
#include "wireup/route.h"

#define GSI_QPN 1
#define MAX_HELD_PACKETS 16
#define TRUST_TIME HZ

struct search {
	struct ucx1_lookup lookup;
	struct work_struct work;
	struct ucx1_route *route;
	unsigned int held;
	struct ucx1_packet packets[MAX_HELD_PACKETS];
};

struct ucx1_route {
	struct ucx1_router *router;
	const struct ib_gid_attr *from;
	struct ucx1_ioc_location to;
	u32 qpn;
	unsigned int users;
	unsigned long trusted_until;
	struct ucx1_hop *hop;
	struct search *search;
};

struct ucx1_route *ucx1_route_create(struct ucx1_router *router, const struct ib_gid_attr *from,
				     const struct ucx1_ioc_location *to, u32 qpn)
{
	struct rdma_ah_attr path;
	struct ucx1_route *route;
	int err;

	/* A process picks @qpn, and must not aim us at a management QP or at multicast. */
	if (qpn <= GSI_QPN || qpn >= IB_MULTICAST_QPN)
		return ERR_PTR(-EINVAL);
	err = ucx1_path_init(&path, from, to, false);
	if (err)
		return ERR_PTR(err);

	route = ucx1_object_alloc(UCX1_OBJECT_ROUTE, sizeof(*route));
	if (!route)
		return ERR_PTR(-ENOMEM);
	rdma_hold_gid_attr(from);
	*route = (struct ucx1_route) { router, from, *to, qpn, .users = 1 };
	return route;
}

static void set_hop(struct ucx1_route *route, struct ucx1_hop *hop)
{
	if (route->hop)
		ucx1_hop_put(route->hop);
	route->hop = hop;
	route->trusted_until = jiffies + TRUST_TIME;
}

/* Keeps the old one if the device has no address handle left. */
static void renew_hop(struct ucx1_route *route, struct rdma_ah_attr *path)
{
	struct ucx1_hop *hop = ucx1_hop_create(route->router->control, path, route->qpn);

	if (hop)
		set_hop(route, hop);
}

void ucx1_route_put(struct ucx1_route *route)
{
	lockdep_assert_held(route->router->lock);
	if (--route->users)
		return;
	set_hop(route, NULL);
	rdma_put_gid_attr(route->from);
	ucx1_object_free(UCX1_OBJECT_ROUTE, route);
}

const struct ib_gid_attr *ucx1_route_source(const struct ucx1_route *route)
{
	return route->from;
}

static void end_search(struct work_struct *work)
{
	struct search *search = container_of(work, struct search, work);
	struct ucx1_route *route = search->route;
	struct ucx1_router *router = route->router;
	struct rdma_ah_attr path;
	unsigned int i;
	int err;

	err = ucx1_path_init(&path, route->from, &route->to, false);
	err = ucx1_lookup_finish(&search->lookup, &path) ?: err;

	mutex_lock(router->lock);
	/* Packets for a host that is gone would wait for ARP, and on Soft-RoCE hold up the QP. */
	if (err)
		set_hop(route, NULL);
	else
		renew_hop(route, &path);
	for (i = 0; route->hop && i < search->held; i++)
		ucx1_control_send(router->control, route->hop, &search->packets[i]);
	route->search = NULL;
	ucx1_route_put(route);
	mutex_unlock(router->lock);

	ucx1_object_free(UCX1_OBJECT_ROUTE, search);
	if (atomic_dec_and_test(&router->lookups))
		wake_up_var(&router->lookups);
}

static void lookup_done(struct ucx1_lookup *lookup)
{
	struct search *search = container_of(lookup, struct search, lookup);

	queue_work(search->route->router->workqueue, &search->work);
}

/* Gives the route a new hop, now or later, if it can. */
static void find_hop(struct ucx1_route *route)
{
	struct rdma_ah_attr path;
	struct search *search;

	if (route->search || ucx1_path_init(&path, route->from, &route->to, false))
		return;
	if (!ucx1_path_lacks_mac(&path)) {
		renew_hop(route, &path);
		return;
	}

	search = ucx1_object_alloc(UCX1_OBJECT_ROUTE, sizeof(*search));
	if (!search)
		return;
	search->route = route;
	search->lookup.done = lookup_done;
	INIT_WORK(&search->work, end_search);
	if (ucx1_lookup_start(&search->lookup, &path)) {
		ucx1_object_free(UCX1_OBJECT_ROUTE, search);
		return;
	}
	route->search = search;
	route->users++;
	atomic_inc(&route->router->lookups);
}

/* An error is as good as a loss on the wire: every sender repeats. */
int ucx1_route_send(struct ucx1_route *route, const struct ucx1_packet *packet)
{
	struct search *search;

	lockdep_assert_held(route->router->lock);
	/* Sending from a deleted GID, or by a hop that failed, would fail the QP for everyone. */
	if (route->hop && (ucx1_hop_has_failed(route->hop) || ucx1_gid_is_deleted(route->from)))
		set_hop(route, NULL);
	if (!route->hop)
		find_hop(route);
	if (route->hop)
		return ucx1_control_send(route->router->control, route->hop, packet);

	search = route->search;
	if (!search || search->held == MAX_HELD_PACKETS)
		return -ENOBUFS;
	search->packets[search->held++] = *packet;
	return 0;
}

/* A packet has had no answer, perhaps because the address has moved to another interface. */
void ucx1_route_doubt(struct ucx1_route *route)
{
	if (route->hop && ucx1_gid_is_ethernet(route->from) &&
	    time_after(jiffies, route->trusted_until))
		find_hop(route);
}

/* Until no lookup is left. Nothing may start another. */
void ucx1_router_wait(struct ucx1_router *router)
{
	wait_var_event(&router->lookups, !atomic_read(&router->lookups));
}
