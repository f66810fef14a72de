// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memlock.h"
#include "memory/cache.h"

/* The rest of the limit is for rings, buffers, other workers and the program. */
#define MEMLOCK_SHARE 4
/* One entry takes at most this part of the budget, so that several transfers fit. */
#define ENTRY_SHARE 4

static int compare_ranges(const void *first, const void *second)
{
	const struct cache_entry *a = first, *b = second;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static int compare_handles(const void *first, const void *second)
{
	const struct cache_entry *a = first, *b = second;

	return a->handle < b->handle ? -1 : a->handle > b->handle;
}

/* Each rail pins an entry anew. */
static size_t memlock_share(const struct cache *cache)
{
	return memlock_limit() / MEMLOCK_SHARE / cache->rail->group->count;
}

void cache_init(struct cache *cache, struct domain *domain, struct rail *rail)
{
	cache->domain = domain;
	cache->rail = rail;
	cache->budget = rail->group->options.cache_size;
	if (!memlock_is_waived())
		cache->budget = smaller(cache->budget, memlock_share(cache));
	list_init(&cache->idle);
	list_init(&cache->busy);
}

/* A dma-buf's pages are its exporter's. */
static size_t cost(const struct cache_entry *entry)
{
	return mem_is_dmabuf(entry->mem) ? 0 : entry->end - entry->start;
}

static OUT_OF_LINE void destroy(struct cache *cache, struct cache_entry *entry)
{
	struct ucx1_worker_info *info = &cache->rail->info;

	info->cache_entries--;
	info->cache_bytes -= cost(entry);
	tdelete(entry, &cache->by_handle, compare_handles);
	list_remove(&entry->entry);
	mem_destroy(entry->mem);
	free(entry);
}

static void retire(struct cache *cache, struct cache_entry *entry)
{
	if (!entry->retired)
		tdelete(entry, &cache->by_range[entry->class], compare_ranges);
	for (size_t i = 0; i < CACHE_RECENT; i++) {
		if (cache->recent[entry->class][i] == entry)
			cache->recent[entry->class][i] = NULL;
	}
	entry->retired = true;
	if (!entry->users)
		destroy(cache, entry);
}

void cache_put(struct cache *cache, struct cache_entry *entry)
{
	if (--entry->users)
		return;
	if (entry->retired)
		destroy(cache, entry);
	else
		list_move_last(&cache->idle, &entry->entry);
}

static bool evict_one(struct cache *cache)
{
	if (list_empty(&cache->idle))
		return false;
	cache->rail->info.cache_evictions++;
	retire(cache, list_first(&cache->idle, struct cache_entry, entry));
	return true;
}

/* Returns whether that freed anything. */
bool cache_evict_all(struct cache *cache)
{
	bool any = false;

	while (evict_one(cache))
		any = true;
	return any;
}

static OUT_OF_LINE void read_stale(struct cache *cache)
{
	uint32_t handles[STALE_BATCH], count;

	do {
		count = cache->rail->transport->read_stale(cache->rail, handles);
		for (uint32_t i = 0; i < count; i++) {
			struct cache_entry key = { .handle = handles[i] };
			struct cache_entry **found = tfind(&key, &cache->by_handle,
							   compare_handles);

			cache->rail->info.cache_invalidations++;
			if (found)
				retire(cache, *found);
		}
	} while (count == STALE_BATCH);
}

void cache_drop_stale(struct cache *cache)
{
	uint32_t stale = __atomic_load_n(cache->rail->stale_keys, __ATOMIC_ACQUIRE);

	if (likely(stale == cache->stale_seen))
		return;
	cache->stale_seen = stale;
	read_stale(cache);
}

static size_t largest_entry(const struct cache *cache)
{
	return smaller(cache->budget / ENTRY_SHARE, UCX1_ZCOPY_MAX);
}

/* Retires what overlaps @range, and takes it in where that fits, so neighbours do not thrash. */
static void absorb_neighbours(struct cache *cache, struct cache_entry *range)
{
	struct cache_entry **found;

	while ((found = tfind(range, &cache->by_range[range->class], compare_ranges))) {
		uint8_t *start = (*found)->start < range->start ? (*found)->start : range->start;
		uint8_t *end = (*found)->end > range->end ? (*found)->end : range->end;

		if ((size_t)(end - start) <= largest_entry(cache)) {
			range->start = start;
			range->end = end;
		}
		retire(cache, *found);
	}
}

static int watch(struct cache *cache, const struct range *range, struct ucx1_mem **mem)
{
	int err = mem_create(cache->domain, cache->rail, range, KEY_WATCHED, mem);

	if ((err == -ENOMEM || err == -ENOSPC) && cache_evict_all(cache))
		err = mem_create(cache->domain, cache->rail, range, KEY_WATCHED, mem);
	return err;
}

/* A second registration of a dma-buf, which only lets it be read. */
static bool alias(struct cache *cache, const struct ucx1_mem *dmabuf, struct ucx1_mem **mem)
{
	struct range range = dmabuf->range;

	range.access = UCX1_MEM_REMOTE_READ;
	return !watch(cache, &range, mem);
}

static bool pin(struct cache *cache, struct cache_entry *entry)
{
	struct range range = { entry->start, entry->end - entry->start, UCX1_MEM_LOCAL_WRITE, -1,
			       0 };
	const struct ucx1_worker_info *info = &cache->rail->info;
	int err;

	while (info->cache_bytes + range.length > cache->budget ||
	       info->cache_entries >= cache->rail->group->options.cache_entries) {
		if (!evict_one(cache))
			return false;
	}
	if (entry->class == CACHE_SOURCE)
		range.access = UCX1_MEM_REMOTE_READ;
	err = watch(cache, &range, &entry->mem);
	/* The limit was lowered, or does not apply as it seemed to. Later entries are smaller. */
	if (err == -ENOMEM)
		cache->budget = smaller(cache->budget, memlock_share(cache));
	return !err;
}

static struct cache_entry *add(struct cache *cache, struct cache_entry range,
			       const struct ucx1_mem *dmabuf)
{
	struct ucx1_worker_info *info = &cache->rail->info;
	struct cache_entry *entry;

	absorb_neighbours(cache, &range);
	entry = malloc(sizeof(*entry));
	if (entry)
		*entry = range;
	if (!entry || !(dmabuf ? alias(cache, dmabuf, &entry->mem) : pin(cache, entry))) {
		free(entry);
		return NULL;
	}

	entry->handle = entry->mem->keys[0].handle;
	entry->serial = ++cache->serial;
	list_init(&entry->entry);
	info->cache_entries++;
	info->cache_bytes += cost(entry);
	if (tsearch(entry, &cache->by_handle, compare_handles) &&
	    tsearch(entry, &cache->by_range[entry->class], compare_ranges))
		return entry;
	destroy(cache, entry);
	return NULL;
}

static struct cache_entry *use(struct cache *cache, struct cache_entry *entry)
{
	if (entry && !entry->users++)
		list_move_last(&cache->busy, &entry->entry);
	return entry;
}

/* A source entry for all of a dma-buf. Its deregistration unmaps the range, which retires this. */
OUT_OF_LINE struct cache_entry *cache_get_dmabuf(struct cache *cache, const struct ucx1_mem *dmabuf)
{
	struct cache_entry key = {
		.start = dmabuf->range.address,
		.end = dmabuf->range.address + dmabuf->range.length,
		.class = CACHE_SOURCE,
	};
	struct cache_entry **found;

	cache_drop_stale(cache);
	found = tfind(&key, &cache->by_range[CACHE_SOURCE], compare_ranges);
	return use(cache, found ? *found : add(cache, key, dmabuf));
}

static OUT_OF_LINE struct cache_entry *find_or_add(struct cache *cache, uint8_t *start,
						   size_t length, enum cache_class class)
{
	struct cache_entry key = { .start = start, .end = start + 1, .class = class };
	struct cache_entry **found = tfind(&key, &cache->by_range[class], compare_ranges);
	uintptr_t page;

	if (found && cache_reach(*found, start) >= length) {
		cache->rail->info.cache_hits++;
		return *found;
	}
	cache->rail->info.cache_misses++;
	page = getpagesize();
	key.start = start - (uintptr_t)start % page;
	key.end = start + length + -(uintptr_t)(start + length) % page;
	return add(cache, key, NULL);
}

/*
 * An entry that reaches from @start on, though for a long range not to its end.
 * NULL if none can be had, in which case the caller copies.
 */
struct cache_entry *cache_get(struct cache *cache, uint8_t *start, size_t length,
			      enum cache_class class)
{
	uint32_t hash = (uint32_t)((uintptr_t)start >> 12) * 0x9e3779b9U;
	struct cache_entry **recent = &cache->recent[class][hash / (UINT32_MAX / CACHE_RECENT + 1)];

	length = smaller(length, largest_entry(cache));
	if (!length)
		return NULL;
	cache_drop_stale(cache);
	if (likely(cache_reach(*recent, start) >= length))
		cache->rail->info.cache_hits++;
	else
		*recent = find_or_add(cache, start, length, class);
	return use(cache, *recent);
}

/* Retires the keys to @data that the peer has had. True once none of them is left. */
bool cache_revoke(struct cache *cache, struct exposure exposure,
		  bool (*overlaps)(const void *data, const uint8_t *start, size_t length),
		  const void *data)
{
	struct list *const heads[] = { &cache->idle, &cache->busy };
	bool left = false;

	for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
		for (struct list *at = heads[i]->next; at != heads[i];) {
			struct cache_entry *entry = container_of(at, struct cache_entry, entry);

			at = at->next;
			if ((entry->shown_to != exposure.endpoint &&
			     entry->shown_to != CACHE_MANY) ||
			    entry->serial > exposure.serial ||
			    !overlaps(data, entry->start, entry->end - entry->start))
				continue;
			left |= !!entry->users;
			retire(cache, entry);
		}
	}
	return !left;
}
