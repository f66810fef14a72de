// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions, and the list of keys that a WQE may name. */
#include "verbs/private.h"

#define REMOTE_ACCESS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* What a WQE is checked against. A copy, so that deregistering need not wait for readers. */
struct local_key {
	u64 address;
	u64 length;
	u32 lkey;
	bool writable;
	struct rcu_head rcu;
};

/* Pinning says EFAULT. Any other reason of the driver's would mean something else to users. */
static int registration_error(const struct ib_mr *mr)
{
	return PTR_ERR(mr) == -EFAULT ? -EFAULT : ucx1_verbs_error(PTR_ERR(mr));
}

static int add_local_key(struct ucx1_verbs_domain *vdomain, const struct ucx1_region *region,
			 u32 lkey)
{
	struct local_key *key = kmalloc(sizeof(*key), GFP_KERNEL_ACCOUNT);
	int err;

	if (!key)
		return -ENOMEM;
	key->address = region->address;
	key->length = region->length;
	key->lkey = lkey;
	key->writable = region->access & IB_ACCESS_LOCAL_WRITE;
	err = xa_insert(&vdomain->keys, region->key, key, GFP_KERNEL_ACCOUNT);
	if (err)
		kfree(key);
	return err;
}

int ucx1_verbs_create_key(struct ucx1_domain *domain, struct ucx1_region *region)
{
	u64 start = region->address, end = start + region->length;
	struct ucx1_verbs_domain *vdomain = domain->engine_state;
	struct ib_mr *mr;
	int err;

	/* A 32-bit atomic arrives as a 64-bit one, also at either end of the region. */
	if (region->access & IB_ACCESS_REMOTE_ATOMIC) {
		start = round_down(start, sizeof(u64));
		end = round_up(end, sizeof(u64));
	}
	if (end <= start)
		return -EFAULT;

	mr = ib_reg_user_mr(vdomain->pd, start, end - start, start, region->access);
	if (IS_ERR(mr))
		return registration_error(mr);
	region->engine_state = mr;
	region->key = region->access & REMOTE_ACCESS ? mr->rkey : mr->lkey;

	err = add_local_key(vdomain, region, mr->lkey);
	if (err)
		ib_dereg_mr(mr);
	return ucx1_verbs_error(err);
}

/* A WQE that has just passed the check is like one posted earlier: the device refuses it. */
int ucx1_verbs_destroy_key(struct ucx1_domain *domain, struct ucx1_region *region)
{
	struct ucx1_verbs_domain *vdomain = domain->engine_state;
	struct local_key *key = xa_erase(&vdomain->keys, region->key);

	/* It is gone already if an earlier attempt has failed. */
	if (key)
		kfree_rcu(key, rcu);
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
	const struct local_key *key;
	bool allowed;

	rcu_read_lock();
	key = xa_load(&vctx->domain->keys, buffer->key);
	allowed = key && (key->writable || !written) && buffer->length <= key->length &&
		  buffer->address - key->address <= key->length - buffer->length;
	if (allowed)
		*sge = (struct ib_sge) { buffer->address, buffer->length, key->lkey };
	rcu_read_unlock();
	return allowed;
}
