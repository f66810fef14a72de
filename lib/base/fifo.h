/* SPDX-License-Identifier: BSD-2-Clause */
/* First-in, first-out lists of struct ucx1_pending, linked through its first internal word. */
#ifndef UCX1_BASE_FIFO_H
#define UCX1_BASE_FIFO_H

#include <ucx1.h>

struct fifo {
	struct ucx1_pending *first, *last;
};

static inline struct ucx1_pending *item_next(const struct ucx1_pending *item)
{
	return item->internal[0];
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
	item->internal[0] = NULL;
	if (fifo->first)
		fifo->last->internal[0] = item;
	else
		fifo->first = item;
	fifo->last = item;
}

static inline struct ucx1_pending *fifo_pop(struct fifo *fifo)
{
	struct ucx1_pending *item = fifo->first;

	if (item)
		fifo->first = item_next(item);
	return item;
}

#endif
