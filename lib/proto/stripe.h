/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sharing a large put or get among an endpoint's connection and its lanes, by their speeds.
 * The request stays first in its endpoint's pending queue until the lanes are done, so
 * nothing overtakes them, and it can repeat there what a lane fails to carry.
 */
#ifndef UCX1_PROTO_STRIPE_H
#define UCX1_PROTO_STRIPE_H

#include "proto/types.h"
#include "worker/lane.h"

int stripe_start(struct ucx1_request *request, const struct ucx1_iov *iov);
int stripe_start_blocks(struct ucx1_request *request, struct run run);
int stripe_post_rest(struct ucx1_request *request);

/* 0 once every stripe is posted on the endpoint, or has been carried by its lane. */
static inline int stripe_finish(struct ucx1_request *request)
{
	return likely(!request->stripes && !request->stripes_away) ? 0 : stripe_post_rest(request);
}

#endif
