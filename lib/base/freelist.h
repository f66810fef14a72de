/* SPDX-License-Identifier: BSD-2-Clause */
/* Objects of one size, kept for reuse so that the steady state calls no allocator. */
#ifndef UCX1_BASE_FREELIST_H
#define UCX1_BASE_FREELIST_H

#include <stdlib.h>

struct freelist {
	struct freelist *next;
};

/* The object is not zeroed. */
static inline void *freelist_get(struct freelist *list, size_t size)
{
	struct freelist *object = list->next;

	if (!object)
		return malloc(size);
	list->next = object->next;
	return object;
}

static inline void freelist_put(struct freelist *list, void *memory)
{
	struct freelist *object = memory;

	object->next = list->next;
	list->next = object;
}

static inline void freelist_destroy(struct freelist *list)
{
	while (list->next)
		free(freelist_get(list, 0));
}

#endif
