/* SPDX-License-Identifier: BSD-2-Clause */
/* Receiving tagged messages: the expected and the unexpected queue. */
#ifndef UCX1_PROTO_TAG_H
#define UCX1_PROTO_TAG_H

#include "proto/types.h"

void tag_receive_eager(void *arg, const struct ucx1_message *message);
void tag_receive_cancel(void *worker, const struct ucx1_message *from);
bool tag_arrive(struct incoming *message);
void tag_cancel(struct ucx1_request *request);
void tag_cancel_all(struct ucx1_worker *worker);

#endif
