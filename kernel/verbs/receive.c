// SPDX-License-Identifier: GPL-2.0-only
/*
 * Following the process's list of receive buffers. It rings no bell when it
 * returns one, so the list is looked at with each completion, and by a timer
 * while so few are posted that the next completion may never come.
 */
#include <linux/mlx5/qp.h>

#include "verbs/private.h"

#define REFILL_BATCH (4 * UCX1_VERBS_BATCH)
#define FIRST_REFILL_DELAY (100 * NSEC_PER_USEC)
#define REFILL_DELAY_DOUBLINGS 7

struct receive_entry {
	struct mlx5_wqe_srq_next_seg link;
	struct mlx5_wqe_data_seg data;
};

static_assert(sizeof(struct receive_entry) == UCX1_RECEIVE_STRIDE);

/* A bad entry is posted without a buffer, so that it fails the QP that takes it. */
static int post_next(struct ucx1_verbs_context *vctx)
{
	struct ucx1_context *ctx = vctx->ctx;
	u16 index = vctx->next_receive;
	struct receive_entry *entry = ucx1_ring_at(ctx->receive, index * sizeof(*entry));
	u16 next = be16_to_cpu(READ_ONCE(entry->link.next_wqe_index));
	struct ucx1_wqe_buffer buffer = {
		.address = be64_to_cpu(READ_ONCE(entry->data.addr)),
		.length = be32_to_cpu(READ_ONCE(entry->data.byte_count)),
		.key = be32_to_cpu(READ_ONCE(entry->data.lkey)),
	};
	struct ib_sge sge;
	struct ib_recv_wr wr = { .wr_id = UCX1_VERBS_RECEIVE | index, .sg_list = &sge };
	int err;

	if (buffer.length && buffer.length <= UCX1_WQE_MAX_LENGTH)
		wr.num_sge = ucx1_verbs_check_buffer(vctx, &buffer, true, &sge);
	err = ib_post_srq_recv(vctx->srq, &wr, NULL);
	if (!err)
		vctx->next_receive = next & (ctx->params.receive_entries - 1);
	return err;
}

/* Posts some of what the process has returned. True if there is more. */
bool ucx1_verbs_refill(struct ucx1_verbs_context *vctx)
{
	struct ucx1_context *ctx = vctx->ctx;
	__be32 *dbrec = ucx1_ring_at(ctx->dbrecs, UCX1_RECEIVE_DBREC);
	/* Pairs with the library's barrier before it writes the doorbell record. */
	u16 returned = be32_to_cpu(smp_load_acquire(dbrec)) - vctx->receives_taken;
	u32 count, room = ctx->params.receive_entries - 1 - vctx->receives_posted;

	for (count = 0; count < min3((u32)returned, room, (u32)REFILL_BATCH); count++) {
		if (post_next(vctx))
			break;
		vctx->idle_refills = 0;
	}
	vctx->receives_taken += count;
	vctx->receives_posted += count;
	vctx->most_receives_posted = max(vctx->most_receives_posted, vctx->receives_posted);
	return count == REFILL_BATCH;
}

/* From half down, because a driver may take a buffer and never complete it. */
void ucx1_verbs_watch_receives(struct ucx1_verbs_context *vctx)
{
	if (vctx->receives_posted > vctx->most_receives_posted / 2 || xa_empty(&vctx->queues) ||
	    (vctx->idle_refills && hrtimer_is_queued(&vctx->refill_timer)))
		return;

	hrtimer_start(&vctx->refill_timer, FIRST_REFILL_DELAY << vctx->idle_refills,
		      HRTIMER_MODE_REL);
	if (vctx->idle_refills < REFILL_DELAY_DOUBLINGS)
		vctx->idle_refills++;
}
