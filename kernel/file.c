// SPDX-License-Identifier: GPL-2.0-only
/* /dev/ucx1, which any user may open. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "ucx1.h"

static int ucx1_open(struct inode *inode, struct file *file)
{
	struct ucx1_context *ctx = ucx1_context_alloc();

	if (IS_ERR(ctx))
		return PTR_ERR(ctx);
	file->private_data = ctx;
	file->f_mapping = ctx->mapping.inode->i_mapping;
	return nonseekable_open(inode, file);
}

static int ucx1_release(struct inode *inode, struct file *file)
{
	ucx1_context_release(file->private_data);
	return 0;
}

static int ucx1_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct ucx1_context *ctx = file->private_data;

	if (vma->vm_mm != ctx->account.mm)
		return -EPERM;
	return ucx1_mapping_mmap(&ctx->mapping, vma);
}

static __poll_t ucx1_poll(struct file *file, poll_table *wait)
{
	struct ucx1_context *ctx = file->private_data;

	poll_wait(file, &ctx->wait, wait);
	return ucx1_context_readable(ctx) ? EPOLLIN | EPOLLRDNORM : 0;
}

static const struct file_operations ucx1_fops = {
	.owner = THIS_MODULE,
	.open = ucx1_open,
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
