/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sharing a large put or get among an endpoint and its lanes, by their speeds.
 * The request stays first in its endpoint's line until the lanes are done, so
 * nothing overtakes them, and it can repeat there what a lane fails to carry.
 */
#ifndef UCX1_PROTO_STRIPE_H
#define UCX1_PROTO_STRIPE_H

#include "proto/proto.h"
#include "transport/lane.h"

static inline bool stripe_suits(const struct ucx1_ep *ep, size_t length)
{
	uint32_t threshold = ep->worker->options.stripe_threshold;

	return length >= threshold && threshold && ep_lanes(ep);
}

int stripe_start(struct ucx1_request *request, const struct ucx1_iov *iov);
int stripe_finish(struct ucx1_request *request);

#endif
