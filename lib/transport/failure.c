// SPDX-License-Identifier: BSD-2-Clause
/* Failing an endpoint: ending its work, once, and saying why. */
#include "transport/channel.h"
#include "transport/close.h"
#include "transport/dci.h"
#include "transport/endpoint.h"
#include "transport/lane.h"
#include "transport/op.h"
#include "transport/schedule.h"

enum failure failure_of_syndrome(uint8_t syndrome)
{
	switch (syndrome) {
	case MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR:
		return FAILURE_NO_ACK;
	case MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR:
		return FAILURE_REMOTE_ACCESS;
	case MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR:
	case MLX5_CQE_SYNDROME_REMOTE_OP_ERR:
	case MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR:
		return FAILURE_REMOTE_REQUEST;
	case MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR:
	case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR:
	case MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR:
		return FAILURE_LOCAL_ACCESS;
	default:
		return FAILURE_QUEUE_BROKEN;
	}
}

int ep_error(const struct ucx1_ep *ep)
{
	return failure_error(ep->failure);
}

int ep_explain(const struct ucx1_ep *ep)
{
	return fail_because(ep->failure);
}

/* Whether its adapter will never answer again. */
bool ep_peer_is_gone(const struct ucx1_ep *ep)
{
	switch (ep->failure) {
	case UCX1_FAILURE_WORKER_CLOSED:
	case UCX1_FAILURE_WORKER_DIED:
	case UCX1_FAILURE_NO_WORKER:
	case UCX1_FAILURE_NO_ANSWER:
	case UCX1_FAILURE_HOST_SILENT:
	case UCX1_FAILURE_HOST_RESTARTED:
	case UCX1_FAILURE_ADDRESS_CHANGED:
	case UCX1_FAILURE_DEVICE_LOST:
	case FAILURE_WORKER_ENDED:
		return true;
	default:
		return false;
	}
}

/* For work of a vital endpoint. What the program has cancelled is no news to it. */
void worker_tell_loss(struct ucx1_worker *root, int failure)
{
	if (root->on_loss && failure != FAILURE_CANCELLED)
		root->on_loss(root->loss_arg, fail_because(failure));
}

/* Work that the endpoint has accepted may never arrive. */
void ep_lose_work(struct ucx1_ep *ep)
{
	if ((ep->flags & EP_GRANT) || ep_connection(ep)->lost_work)
		return;
	ep_connection(ep)->lost_work = true;
	if (!ep->on_error && !(ep->flags & (EP_BORROWED | EP_CLOSING)) &&
	    ep->failure != FAILURE_CANCELLED)
		bitmap_add(&ep->worker->untold, handle_index(ep->handle));
	if (ep_connection(ep)->unheard && !(ep->flags & EP_BORROWED) &&
	    ep->failure != FAILURE_CANCELLED)
		ep->worker->untold_close = ep->failure;
	/* A peer that closes once it has the last message may outrun the acknowledgment. */
	if (ep->vital && ep_error(ep) != -ESHUTDOWN)
		worker_tell_loss(ep->worker->root, ep->failure);
}

/* Whether the adapter has any work of the endpoint's, in the sense of channel_work_end(). */
bool ep_has_posted_work(const struct ucx1_ep *ep, bool answers)
{
	return ep_busy(ep) && (ep->channel->shared ||
			       channel_work_end(ep->channel, answers) != ep->channel->sq.tail);
}

/*
 * A DCI goes on after its endpoint has failed, and a DC target acknowledges what the
 * peer's library no longer takes. So a completion that comes from now on confirms nothing.
 */
void ep_distrust_dci(struct ucx1_ep *ep)
{
	if (!ep->channel || !ep->channel->pool || !ep_has_posted_work(ep, false))
		return;
	ep_lose_work(ep);
	for (struct op *op = item_op(ep->channel->ops.first); op;
	     op = item_op(item_next(&op->node))) {
		if (op->ep == ep && op->kind == OP_FLUSH)
			op->error = ep_error(ep);
	}
}

/* The kernel has destroyed the queue. Work that is known to have succeeded still does. */
static void drop_rc_channel(struct ucx1_ep *ep, uint32_t work_end)
{
	struct channel *channel = ep_rc_channel(ep);
	struct ucx1_worker *worker = ep->worker;

	channel_collect(worker, channel);
	if ((int32_t)(work_end - channel->sq.tail) > 0)
		ep_lose_work(ep);
	fifo_finish(worker, &channel->ops, ep_error(ep));
	if (ep->channel == channel)
		ep->channel = NULL;
	channel_destroy(worker, channel);
	ep->rc_id = 0;
	worker->info.rc_queues--;
}

/* On return the adapter has let go of the RC queue. Work on a DCI ends when it has of that. */
static void stop_sending(struct ucx1_ep *ep, enum ucx1_ioc_ending how)
{
	struct channel *rc = ep_rc_channel(ep);
	struct ucx1_worker *worker = ep->worker;
	/* The ring goes with the queue. */
	uint32_t work_end = rc ? channel_work_end(rc, false) : 0;

	if (rc && work_end != rc->sq.tail)
		channel_mark_tail(worker, rc);
	if (!(ep->flags & EP_GRANT) && !worker->lost)
		ep_end_in_kernel(ep, how);
	if (rc)
		drop_rc_channel(ep, work_end);

	ep_distrust_dci(ep);
	if (ep_busy(ep) && !ep->channel->shared)
		channel_break(worker, ep->channel);
	else if (ep_busy(ep) && ep_peer_is_gone(ep) && !worker->lost)
		dci_watch_shared(worker);

	if (ep->waiting)
		ep_lose_work(ep);
	ep_end_backlog(ep, ep_error(ep));
}

