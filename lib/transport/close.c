// SPDX-License-Identifier: BSD-2-Clause
#include "transport/close.h"
#include "transport/endpoint.h"
#include "transport/flush.h"
#include "transport/lane.h"
#include "transport/op.h"
#include "transport/receive.h"
#include "transport/schedule.h"

/* Has progress see whether the endpoint can take its next step. */
void ep_review(struct ucx1_ep *ep)
{
	bitmap_add(&ep->worker->ending, handle_index(ep->handle));
	worker_nudge(ep->worker);
}

/* Likewise, once all that is in the CQ now has been delivered. */
void ep_review_arrivals(struct ucx1_ep *ep)
{
	ep_connection(ep)->arrivals = ARRIVALS_UNSURE;
	ep_review(ep);
}

/* For an endpoint that is shut. */
void ep_stop_receiving(struct ucx1_ep *ep)
{
	struct connection *connection = ep_connection(ep);

	if (connection->deaf)
		return;
	connection->deaf = true;
	connection->expected = 0;
	ep->worker->hooks->endpoint_deaf(ep);
	ep_review(ep);
}

/* Whether the last of its messages are in the CQ. */
bool ep_is_draining(const struct ucx1_ep *ep)
{
	const struct connection *connection = ep_connection(ep);

	return (connection->kernel_flags & UCX1_ENDPOINT_DRAINED) && !connection->deaf;
}

/* Makes a closed endpoint that still works one that the peer has made. */
bool ep_reopen(struct ucx1_ep *ep)
{
	struct connection *connection = ep_connection(ep);

	if (!connection->closed || ep->stage == STAGE_FAILED)
		return false;
	connection->closed = false;
	connection->lingers = false;
	connection->unheard = false;
	connection->exposed = false;
	ep->flags &= ~EP_CLOSING;
	ep->by_peer = true;
	ep->vital = false;
	return true;
}

static bool holds_stream_for_claim(const struct ucx1_ep *ep)
{
	return (ep_connection(ep)->kernel_flags & UCX1_ENDPOINT_CLAIMABLE) &&
	       ep->worker->hooks->endpoint_has_stream(ep);
}

static bool outlives_other_end(const struct ucx1_ep *ep)
{
	return (ep->flags & EP_CLOSING) || (ep->half_close && !ep->by_peer) ||
	       holds_stream_for_claim(ep);
}

/* All that had arrived when the kernel last spoke has been delivered. */
static void take_stock(struct ucx1_ep *ep)
{
	struct connection *connection = ep_connection(ep);

	connection->arrivals = ARRIVALS_TAKEN;
	connection->lingers = connection->closed;
	if (ep->stage != STAGE_FAILED) {
		if ((connection->kernel_flags & UCX1_ENDPOINT_PEER_DONE) && !outlives_other_end(ep))
			ep_fail(ep, UCX1_FAILURE_ENDPOINT_CLOSED);
	} else if (connection->kernel_flags & UCX1_ENDPOINT_DRAINED) {
		ep_stop_receiving(ep);
	} else if (connection->kernel_flags & UCX1_ENDPOINT_CUT_OFF) {
		ep->worker->hooks->endpoint_cut_off(ep);
	}
}

/* Has the endpoint reviewed once its work has ended. */
static void linger(struct ucx1_ep *ep)
{
	struct connection *connection = ep_connection(ep);
	struct op *op;

	if (connection->flushing)
		return;
	op = marker_create(ep, OP_LINGER, NULL);
	connection->flushing = !!op;
	if (op)
		marker_start(op);
	else
		ep_review(ep);
}

void close_end_linger(struct ucx1_ep *ep)
{
	ep_connection(ep)->flushing = false;
	ep_review(ep);
}

/* For a closed endpoint that still works. */
static void let_go(struct ucx1_ep *ep)
{
	struct connection *connection = ep_connection(ep);

	if (ep->worker->hooks->endpoint_is_needed(ep))
		return;
	if (ep_has_work(ep)) {
		linger(ep);
		return;
	}
	if (ep->half_close && !connection->one_way &&
	    !(connection->kernel_flags & UCX1_ENDPOINT_PEER_DONE)) {
		if (connection->half_closed)
			return;
		connection->half_closed = true;
		if (!ep_end_in_kernel(ep, UCX1_END_HALF))
			return;
	}
	ep_shut(ep, FAILURE_CANCELLED, UCX1_END_CLOSE);
}

static void free_if_done(struct ucx1_ep *ep)
{
	const struct connection *connection = ep_connection(ep);

	if (!connection->closed && (!ep->by_peer || connection->exposed ||
				    (ep->flags & EP_CLOSING) || holds_stream_for_claim(ep)))
		return;
	if (ep_has_work(ep)) {
		linger(ep);
		return;
	}
	/* Work that has ended may still point at it. */
	if (ep->worker->root->finished.first) {
		ep_review(ep);
		return;
	}
	lanes_destroy(ep);
	if (ep_is_draining(ep) && !receive_has_unread(ep))
		ep_stop_receiving(ep);
	if (connection->deaf)
		ep_destroy(ep);
}

/* Lets a close go on, if it has been waiting for sends that have ended now. */
void close_resume(struct ucx1_ep *ep)
{
	struct connection *connection = ep_connection(ep);
	struct op *op = connection->close;

	if (!op || ep->worker->hooks->endpoint_has_sends(ep))
		return;
	if (ep->stage != STAGE_FAILED && !ep_backlog(ep)) {
		ep_review(ep);
		return;
	}
	connection->close = NULL;
	marker_start(op);
}

