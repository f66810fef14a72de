// SPDX-License-Identifier: GPL-2.0-only
/* Taking WQEs from a send ring and posting them. */
#include <linux/mlx5/cq.h>

#include "verbs/private.h"

/* Returns the size in blocks of the WQE at the head, or 0 if it has none that fits. */
static u32 copy_wqe(struct ucx1_verbs_queue *vq, union ucx1_wqe_copy *copy)
{
	u32 block, blocks;

	ucx1_verbs_copy_block(vq->queue, vq->head, copy, 0);
	blocks = ucx1_wqe_blocks(copy);
	if (blocks > vq->end - vq->head || blocks > vq->vctx->free_blocks)
		return 0;
	for (block = 1; block < blocks; block++)
		ucx1_verbs_copy_block(vq->queue, vq->head, copy, block);
	return blocks;
}

/* With IB_SEND_INLINE a driver takes the address for a kernel pointer, and ignores the key. */
static void add_inline_data(struct ucx1_verbs_queue *vq, const struct ucx1_wqe *wqe,
			    struct ib_send_wr *wr)
{
	struct ib_sge *sge = &wr->sg_list[wr->num_sge++];
	size_t offset;

	sge->length = wqe->inline_length;
	sge->lkey = vq->vctx->pd->local_dma_lkey;
	if (!wqe->buffer_count && wqe->inline_length <= vq->max_inline) {
		sge->addr = (uintptr_t)wqe->inline_data;
		wr->send_flags |= IB_SEND_INLINE;
		return;
	}

	offset = ucx1_verbs_staging(vq, vq->head);
	sge->addr = ucx1_ring_dma_at(vq->staging, offset);
	memcpy(ucx1_ring_at(vq->staging, offset), wqe->inline_data, wqe->inline_length);
	ib_dma_sync_single_for_device(vq->qp->device, sge->addr, sge->length, DMA_BIDIRECTIONAL);
}

static void set_operation(const struct ucx1_wqe *wqe, struct ucx1_verbs_request *request)
{
	const struct ucx1_wqe_atomic *atomic = &wqe->atomic;
	struct ib_send_wr *wr = &request->wr;

	switch (wqe->opcode) {
	case UCX1_WQE_SEND:
		wr->opcode = IB_WR_SEND;
		break;
	case UCX1_WQE_SEND_IMM:
		wr->opcode = IB_WR_SEND_WITH_IMM;
		wr->ex.imm_data = wqe->immediate;
		break;
	case UCX1_WQE_WRITE:
	case UCX1_WQE_READ:
		wr->opcode = wqe->opcode == UCX1_WQE_READ ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE;
		request->rdma.remote_addr = wqe->remote_address;
		request->rdma.rkey = wqe->remote_key;
		break;
	default:
		wr->opcode = atomic->adds ? IB_WR_ATOMIC_FETCH_AND_ADD : IB_WR_ATOMIC_CMP_AND_SWP;
		request->atomic.remote_addr = wqe->remote_address;
		request->atomic.rkey = wqe->remote_key;
		request->atomic.compare_add = atomic->adds ? atomic->value : atomic->compare;
		request->atomic.swap = atomic->adds ? 0 : atomic->value;
	}
}

/* Returns a syndrome if the WQE is refused. */
static u8 build_request(struct ucx1_verbs_queue *vq, const struct ucx1_wqe *wqe,
			struct ucx1_verbs_request *request)
{
	struct ib_send_wr *wr = &request->wr;
	u32 i;

	if (wqe->atomic.width && !(vq->vctx->ctx->port->device->caps & UCX1_CAP_ATOMIC))
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;

	*wr = (struct ib_send_wr) { .wr_id = vq->head, .sg_list = request->sge };
	if (wqe->inline_length)
		add_inline_data(vq, wqe, wr);
	for (i = 0; i < wqe->buffer_count; i++) {
		if (!ucx1_verbs_check_buffer(vq->vctx, &wqe->buffers[i],
					     ucx1_wqe_has_reply(wqe->opcode),
					     &request->sge[wr->num_sge++]))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}

	if (ucx1_wqe_is_masked(wqe->opcode))
		ucx1_verbs_begin_atomic(vq, wqe, request);
	else
		set_operation(wqe, request);
	/* A fence may come to wait for the reply. */
	if (wqe->signalled || ucx1_wqe_has_reply(wqe->opcode))
		wr->send_flags |= IB_SEND_SIGNALED;
	return 0;
}

