/* SPDX-License-Identifier: BSD-2-Clause */
/* Objects of one size, kept for reuse so that the steady state calls no allocator. */
#ifndef UCX1_BASE_FREELIST_H
#define UCX1_BASE_FREELIST_H

#include <stdbool.h>
#include <stdlib.h>

struct freelist {
	struct freelist *next;
};

/* From a list that is not empty. */
static inline void *freelist_take(struct freelist *list)
{
	struct freelist *object = list->next;

	list->next = object->next;
	return object;
}

/* The object is not zeroed. */
static inline void *freelist_get(struct freelist *list, size_t size)
{
	return list->next ? freelist_take(list) : malloc(size);
}

static inline void freelist_put(struct freelist *list, void *memory)
{
	struct freelist *object = memory;

	object->next = list->next;
	list->next = object;
}

/* Whether the next freelist_get() is sure to succeed. */
static inline bool freelist_reserve(struct freelist *list, size_t size)
{
	void *object = freelist_get(list, size);

	if (object)
		freelist_put(list, object);
	return object;
}

static inline void freelist_trim(struct freelist *list, size_t kept)
{
	while (kept-- && list->next)
		list = list->next;
	while (list->next)
		free(freelist_take(list));
}

static inline void freelist_destroy(struct freelist *list)
{
	freelist_trim(list, 0);
}

#endif
