/* SPDX-License-Identifier: BSD-2-Clause */
/* What is left to do when a WQE ends. A short send on a channel of its own needs none. */
#ifndef UCX1_MLX5_OP_H
#define UCX1_MLX5_OP_H

#include "transport/mlx5/bounce.h"

enum op_kind {
	OP_PLAIN,
	OP_GET, /* copies @length bytes from @buffer, if any, to @result */
	OP_ATOMIC,
	OP_ATOMIC_SWAPPED, /* the reply is big-endian */
};

struct op {
	struct work work; /* without a resume function if nobody waits for it */
	struct ucx1_completion *completion;
	struct bounce *buffer;
	void *result;
	uint32_t length;
	uint32_t kind;
};

int op_end(struct ucx1_pending *item, int status);

/* Whether op_take() may be called. */
static HOT_INLINE bool op_reserve(struct mlx5_rail *rail)
{
	return likely(rail->spare_ops.next) ||
	       freelist_reserve(&rail->spare_ops, sizeof(struct op));
}

/* An op that only holds its buffer, which may be NULL. */
static HOT_INLINE struct op *op_take(struct mlx5_conn *conn, struct bounce *buffer)
{
	struct op *op = freelist_take(&rail_of(conn)->spare_ops);

	op->work.item.resume = NULL;
	op->work.conn = &conn->base;
	op->buffer = buffer;
	return op;
}

/* Has it end in progress. Returns UCX1_IN_PROGRESS. */
static HOT_INLINE int op_await(struct op *op, enum op_kind kind, struct ucx1_completion *completion)
{
	op->work.item.resume = op_end;
	op->work.error = 0;
	op->kind = kind;
	op->completion = completion;
	return completion_begin(completion);
}

static HOT_INLINE void op_free(struct mlx5_rail *rail, struct op *op)
{
	if (op->buffer)
		bounce_put(rail, op->buffer);
	freelist_put(&rail->spare_ops, op);
}

/* For an op, or a flush of the layer above. */
static HOT_INLINE void work_end(struct mlx5_rail *rail, struct work *work, int status)
{
	if (work->item.resume)
		loop_finish(loop_of(rail), &work->item, work->error ?: status);
	else
		op_free(rail, container_of(work, struct op, work));
}

static inline bool work_is_flush(const struct work *work)
{
	return work->item.resume && work->item.resume != op_end;
}

#endif
