// SPDX-License-Identifier: GPL-2.0-only
#include <linux/uaccess.h>

#include "core/engine.h"
#include "core/object.h"
#include "core/region.h"
#include "core/trace.h"

#define REGION_HANDLES XA_LIMIT(1, 1 << 20)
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

static int check_dmabuf(struct ucx1_context *ctx, const struct ucx1_ioc_register *cmd)
{
	if (!(ctx->port->device->caps & UCX1_CAP_DMABUF))
		return -EOPNOTSUPP;
	return offset_in_page(cmd->address ^ cmd->dmabuf_offset) ? -EINVAL : 0;
}

static int check_request(struct ucx1_context *ctx, const struct ucx1_ioc_register *cmd)
{
	if (cmd->access & ~(KNOWN_ACCESS | UCX1_REGION_WATCH | UCX1_REGION_DMABUF))
		return -EOPNOTSUPP;
	if ((cmd->access & REMOTE_CHANGES) && !(cmd->access & UCX1_REGION_LOCAL_WRITE))
		return -EINVAL;
	if (!cmd->length || cmd->address + cmd->length < cmd->address || cmd->reserved)
		return -EINVAL;
	if (cmd->access & UCX1_REGION_DMABUF)
		return check_dmabuf(ctx, cmd);
	if (cmd->dmabuf_fd || cmd->dmabuf_offset)
		return -EINVAL;

	/* Pinning does the charging, but would report the limit as ENOMEM. */
	if (!ucx1_account_has_room(&ctx->account, pages_spanned(cmd->address, cmd->length)))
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
		ucx1_context_tell(ctx, UCX1_NEWS_STALE);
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

static int create_region(struct ucx1_context *ctx, struct ucx1_ioc_register *cmd)
{
	struct ucx1_region *region;
	int err;

	err = check_request(ctx, cmd);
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

	err = take_quotas(&ctx->account, region);
	if (err)
		goto err_free;
	err = xa_alloc(&ctx->regions, &cmd->out_handle, region, REGION_HANDLES, GFP_KERNEL_ACCOUNT);
	if (err) {
		err = err == -EBUSY ? -ENOSPC : err;
		goto err_quotas;
	}
	region->handle = cmd->out_handle;
	if (cmd->access & UCX1_REGION_WATCH)
		err = watch(ctx, region);
	if (!err)
		err = ctx->engine->create_key(ctx, region);
	if (err)
		goto err_erase;

	atomic_long_add(pages_pinned(region), &ctx->account.region_pages);
	atomic_inc(&ctx->region_count);
	cmd->out_key = region->key;
	return 0;

err_erase:
	unwatch(region);
	xa_erase(&ctx->regions, cmd->out_handle);
err_quotas:
	give_quotas_back(&ctx->account, region);
err_free:
	ucx1_object_free(UCX1_OBJECT_REGION, region);
	return err;
}

int ucx1_region_create(struct ucx1_context *ctx, struct ucx1_ioc_register *cmd)
{
	int err = create_region(ctx, cmd);

	trace_ucx1_region_register(ctx->id, err ? 0 : cmd->out_handle, cmd->length, err);
	return err;
}

static void forget_region(struct ucx1_context *ctx, u32 handle)
{
	struct ucx1_region *region = xa_erase(&ctx->regions, handle);

	unwatch(region);
	atomic_long_sub(pages_pinned(region), &ctx->account.region_pages);
	atomic_dec(&ctx->region_count);
	give_quotas_back(&ctx->account, region);
	trace_ucx1_region_release(ctx->id, handle, region->length, 0);
	ucx1_object_free(UCX1_OBJECT_REGION, region);
}

/* A key that the adapter would not give up stays, so that this can be repeated. */
int ucx1_region_destroy(struct ucx1_context *ctx, u32 handle)
{
	struct ucx1_region *region = xa_load(&ctx->regions, handle);
	int err;

	if (!region)
		return -ENOENT;
	err = ctx->engine->destroy_key(ctx, region);
	if (!err)
		forget_region(ctx, handle);
	return err;
}

void ucx1_region_destroy_all(struct ucx1_context *ctx)
{
	struct ucx1_region *region;
	unsigned long handle;

	xa_for_each(&ctx->regions, handle, region) {
		if (ucx1_region_destroy(ctx, handle))
			forget_region(ctx, handle);
	}
}
