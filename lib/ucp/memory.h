/* SPDX-License-Identifier: BSD-2-Clause */
/* Mapped memory. It belongs to a context, and is registered with each worker that needs it. */
#ifndef UCX1_UCP_MEMORY_H
#define UCX1_UCP_MEMORY_H

#include "ucp/types.h"

struct ucx1_mem *region_for_worker(struct ucp_mem *region, const struct ucp_worker *worker);
void regions_forget_worker(const struct ucp_worker *worker);
void regions_unmap_all(struct ucp_context *context);

#endif
