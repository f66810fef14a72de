/* SPDX-License-Identifier: BSD-2-Clause */
/* The end of an endpoint: the steps of enum ep_state from its close on. */
#ifndef UCX1_WORKER_CLOSE_H
#define UCX1_WORKER_CLOSE_H

#include "worker/types.h"

void ep_destroy(struct ucx1_ep *ep);
void ep_synced(struct ucx1_ep *ep);
void close_resume_all(struct ucx1_worker *worker);
void close_review_all(struct ucx1_worker *worker);

#endif
