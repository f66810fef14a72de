// SPDX-License-Identifier: GPL-2.0-only
/* Ending a send queue's WQEs, in the order in which they were taken. */
#include <linux/mlx5/cq.h>

#include "core/work.h"
#include "verbs/private.h"

static struct ucx1_verbs_slot *oldest(struct ucx1_verbs_queue *vq)
{
	return &vq->slots[vq->tail & vq->mask];
}

/* As on a ConnectX, the first error fails the QP, and all after it count as flushed. */
static void report_error(struct ucx1_verbs_queue *vq, u8 syndrome)
{
	if (vq->failed)
		syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	/* Of a QP that is being destroyed, the process is to hear the cause and not the flush. */
	if (!vq->retired)
		ucx1_verbs_report_send(vq, syndrome, NULL);
	if (!vq->failed && !vq->retired)
		queue_work(ucx1_quick_wq, &vq->error_work);
	vq->failed = true;
	vq->refusal = 0;
	vq->state = UCX1_VERBS_STOPPED;
}

static void retire_oldest(struct ucx1_verbs_queue *vq, u8 syndrome,
			  const struct ucx1_ioc_reply *reply)
{
	const struct ucx1_verbs_slot *slot = oldest(vq);

	if (syndrome || vq->failed)
		report_error(vq, syndrome);
	else if (slot->signalled)
		ucx1_verbs_report_send(vq, 0, reply);
	vq->vctx->free_blocks += slot->blocks;
	vq->tail += slot->blocks;

	vq->replies_due -= ucx1_wqe_has_reply(slot->opcode);
	if (vq->state == UCX1_VERBS_WAITING && !vq->replies_due) {
		vq->state = UCX1_VERBS_RUNNING;
		list_move_tail(&vq->resumable_entry, &vq->vctx->resumable);
	}
}

/* The device hears nothing of a NOP or of a refused WQE. They end when their turn comes. */
void ucx1_verbs_retire_unposted(struct ucx1_verbs_queue *vq)
{
	while (vq->tail != vq->head && oldest(vq)->opcode == UCX1_WQE_NOP)
		retire_oldest(vq, 0, NULL);
	if (vq->refusal && vq->tail == vq->head)
		report_error(vq, vq->refusal);
	if (READ_ONCE(vq->vctx->ctx->ending) || vq->state == UCX1_VERBS_STOPPED)
		wake_up(&vq->vctx->sends_done);
}

/* For when no completion can be counted on. Any that still come are ignored. */
void ucx1_verbs_retire_all(struct ucx1_verbs_queue *vq, u8 syndrome)
{
	while (vq->tail != vq->head)
		retire_oldest(vq, syndrome, NULL);
}

static void atomic_completed(struct ucx1_verbs_queue *vq)
{
	struct ucx1_ioc_reply reply;
	int err = ucx1_verbs_continue_atomic(vq, &reply);

	if (err != -EINPROGRESS)
		retire_oldest(vq, err ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR : 0, err ? NULL : &reply);
}

void ucx1_verbs_send_completed(struct ucx1_verbs_queue *vq, const struct ib_wc *wc)
{
	u8 syndrome = ucx1_verbs_syndrome(wc->status);
	u32 index = wc->wr_id;

	if (index - vq->tail >= vq->head - vq->tail)
		return;

	/* What failed would have said so. */
	while (vq->tail != index)
		retire_oldest(vq, 0, NULL);
	if (wc->wr_id & UCX1_VERBS_PROBE) {
		/* The WQE before a probe has succeeded, whatever has become of the probe. */
		retire_oldest(vq, 0, NULL);
		if (syndrome && !vq->failed)
			report_error(vq, syndrome);
	} else if (!syndrome && ucx1_wqe_is_masked(oldest(vq)->opcode)) {
		atomic_completed(vq);
	} else {
		retire_oldest(vq, syndrome, NULL);
	}
	ucx1_verbs_retire_unposted(vq);
}
