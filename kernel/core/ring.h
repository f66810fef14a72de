/* SPDX-License-Identifier: GPL-2.0-only */
/* Zeroed pages that a process or an adapter shares with the kernel, or both do. */
#ifndef UCX1_CORE_RING_H
#define UCX1_CORE_RING_H

#include <linux/list.h>

#include "core/account.h"
#include "core/mapping.h"

struct ib_device;

enum ucx1_ring_flags {
	UCX1_RING_MIRRORED = BIT(0),
	UCX1_RING_READ_ONLY = BIT(1),
	UCX1_RING_SEND = BIT(2), /* of an RC queue or a DCI, so it may have been prepaid */
};

struct ucx1_ring {
	struct ucx1_area area;
	struct ucx1_account *account;
	struct ucx1_mapping *mapping;
	struct ib_device *ibdev; /* NULL unless mapped for DMA */
	struct list_head entry; /* for the owner */
	unsigned int flags;
	u64 *dma;
	struct page *pages[];
};

struct ucx1_ring *ucx1_ring_create(struct ucx1_account *account, struct ucx1_mapping *mapping,
				   size_t size, unsigned int flags);
void ucx1_ring_destroy(struct ucx1_ring *ring);
int ucx1_ring_map_dma(struct ucx1_ring *ring, struct ib_device *ibdev);
void ucx1_ring_unmap_dma(struct ucx1_ring *ring, bool still_in_use);

static inline void *ucx1_ring_at(struct ucx1_ring *ring, size_t offset)
{
	return page_address(ring->pages[offset >> PAGE_SHIFT]) + offset_in_page(offset);
}

static inline u64 ucx1_ring_dma_at(struct ucx1_ring *ring, size_t offset)
{
	return ring->dma[offset >> PAGE_SHIFT] + offset_in_page(offset);
}

#endif
