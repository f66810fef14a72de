// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions, and the list of keys that a WQE may name. */
#include "core/pages.h"
#include "verbs/private.h"

#define REMOTE_ACCESS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Pinning says EFAULT. Any other reason of the driver's would mean something else to users. */
static int registration_error(const struct ib_mr *mr)
{
	return PTR_ERR(mr) == -EFAULT ? -EFAULT : ucx1_verbs_error(PTR_ERR(mr));
}

static int register_key(struct ucx1_verbs_domain *vdomain, struct ucx1_region *region,
			struct ucx1_verbs_key *key)
{
	u64 start = region->address, end = start + region->length;
	int err;

	/* A 32-bit atomic arrives as a 64-bit one, also at either end of the region. */
	if (region->access & IB_ACCESS_REMOTE_ATOMIC) {
		start = round_down(start, sizeof(u64));
		end = round_up(end, sizeof(u64));
	}
	if (end <= start)
		return -EFAULT;

	key->mr = ib_reg_user_mr(vdomain->pd, start, end - start, start, region->access);
	if (IS_ERR(key->mr))
		return registration_error(key->mr);
	key->lkey = key->mr->lkey;
	region->key = region->access & REMOTE_ACCESS ? key->mr->rkey : key->mr->lkey;

	err = xa_insert(&vdomain->keys, region->key, key, GFP_KERNEL_ACCOUNT);
	if (err)
		ib_dereg_mr(key->mr);
	return ucx1_verbs_error(err);
}

/*
 * A driver keeps its list of pages to itself, so they are pinned once more for windows and
 * watches. That comes first: should the mapping change in between, a watch finds it out.
 */
int ucx1_verbs_create_key(struct ucx1_domain *domain, struct ucx1_region *region)
{
	struct ucx1_verbs_key *key = kmalloc(sizeof(*key), GFP_KERNEL_ACCOUNT);
	unsigned long count = ucx1_region_page_count(region);
	int err;

	if (!key)
		return -ENOMEM;
	key->address = region->address;
	key->length = region->length;
	key->writable = region->access & IB_ACCESS_LOCAL_WRITE;
	INIT_LIST_HEAD(&key->windows);
	key->pages = ucx1_pages_pin(region->address, count, key->writable);
	if (IS_ERR(key->pages)) {
		err = PTR_ERR(key->pages);
		goto err_free;
	}
	err = register_key(domain->engine_state, region, key);
	if (err)
		goto err_unpin;

	region->engine_state = key;
	region->pages = key->pages;
	return 0;

err_unpin:
	ucx1_pages_unpin(key->pages, count, false);
err_free:
	kfree(key);
	return err;
}

/* A WQE that has just passed the check is like one posted earlier: the device refuses it. */
int ucx1_verbs_destroy_key(struct ucx1_domain *domain, struct ucx1_region *region)
{
	struct ucx1_verbs_domain *vdomain = domain->engine_state;
	struct ucx1_verbs_key *key = region->engine_state;

	/* First, so that no window can be bound to it after those that are revoked here. */
	xa_erase(&vdomain->keys, region->key);
	if (ucx1_verbs_revoke_windows(vdomain, key) || ib_dereg_mr(key->mr))
		return -EIO;
	ucx1_pages_unpin(key->pages, ucx1_region_page_count(region), false);
	region->pages = NULL;
	kfree_rcu(key, rcu);
	return 0;
}

/* In-kernel verbs have no way to give peers a page of the kernel's, and no more than that. */
int ucx1_verbs_create_flush_key(struct ucx1_verbs_context *vctx)
{
	struct ucx1_context *ctx = vctx->ctx;
	struct ib_mr *mr;

	if (!ucx1_account_has_room(&ctx->account, 1))
		ucx1_account_make_room(&ctx->account, 1, 0);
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
	const struct ucx1_verbs_key *key;
	bool allowed;

	rcu_read_lock();
	key = xa_load(&vctx->domain->keys, buffer->key);
	allowed = key && (key->writable || !written) && ucx1_verbs_key_covers(key, buffer);
	if (allowed)
		*sge = (struct ib_sge) { buffer->address, buffer->length, key->lkey };
	rcu_read_unlock();
	return allowed;
}
