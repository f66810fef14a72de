// SPDX-License-Identifier: GPL-2.0-only
/*
 * Masked and 32-bit atomics. Verbs have neither, so the new value is worked out
 * here and put in place by a 64-bit compare-and-swap, until one succeeds. That
 * makes them atomic against each other and against the device's own.
 */
#include "verbs/private.h"

union word {
	u64 whole;
	u32 halves[2];
};

static u64 word_address(u64 address)
{
	return round_down(address, sizeof(u64));
}

static unsigned int half_of(const struct ucx1_verbs_atomic *atomic)
{
	return atomic->address % sizeof(u64) / sizeof(u32);
}

static u64 apply(const struct ucx1_verbs_atomic *atomic, u64 old)
{
	union word word = { .whole = old };
	u32 *half = &word.halves[half_of(atomic)];

	if (atomic->operation.width == sizeof(u64))
		return ucx1_wqe_apply_atomic(&atomic->operation, old);
	*half = ucx1_wqe_apply_atomic(&atomic->operation, *half);
	return word.whole;
}

static void build_attempt(struct ucx1_verbs_queue *vq, struct ib_atomic_wr *wr, struct ib_sge *sge)
{
	const struct ucx1_verbs_atomic *atomic = &vq->atomic;

	*sge = (struct ib_sge) {
		.addr = ucx1_ring_dma_at(vq->staging, ucx1_verbs_staging(vq, atomic->index)),
		.length = sizeof(u64),
		.lkey = vq->vctx->pd->local_dma_lkey,
	};
	ib_dma_sync_single_for_device(vq->qp->device, sge->addr, sge->length, DMA_BIDIRECTIONAL);

	*wr = (struct ib_atomic_wr) {
		.wr = {
			.wr_id = atomic->index,
			.sg_list = sge,
			.num_sge = 1,
			.opcode = IB_WR_ATOMIC_CMP_AND_SWP,
			.send_flags = IB_SEND_SIGNALED,
		},
		.remote_addr = word_address(atomic->address),
		.rkey = atomic->key,
		.compare_add = atomic->guess,
		.swap = apply(atomic, atomic->guess),
	};
}

/* Builds the first attempt for the WQE at the head. */
void ucx1_verbs_begin_atomic(struct ucx1_verbs_queue *vq, const struct ucx1_wqe *wqe,
			     struct ucx1_verbs_request *request)
{
	struct ucx1_verbs_atomic *atomic = &vq->atomic;

	if (word_address(atomic->address) != word_address(wqe->remote_address))
		atomic->guess = 0;
	atomic->operation = wqe->atomic;
	atomic->address = wqe->remote_address;
	atomic->key = wqe->remote_key;
	atomic->reply_address = wqe->buffers[0].address;
	atomic->index = vq->head;
	vq->state = UCX1_VERBS_WAITING;
	build_attempt(vq, &request->atomic, request->sge);
}

static void write_reply(const struct ucx1_verbs_atomic *atomic, union word old,
			struct ucx1_ioc_reply *reply)
{
	__be32 half = cpu_to_be32(old.halves[half_of(atomic)]);

	*reply = (struct ucx1_ioc_reply) {
		.address = atomic->reply_address,
		.length = atomic->operation.width,
	};
	memcpy(reply->data, reply->length == sizeof(half) ? (void *)&half : &old, reply->length);
}

/* An attempt has completed. Returns 0 and the reply, or -EINPROGRESS if it has made another. */
int ucx1_verbs_continue_atomic(struct ucx1_verbs_queue *vq, struct ucx1_ioc_reply *reply)
{
	struct ucx1_verbs_atomic *atomic = &vq->atomic;
	size_t offset = ucx1_verbs_staging(vq, atomic->index);
	struct ib_atomic_wr wr;
	struct ib_sge sge;
	union word old;

	ib_dma_sync_single_for_cpu(vq->qp->device, ucx1_ring_dma_at(vq->staging, offset),
				   sizeof(old), DMA_BIDIRECTIONAL);
	memcpy(&old, ucx1_ring_at(vq->staging, offset), sizeof(old));

	/* An operation that would change nothing has taken place by the reading. */
	if (old.whole == atomic->guess || apply(atomic, old.whole) == old.whole) {
		write_reply(atomic, old, reply);
		atomic->guess = apply(atomic, old.whole);
		return 0;
	}
	if (vq->state == UCX1_VERBS_STOPPED)
		return -ECANCELED;

	atomic->guess = old.whole;
	build_attempt(vq, &wr, &sge);
	return ib_post_send(vq->qp, &wr.wr, NULL) ? -EIO : -EINPROGRESS;
}
