// SPDX-License-Identifier: GPL-2.0-only
#include "core/engine.h"
#include "core/object.h"
#include "core/region.h"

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

static int check_request(struct ucx1_context *ctx, const struct ucx1_ioc_register *cmd)
{
	if (cmd->access & ~KNOWN_ACCESS)
		return -EOPNOTSUPP;
	if ((cmd->access & REMOTE_CHANGES) && !(cmd->access & UCX1_REGION_LOCAL_WRITE))
		return -EINVAL;
	if (!cmd->length || cmd->address + cmd->length < cmd->address)
		return -EINVAL;

	/* Pinning does the charging, but would report the limit as ENOMEM. */
	if (!ucx1_account_has_room(&ctx->account, pages_spanned(cmd->address, cmd->length)))
		return -EDQUOT;
	return 0;
}

int ucx1_region_create(struct ucx1_context *ctx, struct ucx1_ioc_register *cmd)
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

	err = xa_alloc(&ctx->regions, &cmd->out_handle, region, REGION_HANDLES, GFP_KERNEL_ACCOUNT);
	if (err) {
		err = err == -EBUSY ? -ENOSPC : err;
		goto err_free;
	}
	err = ctx->engine->create_key(ctx, region);
	if (err)
		goto err_erase;

	atomic_long_add(pages_spanned(region->address, region->length), &ctx->account.region_pages);
	atomic_inc(&ctx->region_count);
	cmd->out_key = region->key;
	return 0;

err_erase:
	xa_erase(&ctx->regions, cmd->out_handle);
err_free:
	ucx1_object_free(UCX1_OBJECT_REGION, region);
	return err;
}

static void forget_region(struct ucx1_context *ctx, u32 handle)
{
	struct ucx1_region *region = xa_erase(&ctx->regions, handle);

	atomic_long_sub(pages_spanned(region->address, region->length), &ctx->account.region_pages);
	atomic_dec(&ctx->region_count);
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
