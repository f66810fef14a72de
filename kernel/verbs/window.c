// SPDX-License-Identifier: GPL-2.0-only
/*
 * Windows, as fast-registration MRs. Such an MR lists pages and knows nothing of the region
 * that they belong to, so each region keeps a list of the windows that must go before it.
 */
#include <linux/sizes.h>

#include "core/object.h"
#include "verbs/private.h"

#define TAG_BITS 8
/* Bounds the driver's list, which is charged to nobody. */
#define MAX_PAGES (SZ_16M / PAGE_SIZE + 1)

struct window {
	struct ib_mr *mr; /* NULL if the window could only be revoked by destroying that */
	u32 length;
	struct list_head entry; /* in its region's list while the device may show the pages */
	unsigned int mapped; /* entries of @list */
	struct scatterlist list[];
};

int ucx1_verbs_create_window(struct ucx1_domain *domain, struct ucx1_region *region)
{
	u64 most = min_t(u64, domain->device->ibdev->attrs.max_fast_reg_page_list_len, MAX_PAGES);
	/* One more, for a range that starts within a page. */
	u32 pages = min(PFN_UP(region->length) + 1, most);
	struct ucx1_verbs_domain *vdomain = domain->engine_state;
	struct window *window;
	int err;

	if (pages < 2 ||
	    !(domain->device->ibdev->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS))
		return -EOPNOTSUPP;
	window = ucx1_object_alloc(UCX1_OBJECT_ENGINE, struct_size(window, list, pages));
	if (!window)
		return -ENOMEM;
	window->length = (pages - 1) * PAGE_SIZE;
	INIT_LIST_HEAD(&window->entry);
	window->mr = ib_alloc_mr(vdomain->pd, IB_MR_TYPE_MEM_REG, pages);
	if (IS_ERR(window->mr)) {
		err = PTR_ERR(window->mr);
		goto err_free;
	}
	region->key = window->mr->rkey;
	region->length = window->length;
	region->engine_state = window;

	mutex_lock(&vdomain->bind_lock);
	err = xa_insert(&vdomain->windows, region->key >> TAG_BITS, window, GFP_KERNEL_ACCOUNT);
	mutex_unlock(&vdomain->bind_lock);
	if (err)
		goto err_dereg;
	return 0;

err_dereg:
	ib_dereg_mr(window->mr);
err_free:
	ucx1_object_free(UCX1_OBJECT_ENGINE, window);
	return ucx1_verbs_error(err);
}

static void unmap_pages(struct ucx1_verbs_domain *vdomain, struct window *window)
{
	if (window->mapped)
		ib_dma_unmap_sg(vdomain->pd->device, window->list, window->mapped, DMA_TO_DEVICE);
	window->mapped = 0;
	list_del_init(&window->entry);
}

static int destroy_mr(struct ucx1_verbs_domain *vdomain, struct window *window)
{
	u32 number = window->mr->rkey >> TAG_BITS;

	if (ib_dereg_mr(window->mr))
		return -EIO;
	xa_erase(&vdomain->windows, number);
	window->mr = NULL;
	unmap_pages(vdomain, window);
	return 0;
}

int ucx1_verbs_destroy_window(struct ucx1_domain *domain, struct ucx1_region *region)
{
	struct ucx1_verbs_domain *vdomain = domain->engine_state;
	struct window *window = region->engine_state;
	int err;

	mutex_lock(&vdomain->bind_lock);
	err = window->mr ? destroy_mr(vdomain, window) : 0;
	mutex_unlock(&vdomain->bind_lock);
	if (!err)
		ucx1_object_free(UCX1_OBJECT_ENGINE, window);
	return err;
}

/* After success the window shows nothing, but may have lost its MR. */
static int revoke(struct ucx1_verbs_domain *vdomain, struct window *window)
{
	struct ib_send_wr wr = {
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = window->mr->rkey,
	};

	if (list_empty(&window->entry))
		return 0;
	if (ucx1_verbs_run_binder(vdomain, &wr))
		return destroy_mr(vdomain, window);
	unmap_pages(vdomain, window);
	return 0;
}

int ucx1_verbs_revoke_windows(struct ucx1_verbs_domain *vdomain, struct ucx1_verbs_key *key)
{
	struct window *window, *next;
	int err = 0;

	mutex_lock(&vdomain->bind_lock);
	list_for_each_entry_safe(window, next, &key->windows, entry)
		err = revoke(vdomain, window) ?: err;
	mutex_unlock(&vdomain->bind_lock);
	return err;
}

static bool map_pages(struct ucx1_verbs_domain *vdomain, struct window *window,
		      const struct ucx1_verbs_key *key, const struct ucx1_wqe_buffer *range)
{
	struct page **pages = key->pages + (PFN_DOWN(range->address) - PFN_DOWN(key->address));
	u32 offset = offset_in_page(range->address), left = range->length;
	unsigned int i, count = PFN_UP(offset + left);
	int segments;

	sg_init_table(window->list, count);
	for (i = 0; i < count; i++, offset = 0) {
		u32 length = min_t(u32, left, PAGE_SIZE - offset);

		sg_set_page(&window->list[i], pages[i], length, offset);
		left -= length;
	}

	segments = ib_dma_map_sg(vdomain->pd->device, window->list, count, DMA_TO_DEVICE);
	if (!segments)
		return false;
	window->mapped = count;
	if (ib_map_mr_sg(window->mr, window->list, segments, NULL, PAGE_SIZE) == segments)
		return true;
	unmap_pages(vdomain, window);
	return false;
}

static bool bind(struct ucx1_verbs_domain *vdomain, struct window *window,
		 const struct ucx1_key_wqe *wqe)
{
	struct ucx1_verbs_key *key = xa_load(&vdomain->keys, wqe->range.key);
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
		.mr = window->mr,
		.access = IB_ACCESS_REMOTE_READ,
	};

	if (!vdomain->binder.ready || !key || !ucx1_verbs_key_covers(key, &wqe->range) ||
	    wqe->range.length > window->length || offset_in_page(wqe->start ^ wqe->range.address) ||
	    !map_pages(vdomain, window, key, &wqe->range))
		return false;

	window->mr->iova = wqe->start;
	ib_update_fast_reg_key(window->mr, wqe->tag);
	reg.key = window->mr->rkey;
	list_add(&window->entry, &key->windows);
	if (!ucx1_verbs_run_binder(vdomain, &reg.wr))
		return true;
	destroy_mr(vdomain, window);
	return false;
}

/* Carries out a bind or a revoke. A bind that is refused leaves the window revoked. */
bool ucx1_verbs_change_window(struct ucx1_verbs_domain *vdomain, const struct ucx1_key_wqe *wqe)
{
	struct window *window;
	bool done;

	mutex_lock(&vdomain->bind_lock);
	window = xa_load(&vdomain->windows, wqe->window >> TAG_BITS);
	done = window && !revoke(vdomain, window);
	if (done && wqe->action == UCX1_KEY_BIND)
		done = window->mr && bind(vdomain, window, wqe);
	mutex_unlock(&vdomain->bind_lock);
	return done;
}
