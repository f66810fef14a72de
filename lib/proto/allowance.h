/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping a worker's unexpected messages within unexpected_limit. An eager tagged or stream
 * send spends what it would cost to hold from its endpoint's allowance. The first allowance
 * is in the receiver's address, and is small enough for a thousand senders. Half-way through
 * a later one the sender asks for more. A receiver that is full says so and answers once it
 * has room. Until then sends keep their data, and wait for their receives.
 */
#ifndef UCX1_PROTO_ALLOWANCE_H
#define UCX1_PROTO_ALLOWANCE_H

#include "proto/types.h"

/* What holding a message takes beyond its payload, with the allocator's and the hash's share. */
#define MESSAGE_COST 352
#define RECEIVER_FULL 1

uint32_t allowance_first(const struct ucx1_options *options);
int allowance_obtain(struct ucx1_ep *ep, uint32_t cost);
void allowance_receive_grant(void *worker, const struct ucx1_message *message);
void allowance_receive_request(void *worker, const struct ucx1_message *message);
void allowance_answer_waiting(struct ucx1_worker *worker);
void allowance_forget(struct peer *peer);

#endif
