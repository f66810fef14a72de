// SPDX-License-Identifier: BSD-2-Clause
/* Failing an endpoint: ending its work, once, and saying why. */
#include "transport/channel.h"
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
	return fail(ep_error(ep), "%s", failure_reason(ep->failure));
}

/* The kernel has destroyed the queue. Work that is known to have succeeded still does. */
static void drop_rc_channel(struct ucx1_ep *ep)
{
	struct channel *channel = ep_rc_channel(ep);
	struct ucx1_worker *worker = ep->worker;

	channel_collect(worker, channel);
	fifo_finish(worker, &channel->ops, ep_error(ep));
	if (ep->channel == channel)
		ep->channel = NULL;
	channel_destroy(worker, channel);
	ep->rc_id = 0;
	worker->info.rc_queues--;
}

/* The library's part of a failure. Work on a DCI ends when the adapter has let go of it. */
void ep_shut(struct ucx1_ep *ep, int failure)
{
	struct ucx1_worker *worker = ep->worker;

	if (ep->stage == STAGE_FAILED)
		return;
	ep->stage = STAGE_FAILED;
	ep->fast = NULL;
	/* What the kernel has said is the cause; what came of it here is not. */
	if (!ep->failure || failure == FAILURE_CANCELLED)
		ep->failure = failure;

	if (ep->flags & EP_DIALLING)
		worker->extension->forget(ep);
	if (ep->rc_id)
		drop_rc_channel(ep);
	if (ep_busy(ep) && !ep->channel->shared)
		channel_break(worker, ep->channel);
	ep_end_backlog(ep, ep_error(ep));
	if (ep->flags & EP_GRANT)
		return;
	if (failure != FAILURE_CANCELLED)
		worker->shown->last_failure = ep->failure;
	bitmap_remove(&worker->dirty, handle_index(ep->handle));
	if (ep_has_stripes(ep))
		lanes_cancel(ep);
	worker->hooks->endpoint_failed(ep, ep_error(ep));
}

void ep_fail(struct ucx1_ep *ep, int failure)
{
	struct ucx1_worker *worker = ep->worker;

	if (ep->stage == STAGE_FAILED)
		return;
	if (ep->stage == STAGE_UNCLAIMED) {
		ep_destroy(ep);
		return;
	}

	/* Before the kernel looks, for its journal. */
	ep->failure = ep->failure ?: failure;
	if (!(ep->flags & EP_GRANT) && !worker->lost)
		device_object_command(&worker->device, UCX1_IOC(ABORT_ENDPOINT), ep->handle);
	ep_shut(ep, failure);
	if (ep->on_error && failure != FAILURE_CANCELLED) {
		bitmap_add(&worker->unreported, handle_index(ep->handle));
		worker_nudge(worker);
	}
}

void ep_fail_all(struct ucx1_worker *worker, int failure)
{
	for (uint32_t index = 0; index < worker->endpoints_end; index++) {
		if (worker->endpoints[index].stage != STAGE_FREE)
			ep_fail(&worker->endpoints[index], failure);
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
	return ep_busy(ep) || ep_has_stripes(ep);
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
		if (!(ep->flags & EP_CLOSING))
			ep->on_error(ep, ep_explain(ep), ep->user);
		count++;
	}
	return count;
}

void ep_deadline_passed(struct timer *timer)
{
	struct ucx1_ep *ep = container_of(timer, struct backlog, deadline)->ep;

	ep_fail(ep, ep->flags & EP_CLOSING ? FAILURE_CLOSE_TIMEOUT : FAILURE_DIAL_TIMEOUT);
}
