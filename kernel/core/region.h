/* SPDX-License-Identifier: GPL-2.0-only */
/* Registered memory. The caller holds the context's lock. */
#ifndef UCX1_CORE_REGION_H
#define UCX1_CORE_REGION_H

#include "core/context.h"

struct ucx1_region {
	u64 address;
	u64 length;
	int access; /* IB_ACCESS_* */
	u32 key;
	bool is_dmabuf;
	int dmabuf_fd; /* only while the key is made */
	u64 dmabuf_offset;
	void *engine_state;

	/* For UCX1_REGION_WATCH. */
	struct ucx1_context *watcher;
	struct mmu_interval_notifier notifier;
	struct list_head stale_entry;
	u32 handle;
	bool stale;
};

int ucx1_region_create(struct ucx1_context *ctx, struct ucx1_ioc_register *cmd);
int ucx1_region_destroy(struct ucx1_context *ctx, u32 handle);
void ucx1_region_read_stale(struct ucx1_context *ctx, struct ucx1_ioc_read_stale *cmd);
void ucx1_region_destroy_all(struct ucx1_context *ctx);

#endif
