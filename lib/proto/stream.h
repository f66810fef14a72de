/* SPDX-License-Identifier: BSD-2-Clause */
/* Byte streams: messages and receives each wait in order, and meet at the front. */
#ifndef UCX1_PROTO_STREAM_H
#define UCX1_PROTO_STREAM_H

#include "proto/types.h"

void stream_receive_mark(void *worker, const struct ucx1_message *from);
void stream_receive_eager(void *worker, const struct ucx1_message *from);
bool stream_arrive(struct incoming *borrowed);
int stream_inherit(struct ucx1_ep *ep, struct ucx1_ep *predecessor);
void stream_close(struct ucx1_ep *ep);
void stream_advance(struct peer *peer);
void stream_cancel(struct ucx1_request *request);

#endif
