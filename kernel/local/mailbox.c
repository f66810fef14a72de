// SPDX-License-Identifier: GPL-2.0-only
#include <linux/file.h>
#include <linux/random.h>

#include "core/object.h"
#include "local/mailbox.h"

/* What a mailbox has for each open one that it knows. The other has the mirror image. */
struct tie {
	struct ucx1_letter farewell; /* made in advance, for when the other ends */
	struct rb_node node;
	struct ucx1_mailbox *owner;
	struct tie *mirror;
	bool has_posted; /* the owner, to the other */
};

/* All that a POST may need, made before the lock is taken. What it uses becomes NULL. */
struct parcel {
	struct ucx1_letter *letter;
	struct tie *ties[2];
};

u64 ucx1_host_id __read_mostly;

/* By id, until they are shut. */
static DEFINE_XARRAY(mailboxes);
/* The ties and letters of all mailboxes. Only introductions and ends take it. */
static DEFINE_SPINLOCK(post_lock);

void ucx1_mailbox_init(void)
{
	ucx1_host_id = get_random_u64();
}

/* The caller is in an RCU read-side section. */
struct ucx1_mailbox *ucx1_mailbox_find(const struct ucx1_ioc_name *name)
{
	struct ucx1_mailbox *mailbox;

	if (name->reserved)
		return ERR_PTR(-EINVAL);
	mailbox = xa_load(&mailboxes, name->id);
	return mailbox && mailbox->name.cookie == name->cookie ? mailbox : ERR_PTR(-ENOENT);
}

static struct ucx1_mailbox *hold_next(unsigned long *id, unsigned long last)
{
	struct ucx1_mailbox *mailbox;

	xa_lock(&mailboxes);
	mailbox = xa_find(&mailboxes, id, last, XA_PRESENT);
	if (mailbox)
		refcount_inc(&mailbox->holders);
	xa_unlock(&mailboxes);
	return mailbox;
}

/* The mailbox with this id or, unless @exact, the next one, if the caller may inspect it. */
struct ucx1_mailbox *ucx1_mailbox_hold_visible(u32 first, bool exact)
{
	struct ucx1_mailbox *mailbox;
	unsigned long id;

	for (id = first; (mailbox = hold_next(&id, exact ? first : U32_MAX)); id++) {
		if (ucx1_may_inspect(mailbox->ctx->uid))
			return mailbox;
		ucx1_mailbox_release(mailbox);
		if (exact)
			break;
		cond_resched();
	}
	return NULL;
}

void ucx1_mailbox_release(struct ucx1_mailbox *mailbox)
{
	if (refcount_dec_and_test(&mailbox->holders))
		complete(&mailbox->unheld);
}

int ucx1_mailbox_knock(const struct ucx1_ioc_name *name)
{
	struct ucx1_mailbox *mailbox;
	int err;

	rcu_read_lock();
	mailbox = ucx1_mailbox_find(name);
	err = PTR_ERR_OR_ZERO(mailbox);
	if (!err && !refcount_inc_not_zero(&mailbox->holders))
		err = -ENOENT;
	if (!err) {
		ucx1_context_tell(mailbox->ctx, UCX1_CHANGE_OTHER);
		ucx1_mailbox_release(mailbox);
	}
	rcu_read_unlock();
	return err;
}

static void free_letter(struct ucx1_letter *letter)
{
	unsigned int i;

	if (letter->failure) {
		ucx1_object_free(UCX1_OBJECT_TIE, container_of(letter, struct tie, farewell));
		return;
	}
	for (i = 0; i < UCX1_LETTER_FILES && letter->files[i]; i++)
		fput(letter->files[i]);
	if (letter->payer) {
		ucx1_user_give_back(letter->payer, UCX1_QUOTA_KEYS, 1);
		ucx1_user_put(letter->payer);
	}
	ucx1_object_free(UCX1_OBJECT_LETTER, letter);
}

static void deliver(struct ucx1_mailbox *mailbox, struct ucx1_letter *letter)
{
	lockdep_assert_held(&post_lock);
	list_add_tail(&letter->entry, &mailbox->letters);
	WRITE_ONCE(mailbox->letter_count, mailbox->letter_count + 1);
	if (!mailbox->failure)
		ucx1_context_tell(mailbox->ctx, UCX1_CHANGE_OTHER);
}

