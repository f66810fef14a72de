/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting a WQE. An operation calls post_begin(), writes the body and calls post_end(), which
 * cannot fail. The control segment and a DC address vector are added here, so RC and DC share
 * every builder. Between the two calls nothing is held, so an operation may simply give up.
 */
#ifndef UCX1_MLX5_POST_H
#define UCX1_MLX5_POST_H

#include "transport/mlx5/dci.h"

struct post {
	struct channel *channel; /* NULL if the WQE needs more than to be appended and rung */
	uint8_t *wqe;
	uint8_t *body;
	struct mlx5_rail *rail;
	bool quick;
};

int post_probe(struct conn *base);
int post_prepare(struct mlx5_conn *conn);
int post_acquire(struct mlx5_conn *conn);
uint8_t *post_prepared_body(struct mlx5_conn *conn);
void post_end_slowly(struct mlx5_conn *conn, const uint8_t *end, struct wqe_control control,
		     struct work *work);
int post_replay(struct mlx5_conn *conn);

/* Writes the address vector, if there is one, and returns where the body goes. */
static HOT_INLINE uint8_t *post_body(const struct mlx5_conn *conn, uint8_t *wqe)
{
	uint8_t *at = wqe + WQE_SEGMENT;

	if (!conn->av_segments)
		return at;
	memcpy(at, conn->av, WQE_SEGMENT);
	if (likely(conn->av_segments == 1))
		return at + WQE_SEGMENT;
	memcpy(at + WQE_SEGMENT, conn->path->av + WQE_SEGMENT, UCX1_AV_SIZE - WQE_SEGMENT);
	return at + UCX1_AV_SIZE;
}

static HOT_INLINE int post_begin_as(struct mlx5_conn *conn, struct post *post, bool quick)
{
	struct channel *channel = conn->fast;
	struct mlx5_rail *rail = rail_of(conn);
	int err;

	if (likely(channel) && likely((int32_t)(channel->sq.head - channel->fast_end) < 0) &&
	    likely(!quick || rail->is_quick)) {
		uint8_t *wqe = sq_at(&channel->sq, channel->sq.head);

		*post = (struct post) { channel, wqe, post_body(conn, wqe), rail, quick };
		return 0;
	}
	err = quick ? NOT_QUICK : post_prepare(conn);
	*post = (struct post) { .body = err ? NULL : post_prepared_body(conn), .rail = rail };
	return err;
}

static HOT_INLINE int post_begin(struct mlx5_conn *conn, struct post *post)
{
	return post_begin_as(conn, post, false);
}

/* The WQE that is being built, if it is going to be parked. */
static HOT_INLINE struct parked *post_parked(const struct mlx5_conn *conn, const struct post *post)
{
	if (likely(post->channel) || conn->base.state == CONN_READY)
		return NULL;
	return container_of(post->body, struct parked, body);
}

/* Sees to it that post_take_op() can follow. @pool may be NULL. */
static HOT_INLINE int post_reserve_op(struct mlx5_conn *conn, const struct post *post,
				      struct bounce_pool *pool)
{
	int err;

	if (post->quick)
		return likely(post->rail->spare_ops.next && (!pool || bounce_is_ready(pool))) ?
			       0 :
			       NOT_QUICK;
	err = pool ? bounce_reserve(conn, pool) : 0;
	return err ?: op_reserve(rail_of(conn)) ? 0 : fail_memory();
}

static HOT_INLINE struct op *post_take_op(struct mlx5_conn *conn, struct bounce_pool *pool)
{
	return op_take(conn, pool ? bounce_take(pool) : NULL);
}

static HOT_INLINE int check_read_budget(struct mlx5_conn *conn, const struct rma *rma)
{
	struct mlx5_rail *rail = rail_of(conn);
	uint64_t reading = rail->base.info.reading;

	if (likely(!must_queue(&conn->base, &rail->read_waiters) &&
		   (reading + rma->length <= rail->options.read_budget || !reading)))
		return 0;
	return rma->quick ? NOT_QUICK : conn_refuse(&conn->base, &rail->read_waiters);
}

/* The body runs to @end. @work, which may be NULL, ends with the WQE. */
static HOT_INLINE void post_end(struct mlx5_conn *conn, const struct post *post, const uint8_t *end,
				struct wqe_control control, struct work *work)
{
	struct channel *channel = post->channel;
	uint32_t blocks;

	if (unlikely(!channel)) {
		post_end_slowly(conn, end, control, work);
		return;
	}
	control.flags |= work ? MLX5_WQE_CTRL_CQ_UPDATE : 0;
	blocks = sq_append(&channel->sq, post->wqe, end, control);
	if (work) {
		channel->signalled = channel->sq.head;
		work->end = channel->sq.head;
		fifo_push(&channel->works, &work->item);
	}
	if (post->quick)
		channel_ring_quickly(post->rail, channel, post->wqe, blocks);
	else
		channel_ring(post->rail, channel, post->wqe, blocks);
}

static HOT_INLINE uint8_t *post_add_entries(uint8_t *at, const struct sge *entries, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		at = wqe_add_buffer(at, entries[i].buffer, entries[i].length, entries[i].key);
	return at;
}

#endif
