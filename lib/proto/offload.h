/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tagged receives with tag_offload. Every posted receive is in the software
 * queues; those that suit are in the adapter's list as well.
 */
#ifndef UCX1_PROTO_OFFLOAD_H
#define UCX1_PROTO_OFFLOAD_H

#include "proto/proto.h"

void offload_post(struct ucx1_request *request);
void offload_withdraw(struct ucx1_request *request);
void offload_receive_unmatched(void *worker, const struct ucx1_message *message);

void offload_consumed(void *receive);
void offload_placed(void *receive, const struct framed_message *message);
void offload_failed(void *receive, int error);

#endif