static void settle(struct ucx1_ep *ep)
{
	close_resume(ep);
	if (ep_connection(ep)->closed && ep->stage != STAGE_FAILED)
		let_go(ep);
	if (ep->stage == STAGE_FAILED)
		free_if_done(ep);
}

void close_before_poll(struct ucx1_worker *worker)
{
	for (uint32_t index = 0; bitmap_next(&worker->ending, &index); index++) {
		if (worker->connections[index].arrivals == ARRIVALS_UNSURE)
			worker->connections[index].arrivals = ARRIVALS_POLLING;
	}
}

/* The CQ has been emptied since close_before_poll(), and doomed endpoints have failed. */
void close_after_poll(struct ucx1_worker *worker)
{
	for (uint32_t index = 0; bitmap_next(&worker->ending, &index); index++) {
		if (worker->connections[index].arrivals == ARRIVALS_POLLING)
			take_stock(&worker->endpoints[index]);
	}
}

void close_settle_all(struct ucx1_worker *worker)
{
	for (uint32_t index = 0; bitmap_next(&worker->ending, &index); index++) {
		if (worker->connections[index].arrivals != ARRIVALS_TAKEN)
			continue;
		bitmap_remove(&worker->ending, index);
		settle(&worker->endpoints[index]);
	}
}

/* For a close whose marker has ended. If so, a review starts it again. */
bool close_must_wait(struct op *op)
{
	struct ucx1_ep *ep = op->ep;

	if (!ep->worker->hooks->endpoint_has_sends(ep))
		return false;
	ep_connection(ep)->close = op;
	return true;
}

static bool has_lost(const struct connection *connection)
{
	return connection->lost_work || connection->unread;
}

/* Returns the status of the program's close, whose marker has ended with @status. */
int close_conclude(struct ucx1_ep *ep, int status)
{
	struct connection *connection = ep_connection(ep);

	/* With nothing lost, it does not matter which end has closed first. */
	if (connection->cancelled || (!has_lost(connection) && status == -ESHUTDOWN))
		status = 0;
	else if (connection->unread)
		status = fail_because(UCX1_FAILURE_ENDPOINT_CLOSED);
	else if (connection->lost_work || status)
		status = ep_explain(ep);

	connection->closed = true;
	if (ep->backlog && ep_times_close(ep))
		timer_stop(&ep->backlog->deadline);
	if (!(ep->flags & EP_BORROWED))
		ep_hide(ep);

	/* At once if it can be, as the program may make no more progress. */
	if (!connection->cancelled && receive_has_unread(ep)) {
		ep_review_arrivals(ep);
	} else {
		connection->lingers = true;
		settle(ep);
	}
	return status;
}

/* Grants and requests for credits may wait for the peer's process, so they do not count. */
static bool must_wait(const struct ucx1_ep *ep)
{
	const struct connection *connection = ep_connection(ep);

	return ep_has_waiting_work(ep) || ep_has_posted_work(ep, true) || ep_has_stripes(ep) ||
	       (ep_busy(ep) && ep->channel->ops.first) ||
	       (ep->unconfirmed && ep->stage != STAGE_FAILED) ||
	       ep->worker->hooks->endpoint_has_sends(ep) ||
	       (has_lost(connection) && !connection->cancelled);
}

static void begin_close(struct ucx1_ep *ep, unsigned int flags, bool heard)
{
	struct connection *connection = ep_connection(ep);
	struct ucx1_worker *worker = ep->worker;

	connection->cancelled = flags & UCX1_CANCEL;
	connection->detached = flags & UCX1_DETACH;
	connection->unheard = !heard && !connection->cancelled;
	if (connection->unheard && bitmap_has(&worker->untold, handle_index(ep->handle)))
		worker->untold_close = ep->failure;
	/* With nothing to cancel, the peer is told of an ordinary close. */
	if (connection->cancelled && (ep_has_work(ep) || worker->hooks->endpoint_has_requests(ep)))
		ep_fail(ep, FAILURE_CANCELLED);

	ep->flags |= EP_CLOSING;
	ep->fast = NULL;
	ep->user = NULL;
	ep->on_error = NULL;
	bitmap_remove(&worker->unreported, handle_index(ep->handle));
	bitmap_remove(&worker->untold, handle_index(ep->handle));
	worker->hooks->endpoint_closing(ep);
}

EXPORT int ucx1_ep_close(struct ucx1_ep *ep, unsigned int flags, struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);
	struct op *op;

	if (err)
		return err;
	if (flags & ~(UCX1_CANCEL | UCX1_DETACH))
		return fail(-EINVAL, "flags %#x has bits other than UCX1_CANCEL and UCX1_DETACH",
			    flags);
	if (ep->flags & EP_CLOSING)
		return fail_handle("endpoint");
	op = marker_create(ep, OP_CLOSE, completion);
	if (!op)
		return fail_memory();

	begin_close(ep, flags, completion);
	if (!must_wait(ep) && !ep->worker->root->finished.first) {
		op_destroy(ep->worker, op);
		ep_trim_backlog(ep);
		return close_conclude(ep, 0);
	}

	if (must_wait(ep))
		marker_start(op);
	else
		item_finish(ep->worker, &op->node, 0);
	if (ep->backlog && ep_times_close(ep))
		worker_start_timer(ep->worker, &ep->backlog->deadline,
				   ep->worker->options.close_timeout);
	return op_started(op);
}
