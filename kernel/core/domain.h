/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A memory domain: the PD that keys and queues are made in, on one device.
 *
 * A reference keeps the PD, and with it the device, whose removal waits for the last
 * domain. References are held by each open context, by each open region table, and by
 * each command that is making or destroying a key.
 *
 * A table of exports has a domain without a device, whose contexts are its mailboxes.
 */
#ifndef UCX1_CORE_DOMAIN_H
#define UCX1_CORE_DOMAIN_H

#include <linux/kref.h>
#include <linux/mutex.h>

#include "core/account.h"
#include "core/port.h"

struct ucx1_context;
struct ucx1_region_table;

struct ucx1_domain {
	struct kref ref;
	struct ucx1_device *device; /* or NULL */
	struct ucx1_user *user; /* whose quota it counts against */
	void *engine_state;

	struct mutex file_lock; /* @file_regions; also held to add to @contexts */
	struct ucx1_region_table *file_regions; /* NULL unless the domain has an open file */

	struct mutex lock; /* the rest */
	struct list_head contexts;
	/* Registered on the domain's own file. Each of @contexts counts these as its own. */
	int shared_regions;
	long shared_pages;
};

struct ucx1_domain *ucx1_domain_create(struct ucx1_device *device, struct ucx1_account *account);
void ucx1_domain_put(struct ucx1_domain *domain);
void ucx1_domain_wait_for_all(struct ucx1_device *device);

void ucx1_domain_add_context(struct ucx1_domain *domain, struct ucx1_context *ctx);
void ucx1_domain_remove_context(struct ucx1_domain *domain, struct ucx1_context *ctx);
bool ucx1_domain_has_contexts(struct ucx1_domain *domain);
struct ucx1_context *ucx1_domain_get_any_context(struct ucx1_domain *domain);
void ucx1_domain_count_shared(struct ucx1_domain *domain, int regions, long pages);
void ucx1_domain_note_memlock(struct ucx1_domain *domain, struct ucx1_context *only);

static inline struct ucx1_domain *ucx1_domain_get(struct ucx1_domain *domain)
{
	kref_get(&domain->ref);
	return domain;
}

#endif