static int compare_id(const void *key, const struct rb_node *node)
{
	u32 id = *(const u32 *)key, other = rb_entry(node, struct tie, node)->farewell.from.id;

	return (id > other) - (id < other);
}

static bool precedes(struct rb_node *node, const struct rb_node *other)
{
	return compare_id(&rb_entry(node, struct tie, node)->farewell.from.id, other) < 0;
}

static void add_tie(struct ucx1_mailbox *owner, struct tie *tie, struct ucx1_mailbox *other,
		    struct tie *mirror)
{
	tie->farewell.from = other->name;
	tie->owner = owner;
	tie->mirror = mirror;
	rb_add(&tie->node, &owner->ties, precedes);
}

/* From here on the tie is only a letter. */
static void cut_tie(struct tie *tie, enum ucx1_ioc_failure failure)
{
	rb_erase(&tie->node, &tie->owner->ties);
	tie->farewell.failure = failure;
	deliver(tie->owner, &tie->farewell);
}

/* Returns the tie of @from to @to, which it makes from the parcel's if there is none. */
static struct tie *tie_together(struct ucx1_mailbox *from, struct ucx1_mailbox *to,
				struct parcel *parcel)
{
	struct rb_node *node = rb_find(&to->name.id, &from->ties, compare_id);
	struct tie *tie = parcel->ties[0], *mirror = parcel->ties[1];

	if (node)
		return rb_entry(node, struct tie, node);
	add_tie(from, tie, to, mirror);
	add_tie(to, mirror, from, tie);
	memset(parcel->ties, 0, sizeof(parcel->ties));
	return tie;
}

static int send_parcel(struct ucx1_mailbox *from, struct ucx1_mailbox *to, struct parcel *parcel)
{
	bool *has_posted;

	lockdep_assert_held(&post_lock);
	if (from->failure)
		return -ENODEV;
	if (to->failure)
		return -ENOENT;
	/* The sender's count matters too, as each tie will bring it a letter. */
	if (max(from->letter_count, to->letter_count) >= UCX1_MAX_LETTERS)
		return -ENOSPC;

	if (from == to)
		has_posted = &from->has_posted_to_itself;
	else
		has_posted = &tie_together(from, to, parcel)->has_posted;
	if (*has_posted)
		return -EEXIST;
	*has_posted = true;
	deliver(to, parcel->letter);
	parcel->letter = NULL;
	return 0;
}

/* On failure the caller frees what the parcel has got. */
static int pack_parcel(struct ucx1_mailbox *from, const s32 *fds, struct parcel *parcel)
{
	struct ucx1_account *account = &from->ctx->account;
	struct ucx1_letter *letter;
	unsigned int i;
	int err;

	letter = ucx1_object_alloc(UCX1_OBJECT_LETTER, sizeof(*letter));
	parcel->letter = letter;
	parcel->ties[0] = ucx1_object_alloc(UCX1_OBJECT_TIE, sizeof(struct tie));
	parcel->ties[1] = ucx1_object_alloc(UCX1_OBJECT_TIE, sizeof(struct tie));
	if (!letter || !parcel->ties[0] || !parcel->ties[1])
		return -ENOMEM;

	letter->from = from->name;
	for (i = 0; i < UCX1_LETTER_FILES; i++) {
		letter->files[i] = ucx1_shmem_get(fds[i]);
		if (!letter->files[i])
			return -EBADF;
	}
	err = ucx1_account_take(account, UCX1_QUOTA_KEYS, 1);
	if (!err)
		letter->payer = ucx1_user_hold(account->user);
	return err;
}

int ucx1_mailbox_post(struct ucx1_mailbox *mailbox, const struct ucx1_ioc_post *cmd)
{
	struct parcel parcel = {};
	struct ucx1_mailbox *to;
	int err;

	if (cmd->reserved)
		return -EINVAL;
	err = pack_parcel(mailbox, cmd->fds, &parcel);
	if (err)
		goto out;

	rcu_read_lock();
	spin_lock(&post_lock);
	to = ucx1_mailbox_find(&cmd->to);
	err = IS_ERR(to) ? PTR_ERR(to) : send_parcel(mailbox, to, &parcel);
	spin_unlock(&post_lock);
	rcu_read_unlock();
out:
	if (parcel.letter)
		free_letter(parcel.letter);
	ucx1_object_free(UCX1_OBJECT_TIE, parcel.ties[0]);
	ucx1_object_free(UCX1_OBJECT_TIE, parcel.ties[1]);
	return err;
}

