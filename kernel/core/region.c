// SPDX-License-Identifier: GPL-2.0-only
#include <linux/uaccess.h>

#include "core/context.h"
#include "core/engine.h"
#include "core/object.h"
#include "core/region.h"
#include "core/trace.h"

#define REGION_HANDLES XA_LIMIT(1, UCX1_REGION_HANDLES - 1)
#define REMOTE_CHANGES (UCX1_REGION_REMOTE_WRITE | UCX1_REGION_REMOTE_ATOMIC)
#define KNOWN_ACCESS (UCX1_REGION_LOCAL_WRITE | UCX1_REGION_REMOTE_READ | REMOTE_CHANGES)

static int ib_access(u32 access)
{
	return (access & UCX1_REGION_LOCAL_WRITE ? IB_ACCESS_LOCAL_WRITE : 0) |
	       (access & UCX1_REGION_REMOTE_READ ? IB_ACCESS_REMOTE_READ : 0) |
	       (access & UCX1_REGION_REMOTE_WRITE ? IB_ACCESS_REMOTE_WRITE : 0) |
	       (access & UCX1_REGION_REMOTE_ATOMIC ? IB_ACCESS_REMOTE_ATOMIC : 0);
}

static unsigned long pages_spanned(u64 address, u64 length)
{
	return PFN_DOWN(address + length - 1) - PFN_DOWN(address) + 1;
}

/* A dma-buf's pages are its exporter's to account for. */
static unsigned long pages_pinned(const struct ucx1_region *region)
{
	return region->is_dmabuf ? 0 : pages_spanned(region->address, region->length);
}

static int check_dmabuf(struct ucx1_domain *domain, const struct ucx1_ioc_register *cmd)
{
	if (!(domain->device->caps & UCX1_CAP_DMABUF))
		return -EOPNOTSUPP;
	return offset_in_page(cmd->address ^ cmd->dmabuf_offset) ? -EINVAL : 0;
}

static int check_request(struct ucx1_region_table *table, struct ucx1_domain *domain,
			 const struct ucx1_ioc_register *cmd)
{
	if (cmd->access & ~(KNOWN_ACCESS | UCX1_REGION_WATCH | UCX1_REGION_DMABUF))
		return -EOPNOTSUPP;
	if ((cmd->access & UCX1_REGION_WATCH) && !table->ctx)
		return -EOPNOTSUPP;
	if ((cmd->access & REMOTE_CHANGES) && !(cmd->access & UCX1_REGION_LOCAL_WRITE))
		return -EINVAL;
	if (!cmd->length || cmd->address + cmd->length < cmd->address || cmd->reserved)
		return -EINVAL;
	if (cmd->access & UCX1_REGION_DMABUF)
		return check_dmabuf(domain, cmd);
	if (cmd->dmabuf_fd || cmd->dmabuf_offset)
		return -EINVAL;

	/* Pinning does the charging, but would report the limit as ENOMEM. */
	if (!ucx1_account_has_room(table->account, pages_spanned(cmd->address, cmd->length)))
		return -EDQUOT;
	return 0;
}

/*
 * Any kind of change counts: MADV_DONTNEED and a write after fork() swap pages
 * as surely as an unmap does. This runs under mm locks, so it only marks the
 * region. The pages stay pinned, and in use, until the process lets go.
 */
static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct ucx1_region *region = container_of(notifier, struct ucx1_region, notifier);
	struct ucx1_context *ctx = region->watcher;

	spin_lock(&ctx->stale_lock);
	mmu_interval_set_seq(notifier, sequence);
	if (!region->stale) {
		trace_ucx1_region_stale(ctx->id, region->handle, region->length, 0);
		region->stale = true;
		list_add_tail(&region->stale_entry, &ctx->stale_regions);
		ucx1_context_tell(ctx, UCX1_CHANGE_STALE);
	}
	spin_unlock(&ctx->stale_lock);
	return true;
}

static const struct mmu_interval_notifier_ops watch_ops = {
	.invalidate = invalidate,
};

/*
 * Comes before the pinning, which may itself invalidate by breaking COW. The
 * region is then right for this use, and is registered anew for the next.
 */
static int watch(struct ucx1_context *ctx, struct ucx1_region *region)
{
	int err;

	region->watcher = ctx;
	INIT_LIST_HEAD(&region->stale_entry);
	/* Pinning ignores a pointer's tag, and no invalidation has one. */
	err = mmu_interval_notifier_insert(&region->notifier, ctx->account.mm,
					   untagged_addr(region->address), region->length,
					   &watch_ops);
	if (err) {
		region->watcher = NULL;
		/* The first insertion gives up at any signal. */
		return err == -EINTR ? -ERESTARTNOINTR : err;
	}
	/* Waits out a change that began before the notifier was there. */
	mmu_interval_read_begin(&region->notifier);
	return 0;
}

