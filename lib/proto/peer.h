/* SPDX-License-Identifier: BSD-2-Clause */
/* The two ends of a pair, for protocols in which the receiver has to answer. */
#ifndef UCX1_PROTO_PEER_H
#define UCX1_PROTO_PEER_H

#include "proto/proto.h"

static inline struct peer **peer_slot(const struct ucx1_ep *ep)
{
	return &ep->worker->peers[handle_index(ep->handle)];
}

struct peer *peer_get(struct ucx1_ep *ep);
int peer_prepare(struct ucx1_ep *ep);
struct peer *peer_of_message(struct ucx1_worker *worker, const struct ucx1_message *message);
void peer_reject(struct ucx1_worker *worker, const struct ucx1_message *message);
void peer_defer(struct ucx1_worker *worker, struct ucx1_ep *ep);
void peer_receive_hello(void *worker, const struct ucx1_message *message);
void peer_receive_lane(void *worker, const struct ucx1_message *message);
void peer_send_note(struct ucx1_ep *ep, enum wire_id id, uint64_t header);

#endif
