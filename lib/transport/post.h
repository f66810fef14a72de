/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting a WQE. An operation builds only its body; the control segment and a
 * DC address vector are added here, so RC and DC share every builder.
 */
#ifndef UCX1_TRANSPORT_POST_H
#define UCX1_TRANSPORT_POST_H

#include "queue/word.h"
#include "transport/channel.h"
#include "transport/dci.h"
#include "transport/op.h"

struct post {
	uint8_t *body;
	struct parked *parked; /* where the body is, while the endpoint connects */
	struct op *op; /* NULL if nothing needs doing at the end */
	bool held; /* begun on post_held_channel() */
};

int post_probe(struct ucx1_ep *ep);
int post_begin(struct ucx1_ep *ep, struct post *post);
int post_begin_remote(struct ucx1_ep *ep, struct post *post);
int post_add_op(struct ucx1_ep *ep, struct post *post, enum op_kind kind,
		struct ucx1_completion *completion);
int post_add_buffer(struct ucx1_ep *ep, struct post *post, struct bounce_pool *pool,
		    enum op_kind kind, struct ucx1_completion *completion);
int post_abandon(struct ucx1_ep *ep, struct post *post, int err);
void post_end(struct ucx1_ep *ep, struct post *post, const uint8_t *end,
	      struct wqe_control control);
int post_replay(struct ucx1_ep *ep);

/* The channel, if the endpoint holds one on which a WQE may go with no further thought. */
static HOT_INLINE struct channel *post_held_channel(const struct ucx1_ep *ep)
{
	struct channel *channel = ep->fast;

	if (unlikely(!channel) || unlikely((int32_t)(channel->sq.head - channel->fast_end) >= 0))
		return NULL;
	return channel;
}

/* Likewise, or a DCI that it can borrow for one WQE without an operation. */
static HOT_INLINE struct channel *post_fast_channel(struct ucx1_ep *ep)
{
	return likely(ep->fast) ? post_held_channel(ep) : dci_borrow_quickly(ep);
}

/* Whether post_take_op() can have a buffer from @pool. */
static HOT_INLINE bool post_has_spares(const struct ucx1_worker *worker,
				       const struct bounce_pool *pool)
{
	return worker->spare_ops.next && pool->free && waitq_empty(&pool->waiters);
}

static HOT_INLINE struct op *post_take_op(struct ucx1_ep *ep, struct bounce_pool *pool,
					  enum op_kind kind, struct ucx1_completion *completion)
{
	struct op *op = freelist_take(&ep->worker->spare_ops);
	struct bounce *buffer = pool->free;

	pool->free = buffer->next;
	*op = (struct op) { .ep = ep, .kind = kind, .completion = completion, .buffer = buffer };
	return op;
}

/* Sends the WQE at the head of the held channel, whose body runs to @end. @op may be NULL. */
static HOT_INLINE void post_on_held(struct ucx1_ep *ep, const uint8_t *end,
				    struct wqe_control control, struct op *op)
{
	struct channel *channel = ep->fast;
	uint8_t *wqe = sq_at(&channel->sq, channel->sq.head);
	uint32_t blocks;

	control.flags |= op ? MLX5_WQE_CTRL_CQ_UPDATE : 0;
	blocks = sq_append(&channel->sq, wqe, end, control);
	if (op) {
		channel->signalled = channel->sq.head;
		op->end = channel->sq.head;
		fifo_push(&channel->ops, &op->node);
	}
	channel_ring(ep->worker, channel, wqe, blocks);
}

/* Whether post_word() may send these bytes. */
static HOT_INLINE bool post_takes_word(const struct ucx1_ep *ep, const void *data, size_t length)
{
	return WORD_PATH && likely(length == sizeof(uint64_t)) && likely(ep) && likely(data) &&
	       likely(post_held_channel(ep)) && likely(ep->worker->ring_mode == RING_BLUEFLAME) &&
	       likely(ep->vector_segments <= 1);
}

static HOT_INLINE void post_word(struct ucx1_ep *ep, struct word_wqe wqe)
{
	if (ep->vector_segments)
		word_send_to(&ep->fast->sq, &ep->worker->doorbell, ep->vector, wqe);
	else
		word_send(&ep->fast->sq, &ep->worker->doorbell, wqe);
}

/* Writes the address vector, if there is one, and returns where the body goes. */
static HOT_INLINE uint8_t *post_body(const struct ucx1_ep *ep, uint8_t *wqe)
{
	uint8_t *at = wqe + WQE_SEGMENT;

	if (!ep->vector_segments)
		return at;
	memcpy(at, ep->vector, WQE_SEGMENT);
	if (likely(ep->vector_segments == 1))
		return at + WQE_SEGMENT;
	memcpy(at + WQE_SEGMENT, ep->worker->paths[ep->path]->vector + WQE_SEGMENT,
	       UCX1_VECTOR_SIZE - WQE_SEGMENT);
	return at + UCX1_VECTOR_SIZE;
}

static HOT_INLINE uint8_t *post_held_body(const struct ucx1_ep *ep)
{
	return post_body(ep, sq_at(&ep->fast->sq, ep->fast->sq.head));
}

/* The worker counts only the other forms. Short ones are what those leave of these sums. */
static HOT_INLINE void ep_count_message(struct ucx1_ep *ep, size_t bytes)
{
	ep->messages++;
	ep->bytes += bytes;
}

static HOT_INLINE void ep_count_remote(struct ucx1_ep *ep, size_t bytes)
{
	ep->remote_operations++;
	ep->bytes += bytes;
}

#endif
