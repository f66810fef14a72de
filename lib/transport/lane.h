/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's lanes: further pairs of rails, which carry parts of large puts
 * and gets. Each is a one-way endpoint of the library's, made when first needed.
 */
#ifndef UCX1_TRANSPORT_LANE_H
#define UCX1_TRANSPORT_LANE_H

#include "transport/route.h"

struct lane {
	struct ucx1_worker *rail;
	struct ucx1_ep *ep; /* may be NULL */
	struct address address;
	uint64_t retry_at;
	uint32_t failures; /* in a row */
};

struct lanes {
	uint32_t count;
	uint32_t peer_speed; /* of the rail that the endpoint itself leads to */
	uint32_t stripes; /* under way */
	struct fifo followers; /* the endpoint's flushes and its close, which wait for those */
	struct lane lanes[];
};

void lanes_plan(struct ucx1_ep *ep, const struct addresses *peer, const struct address *chosen);
void lanes_add(struct ucx1_ep *ep, unsigned int rail_number, const struct address *address,
	       uint32_t peer_speed);
struct ucx1_ep *lane_use(struct lane *lane);
void lanes_end_stripe(struct ucx1_ep *ep);
uint32_t lanes_failed(const struct lanes *lanes);
void lanes_cancel(struct ucx1_ep *ep);
void lanes_destroy(struct ucx1_ep *ep);

static inline struct lanes *ep_lanes(const struct ucx1_ep *ep)
{
	return ep->worker->root->next_rail ? ep->worker->lanes[handle_index(ep->handle)] : NULL;
}

static inline bool ep_has_stripes(const struct ucx1_ep *ep)
{
	return ep_lanes(ep) && ep_lanes(ep)->stripes;
}

#endif
