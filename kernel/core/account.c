// SPDX-License-Identifier: GPL-2.0-only
#include <linux/capability.h>
#include <linux/memcontrol.h>
#include <linux/sched/signal.h>

#include "core/account.h"

void ucx1_account_init(struct ucx1_account *account)
{
	account->mm = current->mm;
	mmgrab(account->mm);
	account->memcg = get_mem_cgroup_from_mm(account->mm);
	ucx1_account_refresh(account);
}

void ucx1_account_destroy(struct ucx1_account *account)
{
	WARN_ON(atomic_long_read(&account->ring_pages));
	mem_cgroup_put(account->memcg);
	mmdrop(account->mm);
}

/* Called by the owner, whose limit a work item could not look up. */
void ucx1_account_refresh(struct ucx1_account *account)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (has_capability_noaudit(current, CAP_IPC_LOCK))
		limit = LONG_MAX;
	WRITE_ONCE(account->page_limit, limit);
}

bool ucx1_account_has_room(struct ucx1_account *account, unsigned long pages)
{
	return atomic64_read(&account->mm->pinned_vm) + pages <= READ_ONCE(account->page_limit);
}

/* Rings count as pinned memory, as they would if the process had supplied them. */
int ucx1_account_charge(struct ucx1_account *account, unsigned long pages)
{
	if (atomic64_add_return(pages, &account->mm->pinned_vm) > READ_ONCE(account->page_limit)) {
		atomic64_sub(pages, &account->mm->pinned_vm);
		return -EDQUOT;
	}
	atomic_long_add(pages, &account->ring_pages);
	return 0;
}

void ucx1_account_uncharge(struct ucx1_account *account, unsigned long pages)
{
	atomic_long_sub(pages, &account->ring_pages);
	atomic64_sub(pages, &account->mm->pinned_vm);
}
