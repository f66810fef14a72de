/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Send queues, RC and DC alike.
 *
 * A queue that fails completes every WQE in it, so the CQ must have an entry
 * for each. Channels lease entries from the worker, a stretch of ring at a time.
 */
#ifndef UCX1_TRANSPORT_CHANNEL_H
#define UCX1_TRANSPORT_CHANNEL_H

#include "transport/schedule.h"

int queue_map(struct ucx1_worker *worker, const struct ucx1_ioc_queue *queue, struct sq *sq);
void queue_unmap(struct ucx1_worker *worker, const struct sq *sq);

int channel_create(struct ucx1_worker *worker, const struct ucx1_ioc_queue *queue,
		   struct channel **result);
void channel_destroy(struct ucx1_worker *worker, struct channel *channel);
bool channel_lease(struct ucx1_worker *worker, struct channel *channel);
void channel_send(struct ucx1_worker *worker, struct channel *channel, const uint8_t *end,
		  struct wqe_control control);
int channel_ring_otherwise(struct ucx1_worker *worker, struct channel *channel, uint8_t *wqe,
			   uint32_t blocks);
void channel_ring_batch(struct ucx1_worker *worker);
void channel_signal_tail(struct ucx1_worker *worker, struct channel *channel);
void channel_mark_tail(struct ucx1_worker *worker, struct channel *channel);
uint32_t channel_work_end(const struct channel *channel, bool answers);
void channel_add_op(struct channel *channel, struct op *op);
struct op *channel_take_op(struct channel *channel, uint32_t end);
void channel_retire(struct ucx1_worker *worker, struct channel *channel, uint32_t end);
void channel_break(struct ucx1_worker *worker, struct channel *channel);
void channel_note_error(struct ucx1_worker *worker, struct channel *channel,
			const struct mlx5_cqe64 *cqe);
void channel_collect(struct ucx1_worker *worker, struct channel *channel);
void channel_rewind(struct ucx1_worker *worker, struct channel *channel);

static HOT_INLINE struct channel *channel_of(const struct ucx1_worker *worker,
					     const struct mlx5_cqe64 *cqe)
{
	uint32_t id = cqe_queue_id(cqe);

	return id < worker->options.max_queues ? worker->channels[id] : NULL;
}

/* Whether channel_retire() might have somebody to wake. */
static HOT_INLINE bool channel_has_waiters(const struct ucx1_worker *worker,
					   const struct channel *channel)
{
	if (likely(!worker->backlog_count))
		return false;
	return !waitq_empty(&channel->room) || !waitq_empty(&worker->cq_waiters) ||
	       (channel->pool &&
		(!waitq_empty(&channel->claimants) || !waitq_empty(&channel->pool->waiters)));
}

static HOT_INLINE void channel_move_tail(struct ucx1_worker *worker, struct channel *channel,
					 uint32_t end)
{
	worker->cq_free += (int32_t)(end - channel->sq.tail);
	channel->sq.tail = end;
	channel->shown->tail = end;
}

/* For a send's completion: the module cannot reach the buffer of an atomic that it emulates. */
static inline void channel_place_reply(const struct mlx5_cqe64 *cqe)
{
	struct ucx1_ioc_reply reply;

	if (likely(!(cqe->op_own & MLX5_INLINE_SCATTER_32)))
		return;
	memcpy(&reply, cqe, sizeof(reply));
	memcpy((void *)(uintptr_t)reply.address, reply.data,
	       smaller(reply.length, sizeof(reply.data)));
}

/* Returns 0, so that a fast path can end with it and needs no stack frame. */
static HOT_INLINE int channel_ring(struct ucx1_worker *worker, struct channel *channel,
				   uint8_t *wqe, uint32_t blocks)
{
	if (unlikely(worker->ring_mode != RING_BLUEFLAME))
		return channel_ring_otherwise(worker, channel, wqe, blocks);
	sq_ring_blueflame(&channel->sq, &worker->doorbell, wqe, blocks);
	return 0;
}

#endif
