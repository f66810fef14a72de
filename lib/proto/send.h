/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender's side of tagged, active and stream messages. */
#ifndef UCX1_PROTO_SEND_H
#define UCX1_PROTO_SEND_H

#include "proto/request.h"

/* A header costs the receiver more than this much payload, so it always goes eagerly. */
#define ALWAYS_EAGER INCOMING_SMALL

static HOT_INLINE bool send_needs_rendezvous(const struct ucx1_ep *ep, size_t length)
{
	return length >= ep->worker->options.rendezvous_threshold ||
	       (length > ALWAYS_EAGER && (ep->flags & EP_PEER_FULL));
}

int send_create(struct ucx1_ep *ep, struct call call, struct ucx1_request **request);
void send_receive_done(void *worker, const struct ucx1_message *message);
void send_receive_finished(void *worker, const struct ucx1_message *message);
void send_receive_pull(void *worker, const struct ucx1_message *message);

#endif