/* Ends all that the endpoint sends. It takes messages until close.c finds that none can come. */
void ep_shut(struct ucx1_ep *ep, int failure, enum ucx1_ioc_ending how)
{
	struct ucx1_worker *worker = ep->worker;

	if (ep->stage == STAGE_FAILED)
		return;
	if (ep->stage == STAGE_UNCLAIMED) {
		ep->flags |= EP_BORROWED;
		ep->by_peer = true;
	} else if (failure != FAILURE_CANCELLED && !(ep->flags & EP_GRANT)) {
		worker->shown->last_failure = ep->failure ?: failure;
	}
	ep->stage = STAGE_FAILED;
	ep->fast = NULL;
	/* What the kernel has said is the cause; what came of it here is not. */
	if (!ep->failure || failure == FAILURE_CANCELLED)
		ep->failure = failure;
	stop_sending(ep, how);
	if (ep->flags & EP_GRANT)
		return;

	ep_drop_socket(ep);
	bitmap_remove(&worker->dirty, handle_index(ep->handle));
	if (ep_has_stripes(ep))
		lanes_cancel(ep);
	worker->hooks->endpoint_failed(ep, ep_error(ep));
	ep_review(ep);
}

/* Has its callback run, if it has one and that is due. */
void ep_announce_failure(struct ucx1_ep *ep)
{
	if (ep->stage != STAGE_FAILED || !ep->on_error || ep->failure == FAILURE_CANCELLED ||
	    ep_connection(ep)->reported)
		return;
	bitmap_add(&ep->worker->unreported, handle_index(ep->handle));
	worker_nudge(ep->worker);
}

void ep_fail(struct ucx1_ep *ep, int failure)
{
	bool keep;

	if (ep->stage == STAGE_FAILED)
		return;
	keep = !(ep->flags & EP_GRANT) && ep->worker->hooks->endpoint_has_stream(ep);
	ep_shut(ep, failure, keep ? UCX1_END_KEEP : UCX1_END_ABORT);
	ep_announce_failure(ep);
}

/* A message cannot be delivered, so none after it may be. */
void ep_reject(struct ucx1_ep *ep, int failure)
{
	ep_fail(ep, failure);
	ep_stop_receiving(ep);
}

/* The context has ended. */
void ep_fail_all(struct ucx1_worker *worker, int failure)
{
	for (uint32_t index = 0; index < worker->endpoints_end; index++) {
		struct ucx1_ep *ep = &worker->endpoints[index];

		if (ep->stage == STAGE_FREE)
			continue;
		ep_reject(ep, failure);
		close_resume(ep);
	}
}

void ep_fail_doomed(struct ucx1_worker *worker)
{
	for (uint32_t index = 0; bitmap_next(&worker->doomed, &index); index++) {
		bitmap_remove(&worker->doomed, index);
		ep_fail(&worker->endpoints[index], worker->endpoints[index].failure);
	}
}

static bool has_work_out(const struct ucx1_ep *ep)
{
	return ep_busy(ep) || ep_has_stripes(ep) || ep_is_draining(ep);
}

bool ep_can_report(const struct ucx1_worker *worker)
{
	for (uint32_t index = 0; bitmap_next(&worker->unreported, &index); index++) {
		if (!has_work_out(&worker->endpoints[index]))
			return true;
	}
	return false;
}

/* An endpoint's error comes after the end of all its work. */
int ep_report_failures(struct ucx1_worker *worker)
{
	int count = 0;

	for (uint32_t index = 0; bitmap_next(&worker->unreported, &index); index++) {
		struct ucx1_ep *ep = &worker->endpoints[index];

		if (worker->root->finished.first)
			break;
		if (has_work_out(ep))
			continue;
		bitmap_remove(&worker->unreported, index);
		ep_connection(ep)->reported = true;
		if (!(ep->flags & EP_CLOSING))
			ep->on_error(ep, ep_explain(ep), ep->user);
		count++;
	}
	return count;
}

void ep_deadline_passed(struct timer *timer)
{
	struct ucx1_ep *ep = container_of(timer, struct backlog, deadline)->ep;

	ep_fail(ep, ep_times_close(ep) ? FAILURE_CLOSE_TIMEOUT : FAILURE_DIAL_TIMEOUT);
}

EXPORT int ucx1_worker_set_loss_handler(struct ucx1_worker *worker, ucx1_loss_handler *handler,
					void *arg)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker);

	if (err)
		return err;
	worker->on_loss = handler;
	worker->loss_arg = arg;
	return 0;
}

EXPORT int ucx1_ep_set_vital(struct ucx1_ep *ep, int vital)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);

	if (!err)
		ep->vital = vital;
	return err;
}
