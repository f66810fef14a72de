// SPDX-License-Identifier: GPL-2.0-only
/* /dev/ucx1, which any user may open. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "core/object.h"
#include "ucx1.h"

static struct ucx1_context *context_of(struct file *file)
{
	struct ucx1_file *state = file->private_data;

	return state->ctx;
}

static int ucx1_open(struct inode *inode, struct file *file)
{
	struct ucx1_file *state = ucx1_object_alloc(UCX1_OBJECT_FILE, sizeof(*state));
	struct ucx1_context *ctx;

	if (!state)
		return -ENOMEM;
	ctx = ucx1_context_alloc();
	if (IS_ERR(ctx)) {
		ucx1_object_free(UCX1_OBJECT_FILE, state);
		return PTR_ERR(ctx);
	}
	state->ctx = ctx;
	file->private_data = state;
	file->f_mapping = ctx->mapping.inode->i_mapping;
	return nonseekable_open(inode, file);
}

static int ucx1_flush(struct file *file, fl_owner_t owner)
{
	ucx1_context_flush(context_of(file));
	return 0;
}

static int ucx1_release(struct inode *inode, struct file *file)
{
	struct ucx1_file *state = file->private_data;

	if (state->domain)
		ucx1_domain_file_release(state->domain);
	if (state->exports)
		ucx1_exports_release(state->exports);
	ucx1_context_release(state->ctx);
	ucx1_object_free(UCX1_OBJECT_FILE, state);
	return 0;
}

static int ucx1_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct ucx1_context *ctx = context_of(file);

	if (vma->vm_mm != ctx->account.mm)
		return -EPERM;
	return ucx1_mapping_mmap(&ctx->mapping, vma);
}

static __poll_t ucx1_poll(struct file *file, poll_table *wait)
{
	struct ucx1_context *ctx = context_of(file);

	poll_wait(file, &ctx->wait, wait);
	return ucx1_context_readable(ctx) ? EPOLLIN | EPOLLRDNORM : 0;
}

static const struct file_operations ucx1_fops = {
	.owner = THIS_MODULE,
	.open = ucx1_open,
	.flush = ucx1_flush,
	.release = ucx1_release,
	.unlocked_ioctl = ucx1_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = ucx1_mmap,
	.poll = ucx1_poll,
};

static struct miscdevice ucx1_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "ucx1",
	.fops = &ucx1_fops,
	.mode = 0666,
};

int ucx1_file_init(void)
{
	return misc_register(&ucx1_misc);
}

void ucx1_file_exit(void)
{
	misc_deregister(&ucx1_misc);
}
