// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memory on the adapter. It is taken in whole pages, so that no block of another
 * user's shares a page with it, and wiped both before and after its use.
 */
#include "mlx5/private.h"

static unsigned int page_limit(struct mlx5_core_dev *mdev)
{
	return min_t(u32, MLX5_CAP_DEV_MEM(mdev, memic_bar_size) >> PAGE_SHIFT,
		     UCX1_MLX5_MEMIC_PAGES);
}

static u64 first_address(struct mlx5_core_dev *mdev)
{
	return MLX5_CAP64_DEV_MEM(mdev, memic_bar_start_addr);
}

/* -EAGAIN if somebody else has a part of the range. */
static int allocate_at(struct ucx1_mlx5_context *mctx, unsigned int page)
{
	u32 out[MLX5_ST_SZ_DW(alloc_memic_out)] = {};
	u32 in[MLX5_ST_SZ_DW(alloc_memic_in)] = {};
	int err;

	mctx->memic_start = first_address(mctx->mdev) + ((u64)page << PAGE_SHIFT);
	MLX5_SET(alloc_memic_in, in, opcode, MLX5_CMD_OP_ALLOC_MEMIC);
	MLX5_SET64(alloc_memic_in, in, range_start_addr, mctx->memic_start);
	MLX5_SET(alloc_memic_in, in, range_size, mctx->memic_size);
	MLX5_SET(alloc_memic_in, in, memic_size, mctx->memic_size);
	err = ucx1_mlx5_command(mctx->mdev, in, sizeof(in), out, sizeof(out));
	return MLX5_GET(alloc_memic_out, out, status) == MLX5_CMD_STAT_NO_RES_ERR ? -EAGAIN : err;
}

/* mlx5_ib keeps its own map private, so its pages are found by trying. */
static int allocate(struct ucx1_mlx5_context *mctx)
{
	unsigned int page, count = PFN_DOWN(mctx->memic_size), limit = page_limit(mctx->mdev);
	struct ucx1_mlx5_device *device = mctx->device;
	int err = -EAGAIN;

	mutex_lock(&device->memic_lock);
	for (page = 0; err == -EAGAIN; page++) {
		page = bitmap_find_next_zero_area(device->memic_pages, limit, page, count, 0);
		err = page < limit ? allocate_at(mctx, page) : -ENOSPC;
		if (!err)
			bitmap_set(device->memic_pages, page, count);
	}
	mutex_unlock(&device->memic_lock);
	return err;
}

static void wipe(struct ucx1_mlx5_context *mctx)
{
	u32 at;

	for (at = 0; at < mctx->memic_size; at += sizeof(u32))
		__raw_writel(0, mctx->memic + at);
	/* The mapping combines writes, and they must land before the next owner's. */
	wmb();
}

int ucx1_mlx5_create_memic(struct ucx1_mlx5_context *mctx)
{
	int err = allocate(mctx);

	if (err)
		return err;
	/* As for the UAR, the process's mapping only combines writes while this one exists. */
	mctx->memic = ioremap_wc(mctx->mdev->bar_addr + mctx->memic_start, mctx->memic_size);
	if (!mctx->memic) {
		ucx1_mlx5_destroy_memic(mctx);
		return -ENOMEM;
	}
	wipe(mctx);
	return 0;
}

int ucx1_mlx5_destroy_memic(struct ucx1_mlx5_context *mctx)
{
	u32 in[MLX5_ST_SZ_DW(dealloc_memic_in)] = {};
	struct ucx1_mlx5_device *device = mctx->device;
	int err;

	if (mctx->memic) {
		wipe(mctx);
		iounmap(mctx->memic);
		mctx->memic = NULL;
	}
	MLX5_SET(dealloc_memic_in, in, opcode, MLX5_CMD_OP_DEALLOC_MEMIC);
	MLX5_SET64(dealloc_memic_in, in, memic_start_addr, mctx->memic_start);
	MLX5_SET(dealloc_memic_in, in, memic_size, mctx->memic_size);
	err = ucx1_mlx5_insist(mctx->mdev, in, sizeof(in));
	if (err)
		return err;

	mutex_lock(&device->memic_lock);
	bitmap_clear(device->memic_pages, PFN_DOWN(mctx->memic_start - first_address(mctx->mdev)),
		     PFN_DOWN(mctx->memic_size));
	mutex_unlock(&device->memic_lock);
	return 0;
}
