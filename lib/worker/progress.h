/* SPDX-License-Identifier: BSD-2-Clause */
/* The one progress loop, and what the transports call from it. */
#ifndef UCX1_WORKER_PROGRESS_H
#define UCX1_WORKER_PROGRESS_H

#include "worker/types.h"

#define TRIM_INTERVAL 1000000 /* us */

extern const struct transport_callbacks progress_callbacks;

void worker_stop(struct ucx1_worker *worker, unsigned int failure);
void worker_trim(struct ucx1_worker *worker);
bool worker_has_work(const struct ucx1_worker *worker);

/* sleep.c */
int worker_wait_for(struct ucx1_worker *worker, int (*status_of)(const void *subject),
		    const void *subject, const int *outstanding, int timeout_ms);

#endif
