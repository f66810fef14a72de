// SPDX-License-Identifier: GPL-2.0-only
#include <rdma/ib_verbs.h>

#include "core/object.h"
#include "core/ring.h"

static int charge(struct ucx1_account *account, long pages, unsigned int flags)
{
	if (flags & UCX1_RING_SEND)
		return ucx1_account_charge_send(account, pages);
	return ucx1_account_charge(account, pages);
}

static void uncharge(struct ucx1_account *account, long pages, unsigned int flags)
{
	if (flags & UCX1_RING_SEND)
		ucx1_account_charge_send(account, -pages);
	else
		ucx1_account_uncharge(account, pages);
}

/* Without a @mapping the ring is the kernel's alone. */
struct ucx1_ring *ucx1_ring_create(struct ucx1_account *account, struct ucx1_mapping *mapping,
				   size_t size, unsigned int flags)
{
	unsigned int i, count = PFN_UP(size);
	struct ucx1_ring *ring;
	int err;

	err = charge(account, count, flags);
	if (err)
		return ERR_PTR(err);

	ring = ucx1_object_alloc(UCX1_OBJECT_RING,
				 struct_size(ring, pages, count) + count * sizeof(*ring->dma));
	if (!ring) {
		uncharge(account, count, flags);
		return ERR_PTR(-ENOMEM);
	}
	ring->account = account;
	ring->mapping = mapping;
	ring->flags = flags;
	ring->dma = (u64 *)&ring->pages[count];
	ring->area.pages = ring->pages;
	ring->area.page_count = count;
	ring->area.mirrored = flags & UCX1_RING_MIRRORED;
	ring->area.read_only = flags & UCX1_RING_READ_ONLY;

	err = -ENOMEM;
	for (i = 0; i < count; i++) {
		ring->pages[i] = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
		if (!ring->pages[i])
			goto err_destroy;
	}
	err = mapping ? ucx1_mapping_publish(mapping, &ring->area) : 0;
	if (err)
		goto err_destroy;
	return ring;

err_destroy:
	ucx1_ring_destroy(ring);
	return ERR_PTR(err);
}

void ucx1_ring_destroy(struct ucx1_ring *ring)
{
	unsigned int i;

	if (!ring)
		return;

	ucx1_ring_unmap_dma(ring, false);
	ucx1_mapping_withdraw(ring->mapping, &ring->area);
	for (i = 0; i < ring->area.page_count && ring->pages[i]; i++)
		put_page(ring->pages[i]);
	uncharge(ring->account, ring->area.page_count, ring->flags);
	ucx1_object_free(UCX1_OBJECT_RING, ring);
}

static void unmap_pages(struct ucx1_ring *ring, struct ib_device *ibdev, unsigned int count)
{
	while (count--)
		ib_dma_unmap_page(ibdev, ring->dma[count], PAGE_SIZE, DMA_BIDIRECTIONAL);
}

int ucx1_ring_map_dma(struct ucx1_ring *ring, struct ib_device *ibdev)
{
	unsigned int i;

	for (i = 0; i < ring->area.page_count; i++) {
		ring->dma[i] = ib_dma_map_page(ibdev, ring->pages[i], 0, PAGE_SIZE,
					       DMA_BIDIRECTIONAL);
		if (ib_dma_mapping_error(ibdev, ring->dma[i])) {
			unmap_pages(ring, ibdev, i);
			return -ENOMEM;
		}
		/* A process cannot sync, so bounced or incoherent DMA is of no use. */
		if (ring->mapping && dma_need_sync(ibdev->dma_device, ring->dma[i])) {
			unmap_pages(ring, ibdev, i + 1);
			return -EOPNOTSUPP;
		}
	}
	ring->ibdev = ibdev;
	return 0;
}

/* Pages that the adapter would not let go of are leaked, never reused. */
void ucx1_ring_unmap_dma(struct ucx1_ring *ring, bool still_in_use)
{
	unsigned int i;

	if (!ring || !ring->ibdev)
		return;

	if (still_in_use) {
		for (i = 0; i < ring->area.page_count; i++)
			get_page(ring->pages[i]);
	} else {
		unmap_pages(ring, ring->ibdev, ring->area.page_count);
	}
	ring->ibdev = NULL;
}
