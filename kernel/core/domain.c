// SPDX-License-Identifier: GPL-2.0-only
#include <linux/wait_bit.h>

#include "core/domain.h"
#include "core/engine.h"
#include "core/journal.h"
#include "core/object.h"

/* The caller holds a port of @device, unless that is NULL. */
struct ucx1_domain *ucx1_domain_create(struct ucx1_device *device, struct ucx1_account *account)
{
	struct ucx1_domain *domain;
	int err;

	err = ucx1_account_take(account, UCX1_QUOTA_DOMAINS, 1);
	if (err)
		return ERR_PTR(err);
	domain = ucx1_object_alloc(UCX1_OBJECT_DOMAIN, sizeof(*domain));
	if (!domain) {
		err = -ENOMEM;
		goto err_quota;
	}
	domain->device = device;
	err = device ? device->engine->create_domain(domain) : 0;
	if (err)
		goto err_free;

	kref_init(&domain->ref);
	mutex_init(&domain->file_lock);
	mutex_init(&domain->lock);
	INIT_LIST_HEAD(&domain->contexts);
	domain->user = ucx1_user_hold(account->user);
	if (device)
		atomic_inc(&device->domain_count);
	return domain;

err_free:
	ucx1_object_free(UCX1_OBJECT_DOMAIN, domain);
err_quota:
	ucx1_account_give_back(account, UCX1_QUOTA_DOMAINS, 1);
	return ERR_PTR(err);
}

static void destroy_domain(struct kref *ref)
{
	struct ucx1_domain *domain = container_of(ref, struct ucx1_domain, ref);
	struct ucx1_device *device = domain->device;

	if (device)
		device->engine->destroy_domain(domain);
	ucx1_user_give_back(domain->user, UCX1_QUOTA_DOMAINS, 1);
	ucx1_user_put(domain->user);
	mutex_destroy(&domain->lock);
	mutex_destroy(&domain->file_lock);
	ucx1_object_free(UCX1_OBJECT_DOMAIN, domain);
	/* The device may be freed at once, but the wake-up uses only the address. */
	if (device && atomic_dec_and_test(&device->domain_count))
		wake_up_var(&device->domain_count);
}

/* May wait for the firmware. */
void ucx1_domain_put(struct ucx1_domain *domain)
{
	might_sleep();
	kref_put(&domain->ref, destroy_domain);
}

void ucx1_domain_wait_for_all(struct ucx1_device *device)
{
	wait_var_event(&device->domain_count, !atomic_read_acquire(&device->domain_count));
}

void ucx1_domain_add_context(struct ucx1_domain *domain, struct ucx1_context *ctx)
{
	mutex_lock(&domain->file_lock);
	mutex_lock(&domain->lock);
	list_add_tail(&ctx->domain_entry, &domain->contexts);
	ucx1_context_count_regions(ctx, domain->shared_regions, domain->shared_pages);
	mutex_unlock(&domain->lock);
	mutex_unlock(&domain->file_lock);
}

void ucx1_domain_remove_context(struct ucx1_domain *domain, struct ucx1_context *ctx)
{
	mutex_lock(&domain->lock);
	list_del(&ctx->domain_entry);
	ucx1_context_count_regions(ctx, -domain->shared_regions, -domain->shared_pages);
	mutex_unlock(&domain->lock);
}

bool ucx1_domain_has_contexts(struct ucx1_domain *domain)
{
	bool any;

	mutex_lock(&domain->lock);
	any = !list_empty(&domain->contexts);
	mutex_unlock(&domain->lock);
	return any;
}

/* Returns a context with a reference to its struct device, or NULL if there is none. */
struct ucx1_context *ucx1_domain_get_any_context(struct ucx1_domain *domain)
{
	struct ucx1_context *ctx;

	mutex_lock(&domain->lock);
	ctx = list_first_entry_or_null(&domain->contexts, typeof(*ctx), domain_entry);
	if (ctx)
		get_device(&ctx->dev);
	mutex_unlock(&domain->lock);
	return ctx;
}

/* Updates each context, so that whoever inspects one needs no reference to its domain. */
void ucx1_domain_count_shared(struct ucx1_domain *domain, int regions, long pages)
{
	struct ucx1_context *ctx;

	mutex_lock(&domain->lock);
	domain->shared_regions += regions;
	domain->shared_pages += pages;
	list_for_each_entry(ctx, &domain->contexts, domain_entry)
		ucx1_context_count_regions(ctx, regions, pages);
	mutex_unlock(&domain->lock);
}

/*
 * Records that RLIMIT_MEMLOCK has refused the calling thread a region: for the context
 * @only, or if that is NULL for all. A context on the list still has its port, which
 * the journal names.
 */
void ucx1_domain_note_memlock(struct ucx1_domain *domain, struct ucx1_context *only)
{
	struct ucx1_context *ctx;

	mutex_lock(&domain->lock);
	list_for_each_entry(ctx, &domain->contexts, domain_entry) {
		if (only && ctx != only)
			continue;
		ucx1_account_refresh(&ctx->account);
		ucx1_journal_memlock(ctx);
	}
	mutex_unlock(&domain->lock);
}
