/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_UCP_WORKER_H
#define UCX1_UCP_WORKER_H

#include "ucp/types.h"

int add_spare_worker(struct ucp_context *context);

#endif
