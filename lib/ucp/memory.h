/* SPDX-License-Identifier: BSD-2-Clause */
/* Mapped memory. It belongs to a context, and is registered once for all of its workers. */
#ifndef UCX1_UCP_MEMORY_H
#define UCX1_UCP_MEMORY_H

#include "ucp/types.h"

struct ucp_mem {
	struct list entry;
	struct ucx1_mem *mem; /* NULL if it has no bytes */
	uint8_t *address;
	size_t length;
	unsigned int access;
	bool allocated;
};

struct ucx1_mem *region_mem(const struct ucp_mem *region);
void regions_unmap_all(struct ucp_context *context);

#endif
