/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Registered memory, and the table of handles that each file has for it.
 *
 * Pinning takes as long as the process's page faults do, so no lock is held while a
 * region is made or destroyed. The thread that does it marks the region busy instead.
 * Closing a table does not wait for busy regions: their threads find the table closed
 * when they are done, and destroy the regions themselves.
 */
#ifndef UCX1_CORE_REGION_H
#define UCX1_CORE_REGION_H

#include <linux/mmu_notifier.h>
#include <linux/xarray.h>

#include "core/domain.h"

#define UCX1_REGION_HANDLES BIT(20) /* all are below this */

struct ucx1_region {
	u64 address;
	u64 length;
	int access; /* IB_ACCESS_* */
	u32 key;
	bool is_dmabuf;
	int dmabuf_fd; /* only while the key is made */
	u64 dmabuf_offset;
	void *engine_state;
	u32 handle;
	bool busy; /* under the table's xa_lock */

	/* For UCX1_REGION_WATCH. */
	struct ucx1_context *watcher;
	struct mmu_interval_notifier notifier;
	struct list_head stale_entry;
	bool stale;
};

struct ucx1_region_table {
	struct xarray handles;
	struct ucx1_domain *domain; /* NULL unless the table is open; under the xa_lock */
	struct ucx1_account *account;
	struct ucx1_context *ctx; /* NULL on a domain's file */
};

void ucx1_region_table_init(struct ucx1_region_table *table, struct ucx1_account *account,
			    struct ucx1_context *ctx);
void ucx1_region_table_open(struct ucx1_region_table *table, struct ucx1_domain *domain);
void ucx1_region_table_close(struct ucx1_region_table *table);
void ucx1_region_table_destroy(struct ucx1_region_table *table);
struct ucx1_domain *ucx1_region_table_get_domain(struct ucx1_region_table *table);

/* The caller of these two holds no lock. */
int ucx1_region_create(struct ucx1_region_table *table, struct ucx1_ioc_register *cmd);
int ucx1_region_destroy(struct ucx1_region_table *table, u32 handle);
void ucx1_region_read_stale(struct ucx1_context *ctx, struct ucx1_ioc_read_stale *cmd);

#endif
