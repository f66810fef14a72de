// SPDX-License-Identifier: GPL-2.0-only
/* The key queue. Its WQEs are carried out one by one, within UCX1_IOC(RING). */
#include <linux/mlx5/cq.h>

#include "verbs/private.h"

int ucx1_verbs_create_key_queue(struct ucx1_queue *queue)
{
	to_verbs(queue->ctx)->key_queue = (struct ucx1_verbs_key_queue) { .queue = queue };
	return 0;
}

int ucx1_verbs_connect_key_queue(struct ucx1_queue *queue, const struct rdma_ah_attr *path)
{
	struct ucx1_verbs_domain *vdomain = to_verbs(queue->ctx)->domain;
	int err;

	mutex_lock(&vdomain->bind_lock);
	err = ucx1_verbs_start_binder(vdomain, queue->ctx, path);
	/* The process keeps the number that it was first given. */
	if (!err && !queue->qpn)
		queue->qpn = vdomain->binder.qp->qp_num;
	mutex_unlock(&vdomain->bind_lock);
	return err;
}

int ucx1_verbs_reset_key_queue(struct ucx1_queue *queue)
{
	ucx1_queue_clear_dbrec(queue);
	return ucx1_verbs_create_key_queue(queue);
}

void ucx1_verbs_destroy_key_queue(struct ucx1_queue *queue)
{
	to_verbs(queue->ctx)->key_queue.queue = NULL;
}

/* Returns a syndrome. */
static u8 carry_out(struct ucx1_verbs_key_queue *kq, const union ucx1_wqe_copy *copy,
		    struct ucx1_key_wqe *wqe)
{
	if (!ucx1_wqe_parse_key(copy, kq->head, kq->queue->qpn, wqe))
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	if (wqe->action == UCX1_KEY_NOTHING)
		return 0;
	if (wqe->action == UCX1_KEY_FORBIDDEN ||
	    !ucx1_verbs_change_window(to_verbs(kq->queue->ctx)->domain, wqe))
		return MLX5_CQE_SYNDROME_MW_BIND_ERR;
	return 0;
}

/* Ends the WQE at the head, and returns its size, which is at most @left blocks. */
static u32 take_wqe(struct ucx1_verbs_key_queue *kq, u32 left)
{
	struct ucx1_key_wqe wqe = { .opcode = UCX1_WQE_UMR };
	u8 syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	union ucx1_wqe_copy copy;
	u32 block, blocks;

	ucx1_verbs_copy_block(kq->queue, kq->head, &copy, 0);
	blocks = ucx1_wqe_blocks(&copy);
	if (blocks > left)
		blocks = 0;
	for (block = 1; block < blocks; block++)
		ucx1_verbs_copy_block(kq->queue, kq->head, &copy, block);

	if (kq->failed)
		syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	else if (blocks)
		syndrome = carry_out(kq, &copy, &wqe);
	if (syndrome || wqe.signalled)
		ucx1_verbs_report_key_wqe(kq->queue, wqe.opcode, kq->head, syndrome);
	kq->failed = syndrome;
	return blocks ?: left;
}

void ucx1_verbs_ring_key_queue(struct ucx1_verbs_key_queue *kq)
{
	u16 end = ucx1_verbs_rung(kq->queue);

	lockdep_assert_held(&kq->queue->ctx->lock);
	if ((u16)(end - kq->head) > ucx1_queue_blocks(kq->queue)) {
		if (!kq->failed)
			ucx1_verbs_report_key_wqe(kq->queue, UCX1_WQE_UMR, kq->head,
						  MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
		kq->failed = true;
		return;
	}
	while (kq->head != end)
		kq->head += take_wqe(kq, (u16)(end - kq->head));
}
