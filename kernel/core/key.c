// SPDX-License-Identifier: GPL-2.0-only
#include "core/context.h"
#include "core/engine.h"
#include "core/key.h"
#include "core/object.h"

/* It starts busy. */
struct ucx1_region *ucx1_region_alloc(struct ucx1_region_table *table, struct ucx1_domain *domain,
				      enum ucx1_region_kind kind)
{
	struct ucx1_region *region = ucx1_object_alloc(UCX1_OBJECT_REGION, sizeof(*region));

	if (!region)
		return NULL;
	kref_init(&region->ref);
	mutex_init(&region->lock);
	region->table = table;
	region->domain = domain;
	region->kind = kind;
	region->busy = true;
	return region;
}

static void free_region(struct kref *ref)
{
	struct ucx1_region *region = container_of(ref, struct ucx1_region, ref);

	mutex_destroy(&region->lock);
	ucx1_object_free(UCX1_OBJECT_REGION, region);
}

void ucx1_region_put(struct ucx1_region *region)
{
	kref_put(&region->ref, free_region);
}

/* A dma-buf's pages are its exporter's to account for. */
static unsigned long pages_pinned(const struct ucx1_region *region)
{
	return region->kind == UCX1_KIND_MEMORY ? ucx1_region_page_count(region) : 0;
}

/* Pinning does the charging, but would report the limit as ENOMEM. */
static bool exceeds_memlock(const struct ucx1_region *region)
{
	return pages_pinned(region) &&
	       !ucx1_account_has_room(region->table->account, pages_pinned(region));
}

/* For those who inspect a context. */
static void count_region(const struct ucx1_region *region, int sign)
{
	long pages = sign * (long)pages_pinned(region);

	if (region->kind == UCX1_KIND_WINDOW)
		return;
	if (region->table->ctx)
		ucx1_context_count_regions(region->table->ctx, sign, pages);
	else
		ucx1_domain_count_shared(region->domain, sign, pages);
}

static int try_create(struct ucx1_region *region)
{
	const struct ucx1_engine *engine = region->domain->device->engine;
	int err;

	if (exceeds_memlock(region))
		return -EDQUOT;
	err = ucx1_account_take_key(region->table->account, pages_pinned(region));
	if (err)
		return err;

	if (region->kind == UCX1_KIND_WINDOW)
		err = engine->create_window(region->domain, region);
	else
		err = engine->create_key(region->domain, region);
	if (err)
		ucx1_account_give_key_back(region->table->account, pages_pinned(region));
	/* Another thread may have taken the room meanwhile. */
	return err == -ENOMEM && exceeds_memlock(region) ? -EDQUOT : err;
}

/* A cache does not push out other caches: its owner knows better what can be spared. */
int ucx1_key_create(struct ucx1_region *region)
{
	int err, tries = region->watched ? 1 : UCX1_ROOM_TRIES;

	do {
		err = try_create(region);
	} while (ucx1_is_limit_error(err) && --tries &&
		 ucx1_account_make_room(region->table->account, pages_pinned(region), 1));
	if (err)
		return err;

	count_region(region, 1);
	mutex_lock(&region->lock);
	region->has_key = true;
	mutex_unlock(&region->lock);
	return 0;
}

/* Stops counting the key. If the adapter has not given it up, its pages are leaked. */
void ucx1_key_abandon(struct ucx1_region *region)
{
	lockdep_assert_held(&region->lock);
	if (!region->has_key)
		return;
	count_region(region, -1);
	ucx1_account_give_key_back(region->table->account, pages_pinned(region));
	region->has_key = false;
}

/* A key that the adapter would not give up stays, so that this can be repeated. */
int ucx1_key_destroy(struct ucx1_region *region)
{
	const struct ucx1_engine *engine;
	int err;

	lockdep_assert_held(&region->lock);
	if (!region->has_key)
		return 0;

	engine = region->domain->device->engine;
	if (region->kind == UCX1_KIND_WINDOW)
		err = engine->destroy_window(region->domain, region);
	else
		err = engine->destroy_key(region->domain, region);
	if (!err)
		ucx1_key_abandon(region);
	return err;
}
