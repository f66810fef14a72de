/* SPDX-License-Identifier: BSD-2-Clause */
/* Making endpoints, and describing them. */
#ifndef UCX1_WORKER_ENDPOINT_H
#define UCX1_WORKER_ENDPOINT_H

#include "worker/route.h"

int ep_read_options(const struct ucx1_worker *worker, const struct ucx1_ep_options *given,
		    struct ucx1_ep_options *options);
int ep_create(struct rail *rail, struct connect *connect, const struct ucx1_ep_options *options,
	      struct ucx1_ep **result);
int ep_change_rail(struct ucx1_ep *ep, struct rail *rail);
void ep_answer_to(struct ucx1_ep *ep, const struct address *address);

#endif
