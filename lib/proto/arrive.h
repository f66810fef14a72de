/* SPDX-License-Identifier: BSD-2-Clause */
/* Passing envelopes and fragments on: to matching, to a stream, or to the program's receiver. */
#ifndef UCX1_PROTO_ARRIVE_H
#define UCX1_PROTO_ARRIVE_H

#include "proto/types.h"

void arrive_first(void *worker, const struct ucx1_message *from);
void arrive_active(void *worker, const struct ucx1_message *from);
void arrive_more(void *worker, const struct ucx1_message *from);
void arrive_unmatched(struct rail_group *group, const struct tag_message *tagged);

#endif
