// SPDX-License-Identifier: BSD-2-Clause
#include "transport/credit.h"
#include "transport/endpoint.h"
#include "transport/flush.h"
#include "transport/lane.h"
#include "transport/op.h"
#include "transport/post.h"
#include "transport/schedule.h"

/* Makes @op end with the endpoint's last posted WQE. */
static void follow_work(struct ucx1_ep *ep, struct op *op)
{
	struct channel *channel = ep->channel;
	struct op *last = NULL;

	if (!channel->shared) {
		channel_signal_tail(ep->worker, channel);
		channel_add_op(channel, op);
		return;
	}
	for (struct op *at = item_op(channel->ops.first); at; at = item_op(item_next(&at->node))) {
		if (at->ep == ep)
			last = at;
	}
	if (last) {
		op->end = last->end;
		fifo_insert(&channel->ops, &last->node, &op->node);
		ep->shared_ops++;
	}
}

/*
 * Ends an item of a failed endpoint. An operation waits for the work that the adapter
 * still holds: they end in order, and a marker promises that buffers are free.
 */
void ep_finish_after_work(struct ucx1_ep *ep, struct ucx1_pending *item, int status)
{
	struct op *op = item_op(item);

	if (op && ep_busy(ep)) {
		op->error = status;
		follow_work(ep, op);
	} else {
		item_finish(ep->worker, item, status);
	}
}

/* An acknowledged put may still be on its way to memory, but not once a later read is done. */
static int post_read(struct op *op)
{
	struct ucx1_ep *ep = op->ep;
	struct ucx1_worker *worker = ep->worker;
	struct post post;
	uint8_t *at;
	int err = post_begin(ep, &post);

	if (err)
		return err;
	if (post.op)
		op_destroy(worker, post.op);
	post.op = op;
	at = wqe_add_remote(post.body, 0, ep->flush_key);
	at = wqe_add_buffer(at, worker->scratch, sizeof(uint64_t), worker->scratch_key);
	post_end(ep, &post, at, (struct wqe_control) { .opcode = MLX5_OPCODE_RDMA_READ });

	ep->unconfirmed = false;
	if (op->kind == OP_SWITCH) {
		ep->flags |= EP_HELD;
		ep->fast = NULL;
	}
	return 0;
}

/* Has @completion wait until the endpoint's earlier work has taken effect, if there is any. */
int ep_confirm(struct ucx1_ep *ep, struct ucx1_completion *completion)
{
	struct op *op;
	int err;

	if (!ep->unconfirmed && !ep_busy(ep) && !ep_has_parked(ep))
		return 0;
	op = op_create(ep, OP_PLAIN, completion);
	if (!op)
		return fail_memory();
	err = post_read(op);
	if (!err)
		return op_started(op);
	op_destroy(ep->worker, op);
	return err;
}

static void raise_fence(struct ucx1_ep *ep)
{
	ep->flags |= EP_FENCE;
	ep->fast = NULL;
}

/* The marker is first in line. Anything but -EAGAIN means that it has been taken care of. */
int marker_post(struct op *op)
{
	struct ucx1_ep *ep = op->ep;
	int err = 0;

	if (op->kind == OP_FENCE) {
		raise_fence(ep);
		op_destroy(ep->worker, op);
		return 0;
	}
	if (ep->stage == STAGE_CONNECTING || ep_has_parked(ep))
		return ep_refuse(ep, NULL);

	if (op->kind == OP_GRANT)
		err = grant_post(op);
	else if (op->kind == OP_CREDIT)
		err = credit_post_repeat(op);
	else if (op->kind == OP_SWITCH || ep->unconfirmed)
		err = post_read(op);
	else if (ep_busy(ep))
		follow_work(ep, op);
	else
		item_finish(ep->worker, &op->node, 0);

	if (!err || err == -EAGAIN)
		return err;
	ep_fail(ep, UCX1_FAILURE_LOCAL_RESOURCES);
	ep_finish_after_work(ep, &op->node, err);
	return 0;
}

bool ep_has_waiting_work(const struct ucx1_ep *ep)
{
	return ep_has_parked(ep) || (ep->backlog && ep->backlog->line.first) ||
	       ep->worker->serving == ep;
}

bool ep_has_work(const struct ucx1_ep *ep)
{
	return ep_has_waiting_work(ep) || ep_busy(ep) || ep_has_stripes(ep) ||
	       (ep->unconfirmed && ep->stage != STAGE_FAILED);
}

/* Whether all is done, the callbacks included. */
static bool is_quiet(const struct ucx1_ep *ep)
{
	return !ep_has_work(ep) && !ep->worker->root->finished.first;
}

