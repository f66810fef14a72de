/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_TRANSPORT_SLEEP_H
#define UCX1_TRANSPORT_SLEEP_H

#include "transport/types.h"

int worker_wait_for(struct ucx1_worker *worker, int (*status_of)(const void *subject),
		    const void *subject, int timeout_ms);

#endif