/* The oldest letter, or NULL. It stays for as long as the caller holds the context's lock. */
struct ucx1_letter *ucx1_mailbox_peek(struct ucx1_mailbox *mailbox)
{
	struct ucx1_letter *letter;

	lockdep_assert_held(&mailbox->ctx->lock);
	spin_lock(&post_lock);
	letter = list_first_entry_or_null(&mailbox->letters, struct ucx1_letter, entry);
	spin_unlock(&post_lock);
	return letter;
}

void ucx1_mailbox_discard(struct ucx1_mailbox *mailbox, struct ucx1_letter *letter)
{
	lockdep_assert_held(&mailbox->ctx->lock);
	spin_lock(&post_lock);
	list_del(&letter->entry);
	WRITE_ONCE(mailbox->letter_count, mailbox->letter_count - 1);
	spin_unlock(&post_lock);
	free_letter(letter);
}

/* How a peer has ended, if the process has yet to collect that letter. */
enum ucx1_ioc_failure ucx1_mailbox_unread_failure(struct ucx1_mailbox *mailbox, u32 peer_id)
{
	enum ucx1_ioc_failure failure = UCX1_FAILURE_NONE;
	struct ucx1_letter *letter;

	spin_lock(&post_lock);
	list_for_each_entry_reverse(letter, &mailbox->letters, entry) {
		if (letter->from.id == peer_id) {
			failure = letter->failure;
			break;
		}
	}
	spin_unlock(&post_lock);
	return failure;
}

/* The context has its id and its pages. Nobody can find the mailbox until it is published. */
int ucx1_mailbox_create(struct ucx1_context *ctx, struct ucx1_exports *exports)
{
	struct ucx1_mailbox *mailbox = ucx1_object_alloc(UCX1_OBJECT_MAILBOX, sizeof(*mailbox));
	int err;

	if (!mailbox)
		return -ENOMEM;
	err = xa_reserve(&mailboxes, ctx->id, GFP_KERNEL);
	if (err) {
		ucx1_object_free(UCX1_OBJECT_MAILBOX, mailbox);
		return err;
	}

	mailbox->name.id = ctx->id;
	mailbox->name.cookie = get_random_u64();
	mailbox->exports = ucx1_exports_get(exports);
	mailbox->ctx = ctx;
	refcount_set(&mailbox->holders, 1);
	init_completion(&mailbox->unheld);
	mailbox->ties = RB_ROOT;
	INIT_LIST_HEAD(&mailbox->letters);
	ctx->mailbox = mailbox;
	return 0;
}

/* Cannot fail, as the entry has been reserved. */
void ucx1_mailbox_publish(struct ucx1_mailbox *mailbox)
{
	xa_store(&mailboxes, mailbox->name.id, mailbox, GFP_KERNEL);
}

/* May be repeated, also concurrently; the first reason counts. On return all peers know. */
void ucx1_mailbox_shut(struct ucx1_mailbox *mailbox, enum ucx1_ioc_failure reason)
{
	spin_lock(&post_lock);
	if (!mailbox->failure) {
		mailbox->failure = reason;
		xa_erase(&mailboxes, mailbox->name.id);
	}
	while (!RB_EMPTY_ROOT(&mailbox->ties)) {
		struct tie *tie = rb_entry(mailbox->ties.rb_node, struct tie, node);

		cut_tie(tie->mirror, mailbox->failure);
		/* Nobody reads this one, but it is then freed with the other letters. */
		cut_tie(tie, mailbox->failure);
		cond_resched_lock(&post_lock);
	}
	spin_unlock(&post_lock);
}

void ucx1_mailbox_close(struct ucx1_mailbox *mailbox, enum ucx1_ioc_failure reason)
{
	struct ucx1_letter *letter;

	ucx1_mailbox_shut(mailbox, reason);
	ucx1_mailbox_release(mailbox);
	wait_for_completion(&mailbox->unheld);

	while ((letter = ucx1_mailbox_peek(mailbox))) {
		ucx1_mailbox_discard(mailbox, letter);
		cond_resched();
	}
	ucx1_exports_put(mailbox->exports);
}

void ucx1_mailbox_free(struct ucx1_mailbox *mailbox)
{
	ucx1_object_free_rcu(UCX1_OBJECT_MAILBOX, mailbox);
}
