/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory for messages that are held. malloc() would give it back to the kernel after every
 * burst and fault it in again, so some is kept, in four sizes for each power of two.
 */
#ifndef UCX1_PROTO_STORAGE_H
#define UCX1_PROTO_STORAGE_H

#include "base/freelist.h"
#include "transport/rail.h"

#define STORAGE_KEPT_ORDER 16 /* blocks up to this power of two are kept */

struct storage {
	size_t spare_bytes;
	bool draining; /* a burst is ending, so nothing is kept until more has to be held */
	struct freelist spare[4 * STORAGE_KEPT_ORDER];
};

void *storage_get(struct storage *storage, size_t size);
void storage_put(struct storage *storage, struct rail_group *group, void *block, size_t size);
void storage_trim(struct storage *storage);

#endif
