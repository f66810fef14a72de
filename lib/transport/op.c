// SPDX-License-Identifier: BSD-2-Clause
#include "transport/bounce.h"
#include "transport/close.h"
#include "transport/credit.h"
#include "transport/endpoint.h"
#include "transport/lane.h"
#include "transport/op.h"
#include "transport/schedule.h"

struct op *op_create(struct ucx1_ep *ep, enum op_kind kind, struct ucx1_completion *completion)
{
	struct op *op = freelist_get(&ep->worker->spare_ops, sizeof(*op));

	if (op)
		*op = (struct op) { .ep = ep, .kind = kind, .completion = completion };
	return op;
}

void op_destroy(struct ucx1_worker *worker, struct op *op)
{
	if (op->buffer)
		bounce_put(worker, op->buffer);
	freelist_put(&worker->spare_ops, op);
}

/* The result for a call whose operation is under way. */
int op_started(struct op *op)
{
	if (op->completion)
		op->completion->count++;
	return UCX1_IN_PROGRESS;
}

/* The item's owner hears of it in progress. */
void item_finish(struct ucx1_worker *worker, struct ucx1_pending *item, int status)
{
	item->internal[1] = (void *)(intptr_t)status;
	fifo_push(&worker->root->finished, item);
	worker_nudge(worker->root);
}

/* If an operation's end is the cause, this comes ahead of a flush that covers both. */
void item_finish_next(struct ucx1_worker *worker, struct ucx1_pending *item, int status)
{
	item->internal[1] = (void *)(intptr_t)status;
	fifo_push(worker->finishing ? &worker->follow_ups : &worker->finished, item);
	if (!worker->finishing)
		worker_nudge(worker);
}

static int item_status(const struct ucx1_pending *item)
{
	return (int)(intptr_t)item->internal[1];
}

static HOT_INLINE void run_follow_ups(struct ucx1_worker *worker)
{
	struct ucx1_pending *item;

	worker->finishing = false;
	while ((item = fifo_pop(&worker->follow_ups)))
		item->resume(item, item_status(item));
}

void fifo_finish(struct ucx1_worker *worker, struct fifo *fifo, int status)
{
	while (fifo->first)
		item_finish(worker, fifo_pop(fifo), status);
}

static void store_atomic_result(const struct op *op)
{
	uint64_t wide;
	uint32_t narrow;

	if (op->length == sizeof(narrow)) {
		memcpy(&narrow, op->buffer->data, sizeof(narrow));
		narrow = be32toh(narrow);
		memcpy(op->result, &narrow, sizeof(narrow));
	} else {
		memcpy(&wide, op->buffer->data, sizeof(wide));
		wide = be64toh(wide);
		memcpy(op->result, &wide, sizeof(wide));
	}
}

static HOT_INLINE void conclude(struct ucx1_worker *worker, struct op *op, int status)
{
	switch (op->kind) {
	case OP_GET:
		worker->info.reading -= op->length;
		waitq_wake(worker, &worker->read_waiters);
		/* fall through */
	case OP_ATOMIC:
		if (!status && op->result)
			memcpy(op->result, op->buffer->data, op->length);
		break;
	case OP_ATOMIC_SWAPPED:
		if (!status && op->result)
			store_atomic_result(op);
		break;
	case OP_LINGER:
		close_end_linger(op->ep);
		break;
	case OP_SWITCH:
		if (!status)
			ep_finish_move(op->ep);
		break;
	case OP_GRANT:
		grant_finish(op->ep, status);
		break;
	default:
		break;
	}
}

/* Whether a flush or a close has more to wait for than the endpoint's own queue. */
static bool marker_waits(struct op *op, int status)
{
	if (ep_has_stripes(op->ep)) {
		op->error = op->error ?: status;
		fifo_push(&ep_lanes(op->ep)->followers, &op->node);
		return true;
	}
	return op->kind == OP_CLOSE && close_must_wait(op);
}

static HOT_INLINE void run_op(struct ucx1_worker *worker, struct op *op, int status)
{
	struct ucx1_completion *completion = op->completion;
	struct ucx1_worker *rail = op->ep->worker;
	uint8_t failure = op->ep->failure;

	if (unlikely(op->kind >= OP_FLUSH && op->kind <= OP_LINGER) && marker_waits(op, status))
		return;
	status = op->cancels ? 0 : op->error ?: status;
	if (unlikely(op->kind == OP_CLOSE))
		status = close_conclude(op->ep, status);
	conclude(rail, op, status);
	op_destroy(rail, op);
	if (worker->follow_ups.first) {
		run_follow_ups(worker);
		worker->finishing = true;
	}
	if (!completion)
		return;

	if (!completion->status)
		completion->status = status;
	if (--completion->count || !completion->done)
		return;
	if (unlikely(completion->status))
		failure_explain(failure, completion->status);
	completion->done(completion);
}

/* For one that has succeeded while nothing else was finished. */
void op_run_now(struct ucx1_worker *worker, struct op *op)
{
	worker->finishing = true;
	run_op(worker, op, 0);
	run_follow_ups(worker);
}

/* What the callbacks finish in turn waits for the next call, so this always returns. */
int op_run_finished(struct ucx1_worker *worker)
{
	struct ucx1_pending *item, *last = worker->finished.last;
	int count = 0;

	while ((item = fifo_pop(&worker->finished))) {
		count++;
		worker->finishing = true;
		if (item_status(item) && item->resume)
			failure_explain(0, item_status(item));
		if (item->resume)
			item->resume(item, item_status(item));
		else
			run_op(worker, item_op(item), item_status(item));
		run_follow_ups(worker);
		if (item == last)
			break;
	}
	return count;
}