static void unwatch(struct ucx1_region *region)
{
	if (!region->watcher)
		return;
	mmu_interval_notifier_remove(&region->notifier);
	spin_lock(&region->watcher->stale_lock);
	list_del(&region->stale_entry);
	spin_unlock(&region->watcher->stale_lock);
}

void ucx1_region_read_stale(struct ucx1_context *ctx, struct ucx1_ioc_read_stale *cmd)
{
	struct ucx1_region *region, *next;

	cmd->out_count = 0;
	spin_lock(&ctx->stale_lock);
	list_for_each_entry_safe(region, next, &ctx->stale_regions, stale_entry) {
		list_del_init(&region->stale_entry);
		cmd->out_handles[cmd->out_count] = region->handle;
		if (++cmd->out_count == ARRAY_SIZE(cmd->out_handles))
			break;
	}
	spin_unlock(&ctx->stale_lock);
}

static int take_quotas(struct ucx1_account *account, const struct ucx1_region *region)
{
	int err = ucx1_account_take(account, UCX1_QUOTA_KEYS, 1);

	if (err)
		return err;
	err = ucx1_account_take(account, UCX1_QUOTA_PINNED, pages_pinned(region));
	if (err)
		ucx1_account_give_back(account, UCX1_QUOTA_KEYS, 1);
	return err;
}

static void give_quotas_back(struct ucx1_account *account, const struct ucx1_region *region)
{
	ucx1_account_give_back(account, UCX1_QUOTA_PINNED, pages_pinned(region));
	ucx1_account_give_back(account, UCX1_QUOTA_KEYS, 1);
}

static u32 context_id(const struct ucx1_region_table *table)
{
	return table->ctx ? table->ctx->id : 0;
}

static void count_regions(struct ucx1_region_table *table, struct ucx1_domain *domain, int regions,
			  long pages)
{
	if (table->ctx)
		ucx1_context_count_regions(table->ctx, regions, pages);
	else
		ucx1_domain_count_shared(domain, regions, pages);
}

/* Makes the region busy, and so the caller's. NULL if there is none, or it is busy already. */
static struct ucx1_region *claim(struct ucx1_region_table *table, u32 handle)
{
	struct ucx1_region *region;

	xa_lock(&table->handles);
	region = xa_load(&table->handles, handle);
	if (region && region->busy)
		region = NULL;
	if (region)
		region->busy = true;
	xa_unlock(&table->handles);
	return region;
}

/* Hands a busy region to the table. False if that has closed: the region stays the caller's. */
static bool publish(struct ucx1_region_table *table, struct ucx1_region *region)
{
	bool is_open;

	xa_lock(&table->handles);
	is_open = table->domain;
	region->busy = !is_open;
	xa_unlock(&table->handles);
	return is_open;
}

static void forget_region(struct ucx1_region_table *table, struct ucx1_domain *domain,
			  struct ucx1_region *region)
{
	/* Before the handle is free, or READ_STALE could report it for its next region. */
	unwatch(region);
	trace_ucx1_region_release(context_id(table), region->handle, region->length, 0);
	xa_erase(&table->handles, region->handle);
	count_regions(table, domain, -1, -pages_pinned(region));
	give_quotas_back(table->account, region);
	ucx1_object_free(UCX1_OBJECT_REGION, region);
}

/* For a closed table. If the adapter will not give up the key, its pages are leaked. */
static void discard_region(struct ucx1_region_table *table, struct ucx1_domain *domain,
			   struct ucx1_region *region)
{
	domain->device->engine->destroy_key(domain, region);
	forget_region(table, domain, region);
}

static int create_key(struct ucx1_region_table *table, struct ucx1_domain *domain,
		      struct ucx1_region *region)
{
	int err = domain->device->engine->create_key(domain, region);

	/* Another thread may have taken the room that check_request() saw. */
	if (err == -ENOMEM && !region->is_dmabuf &&
	    !ucx1_account_has_room(table->account, pages_pinned(region)))
		return -EDQUOT;
	return err;
}

static int create_region(struct ucx1_region_table *table, struct ucx1_domain *domain,
			 struct ucx1_ioc_register *cmd)
{
	struct ucx1_region *region;
	int err;

