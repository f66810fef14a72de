/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tagged receives with tag_offload. Every posted receive is in the software
 * queues; those that suit are in the adapter's list as well.
 */
#ifndef UCX1_PROTO_OFFLOAD_H
#define UCX1_PROTO_OFFLOAD_H

#include "proto/types.h"

void offload_post(struct ucx1_request *request);
void offload_withdraw(struct ucx1_request *request);
int offload_parse(struct incoming *message, struct ucx1_worker *worker,
		  const struct tag_message *tagged);
void offload_consumed(void *receive);
void offload_placed(void *receive, const struct tag_message *message);
void offload_failed(void *receive, int error);

/* The rail whose adapter matches tags, or NULL. */
static inline struct rail *offload_rail(const struct ucx1_worker *worker)
{
	return unlikely(worker->group.first->tags) ? worker->group.first : NULL;
}

#endif
