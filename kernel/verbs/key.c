// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions, and the list of keys that a WQE may name. */
#include "verbs/private.h"

#define REMOTE_ACCESS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Pinning says EFAULT. Any other reason of the driver's would mean something else to users. */
static int registration_error(const struct ib_mr *mr)
{
	return PTR_ERR(mr) == -EFAULT ? -EFAULT : ucx1_verbs_error(PTR_ERR(mr));
}

int ucx1_verbs_create_key(struct ucx1_context *ctx, struct ucx1_region *region)
{
	u64 start = region->address, end = start + region->length;
	struct ucx1_verbs_context *vctx = to_verbs(ctx);
	struct ib_mr *mr;
	int err;

	/* A 32-bit atomic arrives as a 64-bit one, also at either end of the region. */
	if (region->access & IB_ACCESS_REMOTE_ATOMIC) {
		start = round_down(start, sizeof(u64));
		end = round_up(end, sizeof(u64));
	}
	if (end <= start)
		return -EFAULT;

	mr = ib_reg_user_mr(vctx->pd, start, end - start, start, region->access);
	if (IS_ERR(mr))
		return registration_error(mr);
	region->engine_state = mr;
	region->key = region->access & REMOTE_ACCESS ? mr->rkey : mr->lkey;

	err = xa_insert(&vctx->keys, region->key, region, GFP_KERNEL_ACCOUNT);
	if (err)
		ib_dereg_mr(mr);
	return ucx1_verbs_error(err);
}

int ucx1_verbs_destroy_key(struct ucx1_context *ctx, struct ucx1_region *region)
{
	struct ucx1_verbs_context *vctx = to_verbs(ctx);

	xa_erase(&vctx->keys, region->key);
	/* Waits for whoever has already looked the key up. */
	spin_lock_bh(&vctx->lock);
	spin_unlock_bh(&vctx->lock);
	return ib_dereg_mr(region->engine_state) ? -EIO : 0;
}

/* In-kernel verbs have no way to give peers a page of the kernel's, and no more than that. */
int ucx1_verbs_create_flush_key(struct ucx1_verbs_context *vctx)
{
	struct ucx1_context *ctx = vctx->ctx;
	struct ib_mr *mr;

	if (!ucx1_account_has_room(&ctx->account, 1))
		return -EDQUOT;
	mr = ib_reg_user_mr(vctx->pd, ctx->params.flush_page, sizeof(u64), 0,
			    IB_ACCESS_REMOTE_READ);
	if (IS_ERR(mr))
		return registration_error(mr);
	vctx->flush_mr = mr;
	atomic_long_inc(&ctx->account.region_pages);
	ctx->layout.flush_key = mr->rkey;
	return 0;
}

/*
 * The device cannot be left to check a local key: the PD's local_dma_lkey, and on
 * some devices a reserved one, reaches all of the kernel's memory.
 */
bool ucx1_verbs_check_buffer(struct ucx1_verbs_context *vctx, const struct ucx1_wqe_buffer *buffer,
			     bool written, struct ib_sge *sge)
{
	const struct ucx1_region *region = xa_load(&vctx->keys, buffer->key);
	const struct ib_mr *mr;

	lockdep_assert_held(&vctx->lock);
	if (!region || (written && !(region->access & IB_ACCESS_LOCAL_WRITE)) ||
	    buffer->length > region->length ||
	    buffer->address - region->address > region->length - buffer->length)
		return false;

	mr = region->engine_state;
	*sge = (struct ib_sge) { buffer->address, buffer->length, mr->lkey };
	return true;
}
