/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a context without a port has instead: its letters, and its ties to the mailboxes
 * that it has posted to or heard from.
 *
 * A mailbox ends in three steps:
 *
 *   shut    Its name stops working, and its peers get their letters. This allocates
 *           nothing and waits for nothing, so that an exiting process can do it.
 *   close   Under the context's lock: wait for those who hold it, and drop its letters.
 *   free    With the context's file, after a grace period.
 */
#ifndef UCX1_LOCAL_MAILBOX_H
#define UCX1_LOCAL_MAILBOX_H

#include <linux/completion.h>
#include <linux/rbtree.h>

#include "core/context.h"
#include "local/exports.h"

/* Brings either files or the news of an end. */
struct ucx1_letter {
	struct list_head entry;
	struct ucx1_ioc_name from;
	enum ucx1_ioc_failure failure;
	struct file *files[UCX1_LETTER_FILES];
	struct ucx1_user *payer; /* counts the files as one key */
};

struct ucx1_mailbox {
	/* Constant. Whoever has found the mailbox under RCU may look into @exports. */
	struct ucx1_ioc_name name;
	struct ucx1_exports *exports;
	struct ucx1_context *ctx;

	refcount_t holders; /* keep @ctx with its status and statistics pages */
	struct completion unheld;

	/* Under post_lock. */
	enum ucx1_ioc_failure failure; /* with which it has been shut */
	struct rb_root ties;
	struct list_head letters; /* taken off only under the context's lock too */
	unsigned int letter_count;
	bool has_posted_to_itself;

	struct rcu_head rcu;
};

extern u64 ucx1_host_id;

void ucx1_mailbox_init(void);
int ucx1_mailbox_create(struct ucx1_context *ctx, struct ucx1_exports *exports);
void ucx1_mailbox_publish(struct ucx1_mailbox *mailbox);
void ucx1_mailbox_shut(struct ucx1_mailbox *mailbox, enum ucx1_ioc_failure reason);
void ucx1_mailbox_close(struct ucx1_mailbox *mailbox, enum ucx1_ioc_failure reason);
void ucx1_mailbox_free(struct ucx1_mailbox *mailbox);

struct ucx1_mailbox *ucx1_mailbox_find(const struct ucx1_ioc_name *name);
struct ucx1_mailbox *ucx1_mailbox_hold_visible(u32 first, bool exact);
void ucx1_mailbox_release(struct ucx1_mailbox *mailbox);

int ucx1_mailbox_post(struct ucx1_mailbox *mailbox, const struct ucx1_ioc_post *cmd);
int ucx1_mailbox_knock(const struct ucx1_ioc_name *name);
struct ucx1_letter *ucx1_mailbox_peek(struct ucx1_mailbox *mailbox);
void ucx1_mailbox_discard(struct ucx1_mailbox *mailbox, struct ucx1_letter *letter);
enum ucx1_ioc_failure ucx1_mailbox_unread_failure(struct ucx1_mailbox *mailbox, u32 peer_id);

#endif
