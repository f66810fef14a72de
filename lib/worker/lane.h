/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's lanes: further pairs of rails, which carry parts of large puts
 * and gets. Each has a one-way connection, made when it is first needed.
 */
#ifndef UCX1_WORKER_LANE_H
#define UCX1_WORKER_LANE_H

#include "worker/route.h"

struct lane {
	struct rail *rail;
	struct conn *conn; /* may be NULL */
	struct fifo pending;
	struct address address;
	uint64_t retry_at;
	uint32_t failures; /* in a row */
};

struct lanes {
	uint32_t count;
	uint32_t peer_speed; /* of the rail that the endpoint itself leads to */
	uint32_t stripes; /* under way */
	bool fenced; /* the next detour is */
	struct fifo followers; /* the endpoint's flushes and its close, which wait for those */
	struct lane lanes[];
};

void lanes_plan(struct ucx1_ep *ep, const struct addresses *peer, const struct address *chosen);
void lanes_add(struct ucx1_ep *ep, unsigned int rail_number, const struct address *address,
	       uint32_t peer_speed);
bool lane_use(struct ucx1_ep *ep, struct lane *lane);
void lane_enqueue(struct lane *lane, struct ucx1_pending *item);
int lane_resume_first(struct conn *conn);
void lane_disconnect(struct conn *conn, enum ucx1_ioc_ending how);
void lanes_end_stripe(struct ucx1_ep *ep);
uint32_t lanes_failed(const struct lanes *lanes);
void lanes_cancel(struct ucx1_ep *ep);
void lanes_destroy(struct ucx1_ep *ep);

static inline struct lanes *ep_lanes(const struct ucx1_ep *ep)
{
	return ep->has_lanes ? ep_extra(ep)->lanes : NULL;
}

static inline bool ep_would_stripe(const struct ucx1_ep *ep, size_t length)
{
	uint32_t threshold = ep->worker->group.options.stripe_threshold;

	return ep_lanes(ep) && length >= threshold && threshold && !ep->conn->rail->local;
}

static inline bool ep_has_stripes(const struct ucx1_ep *ep)
{
	return ep_lanes(ep) && ep_lanes(ep)->stripes;
}

#endif
