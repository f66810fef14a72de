/* SPDX-License-Identifier: BSD-2-Clause */
/* Operations, and the lists that they and the caller's items wait on. */
#ifndef UCX1_TRANSPORT_OP_H
#define UCX1_TRANSPORT_OP_H

#include "transport/types.h"

static inline struct ucx1_pending *item_next(const struct ucx1_pending *item)
{
	return item->internal[0];
}

/* NULL for an item of the caller's. */
static inline struct op *item_op(struct ucx1_pending *item)
{
	return item && !item->resume ? container_of(item, struct op, node) : NULL;
}

/* Whether it came through ucx1_ep_queue(), and not from the library. */
static inline bool item_is_programs(const struct ucx1_pending *item)
{
	return item->internal[2];
}

/* With a NULL @after, puts @item first. */
static inline void fifo_insert(struct fifo *fifo, struct ucx1_pending *after,
			       struct ucx1_pending *item)
{
	item->internal[0] = after ? item_next(after) : fifo->first;
	if (after)
		after->internal[0] = item;
	else
		fifo->first = item;
	if (!item_next(item))
		fifo->last = item;
}

static inline void fifo_push(struct fifo *fifo, struct ucx1_pending *item)
{
	fifo_insert(fifo, fifo->first ? fifo->last : NULL, item);
}

static inline struct ucx1_pending *fifo_pop(struct fifo *fifo)
{
	struct ucx1_pending *item = fifo->first;

	if (item)
		fifo->first = item_next(item);
	return item;
}

struct op *op_create(struct ucx1_ep *ep, enum op_kind kind, struct ucx1_completion *completion);
void op_destroy(struct ucx1_worker *worker, struct op *op);
int op_started(struct op *op);
void item_finish(struct ucx1_worker *worker, struct ucx1_pending *item, int status);
void item_finish_next(struct ucx1_worker *worker, struct ucx1_pending *item, int status);
void fifo_finish(struct ucx1_worker *worker, struct fifo *fifo, int status);
void op_run_now(struct ucx1_worker *worker, struct op *op);
int op_run_finished(struct ucx1_worker *worker);

#endif
