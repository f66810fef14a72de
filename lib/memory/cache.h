/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker's registration cache. The kernel watches each entry's mapping and advances
 * a counter in the status page before any change takes effect, so a lookup that
 * finds the counter unchanged cannot return stale pages.
 */
#ifndef UCX1_MEMORY_CACHE_H
#define UCX1_MEMORY_CACHE_H

#include "memory/domain.h"

enum cache_class {
	CACHE_SOURCE, /* read-only, also for a peer */
	CACHE_SINK, /* writable, and out of any peer's reach */
	CACHE_CLASSES
};

#define CACHE_MANY UINT32_MAX
#define CACHE_RECENT 64

/* The keys that a failed send has to be rid of. */
struct exposure {
	uint64_t serial; /* of the newest */
	uint32_t endpoint; /* any number for it but 0; 0 if its peer has had no key */
};

struct cache_entry {
	uint8_t *start, *end;
	struct ucx1_mem *mem;
	struct list entry; /* on the cache's idle or busy list */
	uint64_t serial;
	uint32_t handle;
	uint32_t users;
	uint32_t shown_to; /* the endpoint that has had its key, 0, or CACHE_MANY */
	uint8_t class;
	bool retired; /* out of the tree, and destroyed when its users finish */
};

struct cache {
	struct domain *domain;
	struct rail *rail; /* the first, which watches the entries and keeps the counts */
	struct cache_entry *recent[CACHE_CLASSES][CACHE_RECENT]; /* by a hash of the page */
	void *by_range[CACHE_CLASSES]; /* entries that do not overlap */
	void *by_handle;
	struct list idle; /* least recently used first */
	struct list busy;
	uint64_t serial;
	size_t budget;
	uint32_t stale_seen;
};

void cache_init(struct cache *cache, struct domain *domain, struct rail *rail);
struct cache_entry *cache_get(struct cache *cache, uint8_t *start, size_t length,
			      enum cache_class class);
struct cache_entry *cache_get_dmabuf(struct cache *cache, const struct ucx1_mem *dmabuf);
void cache_put(struct cache *cache, struct cache_entry *entry);
void cache_drop_stale(struct cache *cache);
bool cache_evict_all(struct cache *cache);
bool cache_revoke(struct cache *cache, struct exposure exposure,
		  bool (*overlaps)(const void *data, const uint8_t *start, size_t length),
		  const void *data);

/* The entry's key is about to go to the endpoint's peer. */
static inline void cache_show(struct cache_entry *entry, uint32_t endpoint)
{
	entry->shown_to = !entry->shown_to || entry->shown_to == endpoint ? endpoint : CACHE_MANY;
}

/* How many bytes from @start on the entry reaches. */
static inline size_t cache_reach(const struct cache_entry *entry, const uint8_t *start)
{
	return entry && start >= entry->start && start < entry->end ? (size_t)(entry->end - start) :
								      0;
}

#endif
