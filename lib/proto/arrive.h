/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading envelopes and fragments. Nothing in them is trusted. */
#ifndef UCX1_PROTO_ARRIVE_H
#define UCX1_PROTO_ARRIVE_H

#include "proto/proto.h"

bool arrive_parse(struct incoming *message);
void arrive_first(void *worker, const struct ucx1_message *from);
void arrive_more(void *worker, const struct ucx1_message *from);

#endif
