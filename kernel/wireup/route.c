// SPDX-License-Identifier: GPL-2.0-only
#include <linux/wait_bit.h>

#include "core/object.h"
#include "core/path.h"
#include "wireup/route.h"

#define GSI_QPN 1
#define MAX_QUEUED_PACKETS 16
#define REVALIDATE_INTERVAL HZ

struct query {
	struct ucx1_lookup lookup;
	struct work_struct work;
	struct ucx1_route *route;
	unsigned int queued;
	struct ucx1_packet packets[MAX_QUEUED_PACKETS];
};

struct ucx1_route {
	struct ucx1_router *router;
	const struct ib_gid_attr *from;
	struct ucx1_ioc_location to;
	u32 qpn;
	unsigned int users;
	unsigned long valid_until;
	struct ucx1_ah *ah;
	struct query *query;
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

static void set_ah(struct ucx1_route *route, struct ucx1_ah *ah)
{
	if (route->ah)
		ucx1_ah_put(route->ah);
	route->ah = ah;
	route->valid_until = jiffies + REVALIDATE_INTERVAL;
}

/* Keeps the old AH if the device has no address handle left. */
static void renew_ah(struct ucx1_route *route, struct rdma_ah_attr *path)
{
	struct ucx1_ah *ah = ucx1_ah_create(route->router->control, path, route->qpn);

	if (ah)
		set_ah(route, ah);
}

void ucx1_route_put(struct ucx1_route *route)
{
	lockdep_assert_held(route->router->lock);
	if (--route->users)
		return;
	set_ah(route, NULL);
	rdma_put_gid_attr(route->from);
	ucx1_object_free(UCX1_OBJECT_ROUTE, route);
}

const struct ib_gid_attr *ucx1_route_source(const struct ucx1_route *route)
{
	return route->from;
}

static void query_work(struct work_struct *work)
{
	struct query *query = container_of(work, struct query, work);
	struct ucx1_route *route = query->route;
	struct ucx1_router *router = route->router;
	struct rdma_ah_attr path;
	unsigned int i;
	int err;

	err = ucx1_path_init(&path, route->from, &route->to, false);
	err = ucx1_lookup_finish(&query->lookup, &path) ?: err;

	mutex_lock(router->lock);
	/* Packets for a host that is gone would wait for ARP, and on Soft-RoCE hold up the QP. */
	if (err)
		set_ah(route, NULL);
	else
		renew_ah(route, &path);
	for (i = 0; route->ah && i < query->queued; i++)
		ucx1_control_send(router->control, route->ah, &query->packets[i]);
	route->query = NULL;
	ucx1_route_put(route);
	mutex_unlock(router->lock);

	ucx1_object_free(UCX1_OBJECT_ROUTE, query);
	if (atomic_dec_and_test(&router->lookups))
		wake_up_var(&router->lookups);
}

static void lookup_done(struct ucx1_lookup *lookup)
{
	struct query *query = container_of(lookup, struct query, lookup);

	queue_work(query->route->router->workqueue, &query->work);
}

/* Gives the route a new AH: at once, or when the lookup of the MAC address ends. */
static void resolve(struct ucx1_route *route)
{
	struct rdma_ah_attr path;
	struct query *query;

	if (route->query || ucx1_path_init(&path, route->from, &route->to, false))
		return;
	if (!ucx1_path_lacks_mac(&path)) {
		renew_ah(route, &path);
		return;
	}

	query = ucx1_object_alloc(UCX1_OBJECT_ROUTE, sizeof(*query));
	if (!query)
		return;
	query->route = route;
	query->lookup.done = lookup_done;
	INIT_WORK(&query->work, query_work);
	if (ucx1_lookup_start(&query->lookup, &path)) {
		ucx1_object_free(UCX1_OBJECT_ROUTE, query);
		return;
	}
	route->query = query;
	route->users++;
	atomic_inc(&route->router->lookups);
}

/* Callers treat an error like a loss on the wire, and retransmit. */
int ucx1_route_send(struct ucx1_route *route, const struct ucx1_packet *packet)
{
	struct query *query;

	lockdep_assert_held(route->router->lock);
	/* Sending from a deleted GID, or by an AH that failed, would fail the QP for everyone. */
	if (route->ah && (ucx1_ah_has_failed(route->ah) || ucx1_gid_is_deleted(route->from)))
		set_ah(route, NULL);
	if (!route->ah)
		resolve(route);
	if (route->ah)
		return ucx1_control_send(route->router->control, route->ah, packet);

	query = route->query;
	if (!query || query->queued == MAX_QUEUED_PACKETS)
		return -ENOBUFS;
	query->packets[query->queued++] = *packet;
	return 0;
}

/* Called when a packet had no answer: the IP address may have moved to another MAC address. */
void ucx1_route_revalidate(struct ucx1_route *route)
{
	if (route->ah && ucx1_gid_is_ethernet(route->from) &&
	    time_after(jiffies, route->valid_until))
		resolve(route);
}

/* Waits for all lookups to end. The caller ensures that no new one starts. */
void ucx1_router_wait(struct ucx1_router *router)
{
	wait_var_event(&router->lookups, !atomic_read(&router->lookups));
}