	err = check_request(table, domain, cmd);
	if (err)
		return err;

	region = ucx1_object_alloc(UCX1_OBJECT_REGION, sizeof(*region));
	if (!region)
		return -ENOMEM;
	region->address = cmd->address;
	region->length = cmd->length;
	region->access = ib_access(cmd->access);
	region->is_dmabuf = cmd->access & UCX1_REGION_DMABUF;
	region->dmabuf_fd = cmd->dmabuf_fd;
	region->dmabuf_offset = cmd->dmabuf_offset;
	region->busy = true;

	err = take_quotas(table->account, region);
	if (err)
		goto err_free;
	err = xa_alloc(&table->handles, &region->handle, region, REGION_HANDLES,
		       GFP_KERNEL_ACCOUNT);
	if (err) {
		err = err == -EBUSY ? -ENOSPC : err;
		goto err_quotas;
	}
	if (cmd->access & UCX1_REGION_WATCH)
		err = watch(table->ctx, region);
	if (!err)
		err = create_key(table, domain, region);
	if (err)
		goto err_erase;

	count_regions(table, domain, 1, pages_pinned(region));
	cmd->out_handle = region->handle;
	cmd->out_key = region->key;
	if (publish(table, region))
		return 0;
	discard_region(table, domain, region);
	return -ENODEV;

err_erase:
	unwatch(region);
	xa_erase(&table->handles, region->handle);
err_quotas:
	give_quotas_back(table->account, region);
err_free:
	ucx1_object_free(UCX1_OBJECT_REGION, region);
	return err;
}

int ucx1_region_create(struct ucx1_region_table *table, struct ucx1_ioc_register *cmd)
{
	struct ucx1_domain *domain = ucx1_region_table_get_domain(table);
	int err;

	if (!domain)
		return -ENODEV;
	err = create_region(table, domain, cmd);
	trace_ucx1_region_register(context_id(table), err ? 0 : cmd->out_handle, cmd->length, err);
	if (err == -EDQUOT)
		ucx1_domain_note_memlock(domain, table->ctx);
	ucx1_domain_put(domain);
	return err;
}

/* A key that the adapter would not give up stays, so that this can be repeated. */
static int destroy_region(struct ucx1_region_table *table, struct ucx1_domain *domain, u32 handle)
{
	struct ucx1_region *region = claim(table, handle);
	int err;

	if (!region)
		return -ENOENT;
	err = domain->device->engine->destroy_key(domain, region);
	if (!err || !publish(table, region))
		forget_region(table, domain, region);
	return err;
}

int ucx1_region_destroy(struct ucx1_region_table *table, u32 handle)
{
	struct ucx1_domain *domain = ucx1_region_table_get_domain(table);
	int err;

	if (!domain)
		return -ENODEV;
	err = destroy_region(table, domain, handle);
	ucx1_domain_put(domain);
	return err;
}

void ucx1_region_table_init(struct ucx1_region_table *table, struct ucx1_account *account,
			    struct ucx1_context *ctx)
{
	xa_init_flags(&table->handles, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	table->account = account;
	table->ctx = ctx;
}

/* A table is opened at most once. */
void ucx1_region_table_open(struct ucx1_region_table *table, struct ucx1_domain *domain)
{
	xa_lock(&table->handles);
	table->domain = ucx1_domain_get(domain);
	xa_unlock(&table->handles);
}

/* Returns a reference, or NULL if the table is not open. */
struct ucx1_domain *ucx1_region_table_get_domain(struct ucx1_region_table *table)
{
	struct ucx1_domain *domain;

	xa_lock(&table->handles);
	domain = table->domain ? ucx1_domain_get(table->domain) : NULL;
	xa_unlock(&table->handles);
	return domain;
}

/* Destroys the regions that are not busy. Does nothing if the table is not open. */
void ucx1_region_table_close(struct ucx1_region_table *table)
{
	struct ucx1_domain *domain = NULL;
	struct ucx1_region *region;
	unsigned long handle;

	xa_lock(&table->handles);
	swap(domain, table->domain);
	xa_unlock(&table->handles);
	if (!domain)
		return;

	xa_for_each(&table->handles, handle, region) {
		region = claim(table, handle);
		if (region)
			discard_region(table, domain, region);
		cond_resched();
	}
	ucx1_domain_put(domain);
}

/* The table is closed, and its file has been released, so no region is busy. */
void ucx1_region_table_destroy(struct ucx1_region_table *table)
{
	WARN_ON(!xa_empty(&table->handles));
	xa_destroy(&table->handles);
}
