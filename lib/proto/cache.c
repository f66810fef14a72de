// SPDX-License-Identifier: BSD-2-Clause
#include <linux/capability.h>
#include <search.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/cache.h"
#include "transport/memory.h"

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

static bool may_lock_freely(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

/* Each rail pins an entry anew. */
static size_t memlock_share(const struct ucx1_worker *worker)
{
	return memlock_limit() / MEMLOCK_SHARE / worker->info.rails;
}

void cache_init(struct cache *cache, struct ucx1_worker *worker)
{
	cache->worker = worker;
	cache->budget = worker->options.cache_size;
	if (!may_lock_freely())
		cache->budget = smaller(cache->budget, memlock_share(worker));
	list_init(&cache->idle);
	list_init(&cache->busy);
}

static void leave_alone(void *entry)
{
	(void)entry;
}

/* The worker frees the registrations. */
void cache_destroy(struct cache *cache)
{
	for (size_t i = 0; i < CACHE_CLASSES; i++)
		tdestroy(cache->by_range[i], leave_alone);
	tdestroy(cache->by_handle, free);
}

/* A dma-buf's pages are its exporter's. */
static size_t cost(const struct cache_entry *entry)
{
	return entry->mem->is_dmabuf ? 0 : entry->end - entry->start;
}

static void destroy(struct cache *cache, struct cache_entry *entry)
{
	struct ucx1_worker_info *info = &cache->worker->info;

	info->cache_entries--;
	info->cache_bytes -= cost(entry);
	tdelete(entry, &cache->by_handle, compare_handles);
	list_remove(&entry->entry);
	ucx1_mem_deregister(entry->mem);
	free(entry);
}

static void retire(struct cache *cache, struct cache_entry *entry)
{
	if (!entry->retired)
		tdelete(entry, &cache->by_range[entry->class], compare_ranges);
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
	cache->worker->info.cache_evictions++;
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

void cache_drop_stale(struct cache *cache)
{
	struct device *device = &cache->worker->device;
	uint32_t stale = __atomic_load_n(&device->status->stale_regions, __ATOMIC_ACQUIRE);
	struct ucx1_ioc_read_stale cmd = {};

	if (likely(stale == cache->stale_seen))
		return;
	cache->stale_seen = stale;

	while (!device_command(device, UCX1_IOC(READ_STALE), &cmd, sizeof(cmd))) {
		for (uint32_t i = 0; i < cmd.out_count; i++) {
			struct cache_entry key = { .handle = cmd.out_handles[i] };
			struct cache_entry **found = tfind(&key, &cache->by_handle,
							   compare_handles);

			cache->worker->info.cache_invalidations++;
			if (found)
				retire(cache, *found);
		}
		if (cmd.out_count < ARRAY_SIZE(cmd.out_handles))
			break;
	}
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

static bool pin(struct cache *cache, struct cache_entry *entry)
{
	struct ucx1_worker *worker = cache->worker;
	size_t length = entry->end - entry->start;
	unsigned int access = entry->class == CACHE_SOURCE ? UCX1_MEM_REMOTE_READ :
							     UCX1_MEM_LOCAL_WRITE;
	int err;

	while (worker->info.cache_bytes + length > cache->budget ||
	       worker->info.cache_entries >= worker->options.cache_entries) {
		if (!evict_one(cache))
			return false;
	}
	err = memory_watch(worker, entry->start, length, access, &entry->mem);
	/* The limit was lowered, or does not apply as it seemed to. Later entries are smaller. */
	if (err == -ENOMEM)
		cache->budget = smaller(cache->budget, memlock_share(worker));
	return !err;
}

static struct cache_entry *add(struct cache *cache, struct cache_entry range,
			       const struct ucx1_mem *dmabuf)
{
	struct ucx1_worker_info *info = &cache->worker->info;
	struct cache_entry *entry;

	absorb_neighbours(cache, &range);
	entry = malloc(sizeof(*entry));
	if (entry)
		*entry = range;
	if (!entry || (dmabuf ? memory_alias(dmabuf, &entry->mem) : !pin(cache, entry))) {
		free(entry);
		return NULL;
	}

	entry->handle = entry->mem->handles[0];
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
struct cache_entry *cache_get_dmabuf(struct cache *cache, const struct ucx1_mem *dmabuf)
{
	struct cache_entry key = {
		.start = dmabuf->address,
		.end = dmabuf->address + dmabuf->length,
		.class = CACHE_SOURCE,
	};
	struct cache_entry **found;

	cache_drop_stale(cache);
	found = tfind(&key, &cache->by_range[CACHE_SOURCE], compare_ranges);
	return use(cache, found ? *found : add(cache, key, dmabuf));
}

/*
 * An entry that reaches from @start on, though for a long range not to its end.
 * NULL if none can be had, in which case the caller copies.
 */
struct cache_entry *cache_get(struct cache *cache, uint8_t *start, size_t length,
			      enum cache_class class)
{
	struct cache_entry key = { .start = start, .end = start + 1, .class = class };
	struct cache_entry **found, *entry;
	uintptr_t page = getpagesize();

	length = smaller(length, largest_entry(cache));
	if (!length)
		return NULL;

	cache_drop_stale(cache);
	found = tfind(&key, &cache->by_range[class], compare_ranges);
	if (found && cache_reach(*found, start) >= length) {
		cache->worker->info.cache_hits++;
		entry = *found;
	} else {
		cache->worker->info.cache_misses++;
		key.start = start - (uintptr_t)start % page;
		key.end = start + length + -(uintptr_t)(start + length) % page;
		entry = add(cache, key, NULL);
	}
	return use(cache, entry);
}

static bool revoke_from(struct cache *cache, struct list *head, const struct data *data,
			struct exposure exposure)
{
	bool any = false;

	for (struct list *at = head->next; at != head;) {
		struct cache_entry *entry = container_of(at, struct cache_entry, entry);

		at = at->next;
		if ((entry->shown_to == exposure.endpoint || entry->shown_to == CACHE_MANY) &&
		    entry->serial <= exposure.serial &&
		    data_overlaps(data, entry->start, entry->end - entry->start)) {
			any = true;
			retire(cache, entry);
		}
	}
	return any;
}

/* Retires the keys to @data that the peer has had. True once none of them is left. */
bool cache_revoke(struct cache *cache, const struct data *data, struct exposure exposure)
{
	revoke_from(cache, &cache->idle, data, exposure);
	return !revoke_from(cache, &cache->busy, data, exposure);
}
