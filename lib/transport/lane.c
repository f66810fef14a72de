// SPDX-License-Identifier: BSD-2-Clause
#include "transport/endpoint.h"
#include "transport/lane.h"
#include "transport/op.h"

#define FIRST_RETRY 1000000ULL /* us */
#define RETRY_DOUBLINGS 6

static struct lanes **slot_of(const struct ucx1_ep *ep)
{
	return &ep->worker->lanes[handle_index(ep->handle)];
}

/* On a shared DCI, a lane that fails would take other endpoints with it. */
static bool may_stripe(const struct ucx1_worker *worker)
{
	return worker->root->next_rail && worker->options.dci_policy != UCX1_DCI_RAND;
}

static bool uses_rail(const struct ucx1_ep *ep, const struct ucx1_worker *rail)
{
	const struct lanes *lanes = *slot_of(ep);

	for (uint32_t i = 0; lanes && i < lanes->count; i++) {
		if (lanes->lanes[i].rail == rail)
			return true;
	}
	return rail == ep->worker;
}

/* A lane is only for speed, so one that cannot be had is left out. */
void lanes_add(struct ucx1_ep *ep, unsigned int rail_number, const struct address *address,
	       uint32_t peer_speed)
{
	struct ucx1_worker *rail = ep->worker->root;
	struct lanes *lanes = *slot_of(ep);
	uint32_t room = rail->info.rails - 1;

	while (rail && rail->rail != rail_number)
		rail = rail->next_rail;
	if (!rail || !may_stripe(rail) || ep->stage == STAGE_FAILED || uses_rail(ep, rail) ||
	    address_choose_transport(rail, address) < 0)
		return;
	if (!lanes)
		lanes = calloc(1, sizeof(*lanes) + room * sizeof(struct lane));
	if (!lanes)
		return;
	lanes->peer_speed = peer_speed;
	lanes->lanes[lanes->count++] = (struct lane) { .rail = rail, .address = *address };
	*slot_of(ep) = lanes;
}

/* Pairs off the rails that the endpoint, which leads to @chosen, leaves free. */
void lanes_plan(struct ucx1_ep *ep, const struct addresses *peer, const struct address *chosen)
{
	struct rail_choice unused = { ~(1U << ep->worker->rail), ~(1U << chosen->rail) };
	struct route route;

	while (may_stripe(ep->worker) && route_find(ep->worker, peer, unused, &route)) {
		lanes_add(ep, route.rail->rail, route.address, chosen->speed);
		unused.here &= ~(1U << route.rail->rail);
		unused.there &= ~(1U << route.address->rail);
	}
}

/* Paired, so that no data goes before the other kernel has answered over this very path. */
static int connect_lane(struct lane *lane)
{
	const struct ucx1_ep_options options = { .flags = UCX1_EP_PAIRED };
	struct ucx1_ioc_create_endpoint cmd = {
		.match = UCX1_MATCH_OWN_NUMBER,
		.peer = lane->address.identity,
	};
	int transport = address_choose_transport(lane->rail, &lane->address);
	int err = transport < 0 ? transport : ep_create(lane->rail, &cmd, &options, &lane->ep);

	if (err)
		return err;
	ep_hide(lane->ep);
	return ep_set_peer(lane->ep, &lane->address, transport) ?: ep_start(lane->ep);
}

static void close_lane(struct lane *lane)
{
	if (lane->ep)
		ucx1_ep_close(lane->ep, UCX1_CANCEL, NULL);
	lane->ep = NULL;
}

static void back_off(struct lane *lane)
{
	close_lane(lane);
	lane->retry_at = timer_now() + (FIRST_RETRY << smaller(lane->failures++, RETRY_DOUBLINGS));
}

/* The endpoint to post a stripe on, or NULL. One that has failed must prove itself first. */
struct ucx1_ep *lane_use(struct lane *lane)
{
	if (lane->ep && lane->ep->stage == STAGE_FAILED)
		back_off(lane);
	if (!lane->ep && !lane->rail->lost && (!lane->failures || timer_now() >= lane->retry_at) &&
	    connect_lane(lane))
		back_off(lane);
	if (lane->ep && lane->ep->stage == STAGE_READY)
		lane->failures = 0;
	return lane->failures ? NULL : lane->ep;
}

void lanes_end_stripe(struct ucx1_ep *ep)
{
	struct lanes *lanes = *slot_of(ep);

	if (!--lanes->stripes)
		fifo_finish(ep->worker, &lanes->followers, 0);
}

uint32_t lanes_failed(const struct lanes *lanes)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < lanes->count; i++) {
		const struct lane *lane = &lanes->lanes[i];

		if (lane->ep && lane->ep->stage == STAGE_READY)
			continue;
		count += lane->failures || lane->rail->lost ||
			 (lane->ep && lane->ep->stage == STAGE_FAILED);
	}
	return count;
}

void lanes_cancel(struct ucx1_ep *ep)
{
	struct lanes *lanes = ep_lanes(ep);

	for (uint32_t i = 0; lanes && i < lanes->count; i++) {
		if (lanes->lanes[i].ep)
			ep_fail(lanes->lanes[i].ep, FAILURE_CANCELLED);
	}
}

void lanes_destroy(struct ucx1_ep *ep)
{
	struct lanes *lanes = ep_lanes(ep);

	if (!lanes)
		return;
	for (uint32_t i = 0; i < lanes->count; i++)
		close_lane(&lanes->lanes[i]);
	free(lanes);
	*slot_of(ep) = NULL;
}
