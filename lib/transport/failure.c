// SPDX-License-Identifier: BSD-2-Clause
/* Failing an endpoint: ending its work, once, and saying why. */
#include "transport/channel.h"
#include "transport/endpoint.h"
#include "transport/lane.h"
#include "transport/op.h"
#include "transport/schedule.h"

/* clang-format off */
static const struct {
	int error;
	const char *reason;
} failures[FAILURES] = {
	[UCX1_FAILURE_ENDPOINT_CLOSED] = { ESHUTDOWN,
		"the peer closed its endpoint" },
	[UCX1_FAILURE_ENDPOINT_ABORTED] = { ECONNRESET,
		"the peer's endpoint failed or was cancelled" },
	[UCX1_FAILURE_ENDPOINT_REMOVED] = { ESHUTDOWN,
		"the peer's endpoint has been removed" },
	[UCX1_FAILURE_WORKER_CLOSED] = { ESHUTDOWN,
		"the peer closed its worker" },
	[UCX1_FAILURE_WORKER_DIED] = { ECONNRESET,
		"the peer's process died" },
	[UCX1_FAILURE_NO_WORKER] = { ECONNREFUSED,
		"the peer's worker no longer exists; get a new address" },
	[UCX1_FAILURE_NO_ANSWER] = { ETIMEDOUT,
		"the peer's host did not answer; check the address, the link and its ucx1.ko" },
	[UCX1_FAILURE_HOST_SILENT] = { ETIMEDOUT,
		"the peer's host has gone silent; it or a link to it is down" },
	[UCX1_FAILURE_HOST_RESTARTED] = { ENETRESET,
		"the peer's host or its ucx1.ko has restarted; get a new address" },
	[UCX1_FAILURE_ADDRESS_CHANGED] = { ENETRESET,
		"a port's address has changed; exchange worker addresses again" },
	[UCX1_FAILURE_DEVICE_LOST] = { ENODEV,
		"an RDMA device was removed or has failed, here or at the peer" },
	[UCX1_FAILURE_PEER_RESOURCES] = { ECONNREFUSED,
		"the peer has no room; check its memlock limit, max_endpoints and max_queues" },
	[UCX1_FAILURE_LOCAL_RESOURCES] = { ENOSPC,
		"no send queue could be made; check max_queues and the kernel log" },
	[UCX1_FAILURE_LOCAL_MEMLOCK] = { ENOMEM,
		"the memlock limit has no room for a send queue; raise it with ulimit -l" },
	[UCX1_FAILURE_NO_ROUTE] = { EHOSTUNREACH,
		"there is no route to the peer's GID; add one, or set device or gid_index" },
	[FAILURE_CANCELLED] = { ECANCELED,
		"the endpoint was cancelled" },
	[FAILURE_NO_ACK] = { ETIMEDOUT,
		"the peer's adapter did not acknowledge; the peer or a link to it is gone" },
	[FAILURE_REMOTE_ACCESS] = { EACCES,
		"the peer's adapter refused a remote key; its memory may have been deregistered" },
	[FAILURE_REMOTE_REQUEST] = { EREMOTEIO,
		"the peer's adapter could not carry out a request" },
	[FAILURE_LOCAL_ACCESS] = { EFAULT,
		"the adapter could not use a local buffer; was it deregistered too early?" },
	[FAILURE_QUEUE_BROKEN] = { EIO,
		"the send queue has failed" },
	[FAILURE_SHARED_DCI] = { ECONNABORTED,
		"another endpoint's error failed the DCI that they shared" },
	[FAILURE_CLOSE_TIMEOUT] = { ETIMEDOUT,
		"the work could not be delivered within close_timeout" },
	[FAILURE_PROTOCOL] = { EPROTO,
		"the peer sent a malformed message" },
	[FAILURE_DIAL_REFUSED] = { ECONNREFUSED,
		"nothing listens on that address and port" },
	[FAILURE_DIAL_REJECTED] = { ECONNREFUSED,
		"the listener rejected the connection" },
	[FAILURE_DIAL_UNREACHABLE] = { EHOSTUNREACH,
		"there is no IP route to the listener" },
	[FAILURE_DIAL_TIMEOUT] = { ETIMEDOUT,
		"the connection was not made within connect_timeout" },
	[FAILURE_DIAL_PROTOCOL] = { EPROTO,
		"the listener hung up, or is not of this release of ucx1" },
	[FAILURE_DIAL_MISMATCH] = { EHOSTUNREACH,
		"the two workers' fabric, transport, pkey, MTU, segment_size or tag_offload differ" },
};

/* clang-format on */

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

const char *failure_reason(int failure)
{
	return failures[failure].reason;
}

int ep_error(const struct ucx1_ep *ep)
{
	return -failures[ep->failure].error;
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
