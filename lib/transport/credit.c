// SPDX-License-Identifier: BSD-2-Clause
/*
 * Half-way through its window the sender asks for more. The request travels in
 * order with the messages, so a grant means that the first half has been taken.
 * Repeats of a request carry its round; a grant for any other round is stale.
 */
#include "transport/credit.h"
#include "transport/endpoint.h"
#include "transport/message.h"
#include "transport/op.h"
#include "transport/post.h"
#include "transport/schedule.h"

#define REPEAT_AFTER 50000U /* us */
/* Each repeat takes a buffer of a peer that may only be stopped, so they thin out. */
#define QUICK_REPEATS 4
#define REPEAT_DOUBLINGS 6

static uint32_t second_half(const struct ucx1_ep *ep)
{
	return ep->worker->options.window / 2;
}

static uint32_t first_half(const struct ucx1_ep *ep)
{
	return ep->worker->options.window - second_half(ep);
}

void credit_init(struct ucx1_ep *ep)
{
	ep->credits = ep->worker->options.window ? (int32_t)first_half(ep) : INT32_MAX;
}

uint32_t credit_available(const struct ucx1_ep *ep)
{
	if (!ep->worker->options.window)
		return UINT32_MAX;
	return ep->credits + (ep->flags & EP_ASKED ? 0 : second_half(ep));
}

static uint64_t round_header(const struct ucx1_ep *ep)
{
	return CREDIT_VERSION << CREDIT_VERSION_SHIFT |
	       (uint64_t)ep->credit_round << CREDIT_ROUND_SHIFT | ep->handle;
}

static int send_request(struct ucx1_ep *ep)
{
	const struct ucx1_ioc_query_address *own = &ep->worker->address;
	struct credit_return back = {
		.key = htole64(own->out_dc_key),
		.target = htole32(own->out_dc_target),
		.lid = htole16(own->out_identity.location.lid),
		.location_flags = htole16(own->out_identity.location.flags),
	};
	struct head head = { .id = MESSAGE_CREDIT_REQUEST, .header = round_header(ep) };
	struct post post;
	int err = post_begin(ep, &post);

	if (err)
		return err;
	memcpy(back.gid, own->out_identity.location.gid, sizeof(back.gid));
	/* On RC the grant comes back the way the request went. */
	post_end(ep, &post,
		 message_add(ep->worker, post.body, head, ep->worker->header_size, &back,
			     ep->flags & EP_RC ? 0 : sizeof(back)),
		 message_control(head.id));
	ep->worker->info.credit_requests++;
	return 0;
}

static void wait_for_grant(struct ucx1_ep *ep)
{
	struct backlog *backlog = ep->backlog;
	uint32_t slow = larger(backlog->credit_repeats, QUICK_REPEATS) - QUICK_REPEATS;

	worker_start_timer(ep->worker, &backlog->credit_timer,
			   REPEAT_AFTER << smaller(slow, REPEAT_DOUBLINGS));
}

/* The endpoint has run out of ep->credits. */
int credit_obtain(struct ucx1_ep *ep)
{
	int err;

	if (ep->stage == STAGE_FAILED)
		return ep_explain(ep);
	if (!ep->worker->options.window) {
		credit_init(ep);
		return 0;
	}

	if (!(ep->flags & EP_ASKED)) {
		err = send_request(ep);
		if (err)
			return err;
		ep->flags |= EP_ASKED;
		ep->credits = (int32_t)second_half(ep);
		return 0;
	}

	if (!ep_backlog(ep))
		return fail_memory();
	if (!timer_running(&ep->backlog->credit_timer))
		wait_for_grant(ep);
	return ep_refuse(ep, NULL);
}

/* The request goes ahead of the items in line, which wait for its answer. */
void credit_repeat(struct timer *timer)
{
	struct backlog *backlog = container_of(timer, struct backlog, credit_timer);
	struct op *op = item_op(backlog->line.first);
	struct ucx1_ep *ep = backlog->ep;

	/* No message is left to send, and nothing may follow the close. */
	if ((ep->flags & EP_CLOSING) && !backlog->line.first)
		return;
	wait_for_grant(ep);
	if (ep->stage != STAGE_READY || (op && op->kind == OP_CREDIT))
		return;

	op = op_create(ep, OP_CREDIT, NULL);
	if (!op)
		return;
	fifo_insert(&backlog->line, NULL, &op->node);
	ep->fast = NULL;
	ep_wake(ep);
}

int credit_post_repeat(struct op *op)
{
	struct ucx1_ep *ep = op->ep;
	int err = 0;

	/* The grant may have come while this waited. */
	if (ep->flags & EP_ASKED) {
		err = send_request(ep);
		ep->backlog->credit_repeats += !err;
	}
	if (!err)
		op_destroy(ep->worker, op);
	return err;
}

void credit_receive_grant(struct ucx1_worker *worker, uint64_t header)
{
	struct ucx1_ep *ep = ep_find(worker, (uint32_t)header);

	if (!ep || !(ep->flags & EP_ASKED) || (header & ~CREDIT_FULL) != round_header(ep)) {
		worker->info.stale_grants++;
		return;
	}

	worker->info.grants_received++;
	ep->flags &= ~(EP_ASKED | EP_PEER_FULL);
	ep->flags |= header & CREDIT_FULL ? EP_PEER_FULL : 0;
	ep->credit_round++;
	/* What the grant covers comes back, and the second half is held in reserve again. */
	ep->credits += (int32_t)(first_half(ep) - second_half(ep));
	if (ep->backlog) {
		ep->backlog->credit_repeats = 0;
		timer_stop(&ep->backlog->credit_timer);
		ep_wake(ep);
	}
}
