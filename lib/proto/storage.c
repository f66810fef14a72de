// SPDX-License-Identifier: BSD-2-Clause
#include "proto/storage.h"

#define SPARE_MAX (2U << 20)
#define LIMIT_SHARE 8 /* of unexpected_limit, that may be spare */
#define SPARE_UNTRIMMED (128U << 10) /* is not worth a wake-up */

/* Rounds *@size, which is above 8, up to that of its list. NULL if it is too large for one. */
static HOT_INLINE struct freelist *list_for(struct storage *storage, size_t *size)
{
	unsigned int shift = 61 - __builtin_clzl(*size - 1);
	size_t steps = (*size - 1) >> shift;

	if (unlikely(*size > 1UL << STORAGE_KEPT_ORDER))
		return NULL;
	*size = (steps + 1) << shift;
	return &storage->spare[4UL * shift + steps];
}

void *storage_get(struct storage *storage, size_t size)
{
	struct freelist *list = list_for(storage, &size);

	if (unlikely(!list || !list->next)) {
		storage->draining = false;
		return malloc(size);
	}
	storage->spare_bytes -= size;
	return freelist_take(list);
}

void storage_put(struct storage *storage, struct rail_group *group, void *block, size_t size)
{
	struct freelist *list = list_for(storage, &size);
	size_t limit = group->options.unexpected_limit, spare = storage->spare_bytes + size;

	if (unlikely(!list || storage->draining || spare > SPARE_MAX ||
		     (limit && spare > limit / LIMIT_SHARE))) {
		free(block);
		return;
	}
	freelist_put(list, block);
	storage->spare_bytes = spare;
	if (spare > SPARE_UNTRIMMED)
		group->grown = true;
}

void storage_trim(struct storage *storage)
{
	for (size_t i = 0; storage->spare_bytes && i < ARRAY_SIZE(storage->spare); i++)
		freelist_destroy(&storage->spare[i]);
	storage->spare_bytes = 0;
}
