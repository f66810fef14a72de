/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Watched regions: telling a cache that one is stale, and releasing those it has left idle.
 *
 * An MMU notifier runs under mm locks and in reclaim, so it only moves regions between
 * lists, under the spinlock of their address space. Two work items do the rest:
 *
 *   settling   compares a doubted region's pages with what is mapped; needs mmap_lock
 *   releasing  destroys the keys of idle regions; needs no lock of the mm's
 *
 * A process that unmaps or forks waits for the second, so that its memory is free when
 * the call returns. The wait is bounded, as unpinning may need a page that it has locked.
 */
#ifndef UCX1_CORE_WATCH_H
#define UCX1_CORE_WATCH_H

#include <linux/mmu_notifier.h>
#include <linux/workqueue.h>
#include <uapi/ucx1_ioctl.h>

struct ucx1_account;
struct ucx1_context;
struct ucx1_region;

/* A region's part, under the space's lock. */
struct ucx1_watch {
	struct mmu_interval_notifier notifier;
	struct list_head report_entry; /* in the watcher's lists */
	struct list_head key_entry; /* in the space's lists, while the region has its key */
	unsigned long doubt_start; /* what may have changed; nothing if @doubt_end is 0 */
	unsigned long doubt_end;
	bool stale;
};

/* A context's part. */
struct ucx1_watcher {
	struct delayed_work settle_work;
	struct mutex settle_lock; /* held while settling */

	/* Under the space's lock. */
	struct list_head doubted;
	struct list_head stale; /* and not yet read */
	bool settling; /* regions that are on neither list are still in doubt */
};

int ucx1_watch_attach(struct ucx1_account *account);
void ucx1_watch_detach(struct ucx1_account *account);
void ucx1_watcher_init(struct ucx1_watcher *watcher);
void ucx1_watcher_destroy(struct ucx1_watcher *watcher);

int ucx1_watch_insert(struct ucx1_region *region);
void ucx1_watch_key_made(struct ucx1_region *region);
void ucx1_watch_remove(struct ucx1_region *region);
int ucx1_watch_read_stale(struct ucx1_context *ctx, struct ucx1_ioc_read_stale *cmd);

#endif
