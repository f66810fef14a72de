// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cred.h>

#include "core/journal.h"

struct record {
	struct ucx1_ioc_journal_entry entry;
	struct pid *pid; /* NULL for a port's, which everybody may see */
	kuid_t uid;
};

static DEFINE_SPINLOCK(journal_lock);
static DECLARE_WAIT_QUEUE_HEAD(journal_wait);
static struct record records[UCX1_JOURNAL_ENTRIES];
static u64 written;

static struct record *record_at(u64 position)
{
	return &records[position & (UCX1_JOURNAL_ENTRIES - 1)];
}

static void append(struct record *record, struct ucx1_port *port)
{
	record->entry.time_ns = ktime_get_real_ns();
	if (port) {
		strscpy(record->entry.device, port->device->ibdev->name,
			sizeof(record->entry.device));
		record->entry.port = port->number;
	}
	spin_lock(&journal_lock);
	swap(*record, *record_at(written));
	WRITE_ONCE(written, written + 1);
	spin_unlock(&journal_lock);
	put_pid(record->pid);
	wake_up_interruptible(&journal_wait);
}

void ucx1_journal_context(struct ucx1_context *ctx, struct ucx1_ioc_journal_entry *entry)
{
	struct record record = { .entry = *entry, .pid = get_pid(ctx->pid), .uid = ctx->uid };

	/* One that has failed to open has no id, and has let go of its port. */
	record.entry.context = ctx->directory || ctx->mailbox ? ctx->id : 0;
	if (ctx->mailbox)
		strscpy(record.entry.device, UCX1_LOCAL_NAME, sizeof(record.entry.device));
	record.entry.memlock_limit = ucx1_account_limit_bytes(&ctx->account);
	memcpy(record.entry.command, ctx->comm, sizeof(record.entry.command));
	append(&record, ctx->directory ? ctx->port : NULL);
}

void ucx1_journal_memlock(struct ucx1_context *ctx)
{
	struct ucx1_ioc_journal_entry entry = { .happening = UCX1_JOURNAL_MEMLOCK };

	if (is_power_of_2(atomic_inc_return(&ctx->memlock_refusals)))
		ucx1_journal_context(ctx, &entry);
}

void ucx1_journal_port(struct ucx1_port *port, bool active)
{
	struct record record = {
		.entry.happening = active ? UCX1_JOURNAL_PORT_UP : UCX1_JOURNAL_PORT_DOWN,
	};

	append(&record, port);
}

/* Takes the entry at the position, if the caller may see it. False if there is none yet. */
static bool step(struct ucx1_ioc_read_journal *cmd)
{
	struct record record;
	u64 oldest;

	spin_lock(&journal_lock);
	oldest = written - min_t(u64, written, UCX1_JOURNAL_ENTRIES);
	if (cmd->position && cmd->position < oldest)
		cmd->out_lost += min_t(u64, oldest - cmd->position, S32_MAX);
	cmd->position = clamp(cmd->position, oldest, written);
	if (cmd->position == written) {
		spin_unlock(&journal_lock);
		return false;
	}
	record = *record_at(cmd->position++);
	get_pid(record.pid);
	spin_unlock(&journal_lock);

	if (!record.pid || ucx1_may_inspect(record.uid)) {
		cmd->out_found = 1;
		cmd->out_entry = record.entry;
		cmd->out_entry.pid = pid_vnr(record.pid);
		cmd->out_entry.uid = from_kuid_munged(current_user_ns(), record.uid);
	}
	put_pid(record.pid);
	return true;
}

int ucx1_journal_read(struct ucx1_ioc_read_journal *cmd)
{
	long left = msecs_to_jiffies(cmd->timeout_ms);

	cmd->out_lost = 0;
	cmd->out_found = 0;
	memset(&cmd->out_entry, 0, sizeof(cmd->out_entry));
	while (!cmd->out_found) {
		if (signal_pending(current))
			return -EINTR;
		cond_resched();
		if (step(cmd))
			continue;
		if (left <= 0)
			break;
		left = wait_event_interruptible_timeout(journal_wait,
							READ_ONCE(written) != cmd->position, left);
	}
	return 0;
}

void ucx1_journal_exit(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(records); i++)
		put_pid(records[i].pid);
}