/* Takes the WQE at the head. True if @request is to be posted for it. */
static bool take_wqe(struct ucx1_verbs_queue *vq, struct ucx1_verbs_request *request)
{
	static const u8 syndromes[] = {
		[UCX1_WQE_MALFORMED] = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
		[UCX1_WQE_BAD_LENGTH] = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
	};
	struct ucx1_verbs_slot *slot = &vq->slots[vq->head & vq->mask];
	u32 blocks = copy_wqe(vq, &request->copy);
	u8 syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	struct ucx1_wqe wqe;

	if (blocks)
		syndrome =
			syndromes[ucx1_wqe_parse(&request->copy, vq->head, vq->queue->qpn, &wqe)];
	/* Not IB_SEND_FENCE: Soft-RoCE hangs on that if it has to send the request again. */
	if (!syndrome && wqe.fenced && vq->replies_due) {
		vq->state = UCX1_VERBS_WAITING;
		return false;
	}
	if (!syndrome && wqe.opcode != UCX1_WQE_NOP)
		syndrome = build_request(vq, &wqe, request);
	if (syndrome) {
		vq->state = UCX1_VERBS_STOPPED;
		vq->refusal = syndrome;
		return false;
	}

	*slot = (struct ucx1_verbs_slot) { blocks, wqe.opcode, wqe.signalled };
	vq->head += blocks;
	vq->replies_due += ucx1_wqe_has_reply(wqe.opcode);
	vq->vctx->free_blocks -= blocks;
	return wqe.opcode != UCX1_WQE_NOP;
}

static bool has_wqes(const struct ucx1_verbs_queue *vq)
{
	return vq->state == UCX1_VERBS_RUNNING && vq->head != vq->end;
}

/* Gets a completion for all that has been posted, from a write of nothing, which needs no key. */
void ucx1_verbs_ask_for_completion(struct ucx1_verbs_queue *vq)
{
	struct ib_rdma_wr probe = {
		.wr = { .wr_id = vq->last_posted | UCX1_VERBS_PROBE,
			.opcode = IB_WR_RDMA_WRITE,
			.send_flags = IB_SEND_SIGNALED },
	};

	if (vq->silent && vq->tail != vq->head && ib_post_send(vq->qp, &probe.wr, NULL))
		ucx1_verbs_retire_all(vq, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
	vq->silent = false;
}

/* Posts up to the next NOP at most, and returns whether there is more. */
static bool post_chain(struct ucx1_verbs_queue *vq)
{
	struct ucx1_verbs_request *requests = vq->vctx->requests;
	struct ib_send_wr *last = NULL;
	unsigned int count;
	bool posts = true;

	for (count = 0; posts && count < UCX1_VERBS_BATCH && has_wqes(vq); count++) {
		posts = take_wqe(vq, &requests[count]);
		if (posts && last)
			last->next = &requests[count].wr;
		if (posts)
			last = &requests[count].wr;
	}

	/* A NOP or a refusal is reported after what went before, so that has to complete. */
	if (last) {
		last->send_flags |= posts ? 0 : IB_SEND_SIGNALED;
		vq->silent = !(last->send_flags & IB_SEND_SIGNALED);
		vq->last_posted = last->wr_id;
		if (ib_post_send(vq->qp, &requests[0].wr, NULL))
			ucx1_verbs_retire_all(vq, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
	} else if (vq->refusal || (!posts && vq->state == UCX1_VERBS_RUNNING)) {
		ucx1_verbs_ask_for_completion(vq);
	}
	ucx1_verbs_retire_unposted(vq);
	return has_wqes(vq);
}

static void read_dbrec(struct ucx1_verbs_queue *vq)
{
	u16 ahead = ucx1_verbs_rung(vq->queue) - vq->head;

	if (vq->state != UCX1_VERBS_RUNNING && vq->state != UCX1_VERBS_WAITING)
		return;
	if (vq->head + ahead - vq->tail <= vq->mask + 1) {
		vq->end = vq->head + ahead;
		return;
	}
	vq->state = UCX1_VERBS_STOPPED;
	vq->refusal = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
}

/* The queue is looked up for each chain, because it may go whenever the lock is dropped. */
int ucx1_verbs_ring(struct ucx1_context *ctx, u32 queue_id)
{
	struct ucx1_verbs_context *vctx = to_verbs(ctx);
	struct ucx1_verbs_queue *vq;
	bool first, more = true;

	if (vctx->key_queue.queue && vctx->key_queue.queue->id == queue_id) {
		ucx1_verbs_ring_key_queue(&vctx->key_queue);
		return 0;
	}

	for (first = true; more; first = false) {
		if (!first)
			cond_resched();
		spin_lock_bh(&vctx->lock);
		vq = xa_load(&vctx->queues, queue_id);
		if (vq && first)
			read_dbrec(vq);
		more = vq && post_chain(vq);
		spin_unlock_bh(&vctx->lock);
	}
	return vq ? 0 : -ENOENT;
}

/* Goes on with one queue that has had its replies. True if there is more. */
bool ucx1_verbs_resume(struct ucx1_verbs_context *vctx)
{
	struct ucx1_verbs_queue *vq;

	vq = list_first_entry_or_null(&vctx->resumable, typeof(*vq), resumable_entry);
	if (!vq)
		return false;
	if (post_chain(vq))
		list_move_tail(&vq->resumable_entry, &vctx->resumable);
	else
		list_del_init(&vq->resumable_entry);
	return !list_empty(&vctx->resumable);
}