/* NULL without memory. */
struct op *marker_create(struct ucx1_ep *ep, enum op_kind kind, struct ucx1_completion *completion)
{
	if (ep->stage != STAGE_FAILED && !ep_backlog(ep))
		return NULL;
	return op_create(ep, kind, completion);
}

/* Has it end after all of the endpoint's work. One that has not failed must have a backlog. */
void marker_start(struct op *op)
{
	struct ucx1_ep *ep = op->ep;

	op->cancels |= ep->stage == STAGE_FAILED;
	if (ep->stage == STAGE_FAILED)
		ep_finish_after_work(ep, &op->node, 0);
	else if (ep->stage == STAGE_CONNECTING && !ep_has_waiting_work(ep))
		item_finish(ep->worker, &op->node, 0);
	else if (ep_has_waiting_work(ep) || marker_post(op))
		ep_join_line(ep, &op->node);
}

static int flush(struct ucx1_ep *ep, struct ucx1_completion *completion, bool may_fail)
{
	struct op *op;

	if (is_quiet(ep)) {
		ep_trim_backlog(ep);
		return 0;
	}
	op = marker_create(ep, OP_FLUSH, completion);
	if (!op)
		return fail_memory();
	op->cancels = !may_fail;
	marker_start(op);
	ep_trim_backlog(ep);
	return op_started(op);
}

EXPORT int ucx1_ep_flush(struct ucx1_ep *ep, unsigned int flags, struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);

	if (err)
		return err;
	if (flags & ~UCX1_CANCEL)
		return fail(-EINVAL, "flags %#x has bits other than UCX1_CANCEL", flags);
	if (flags & UCX1_CANCEL)
		ep_fail(ep, FAILURE_CANCELLED);
	else if (ep->stage == STAGE_FAILED)
		return ep_explain(ep);

	ep->worker->info.flushes++;
	return flush(ep, completion, true);
}

/* @result is that of the rails before this one. */
static int flush_rail(struct ucx1_worker *rail, struct ucx1_completion *completion, int result)
{
	for (uint32_t index = 0; result >= 0 && bitmap_next(&rail->dirty, &index); index++) {
		struct ucx1_ep *ep = &rail->endpoints[index];
		int err = flush(ep, completion, !(ep->flags & EP_BORROWED));

		if (err < 0 && result && completion && !completion->status)
			completion->status = err;
		result = result ?: err;
		if (err)
			continue;
		/* The next send takes the slow path, which marks the endpoint again. */
		bitmap_remove(&rail->dirty, index);
		ep->flags &= ~EP_QUICK;
		ep->fast = NULL;
	}
	return result;
}

/* The error of an endpoint that has lost work and has no callback to say so. Each is told once. */
static int take_untold(struct ucx1_worker *rail, int err)
{
	for (uint32_t index = 0; bitmap_next(&rail->untold, &index); index++) {
		bitmap_remove(&rail->untold, index);
		err = err ?: ep_explain(&rail->endpoints[index]);
	}
	if (!err && rail->untold_close)
		err = fail_because(rail->untold_close);
	rail->untold_close = 0;
	return err;
}

EXPORT int ucx1_worker_flush(struct ucx1_worker *worker, struct ucx1_completion *completion)
{
	WORKER_GUARD(worker);
	int untold = 0, result = worker_check(worker);

	if (result)
		return result;
	worker->info.flushes++;
	for_each_rail(rail, worker)
		result = flush_rail(rail, completion, result);
	if (result < 0 || (result && !completion))
		return result;
	for_each_rail(rail, worker)
		untold = take_untold(rail, untold);
	if (result && !completion->status)
		completion->status = untold;
	return result ?: untold;
}

EXPORT int ucx1_ep_fence(struct ucx1_ep *ep)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);
	struct op *op;

	if (err)
		return err;
	if (ep->stage == STAGE_FAILED)
		return ep_explain(ep);

	if (ep_has_line(ep)) {
		op = op_create(ep, OP_FENCE, NULL);
		if (!op)
			return fail_memory();
		ep_join_line(ep, &op->node);
	} else {
		raise_fence(ep);
	}
	ep->worker->info.fences++;
	return 0;
}

static int fence_rail(struct ucx1_worker *rail)
{
	int err = 0;

	for (uint32_t index = 0; !err && bitmap_next(&rail->dirty, &index); index++) {
		struct ucx1_ep *ep = &rail->endpoints[index];

		if (!(ep->flags & EP_CLOSING) && ep_has_work(ep))
			err = ucx1_ep_fence(ep);
	}
	return err;
}

EXPORT int ucx1_worker_fence(struct ucx1_worker *worker)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker);

	for (struct ucx1_worker *rail = worker; rail && !err; rail = rail->next_rail)
		err = fence_rail(rail);
	return err;
}
