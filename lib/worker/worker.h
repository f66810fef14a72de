/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_WORKER_WORKER_H
#define UCX1_WORKER_WORKER_H

#include "worker/types.h"

/* The caller sets the worker's hooks before it is used. */
int worker_open(const struct ucx1_options *given, struct ucx1_worker **result);
void worker_shut(struct ucx1_worker *worker);
void worker_release(struct ucx1_worker *worker);

#endif
