// SPDX-License-Identifier: BSD-2-Clause
#include "transport/bounce.h"
#include "transport/endpoint.h"
#include "transport/message.h"
#include "transport/op.h"
#include "transport/post.h"
#include "transport/schedule.h"

#define MAX_PARKED 64 /* while connecting */

/* Gets the endpoint a channel with room for one WQE. */
static int acquire(struct ucx1_ep *ep)
{
	struct ucx1_worker *worker = ep->worker;
	struct channel *channel;
	int err = ep->flags & EP_RC ? 0 : dci_acquire(ep);

	if (err)
		return err;
	channel = ep->channel;
	if (channel_lease(worker, channel))
		return 0;
	return ep_refuse(ep, channel->broken || !sq_idle(&channel->sq) ? &channel->room :
									 &worker->cq_waiters);
}

/* 0 if a WQE can be posted now, or parked. */
static int admit(struct ucx1_ep *ep)
{
	int err = ep->stage == STAGE_UNUSED ? ep_start(ep) : 0;

	if (err)
		return err;
	if (ep->stage == STAGE_FAILED)
		return ep_explain(ep);
	if (ep_has_line(ep))
		return ep_refuse(ep, NULL);
	if (ep->stage == STAGE_CONNECTING)
		return ep->backlog && ep->backlog->parked_count >= MAX_PARKED ?
			       ep_refuse(ep, NULL) :
			       0;
	if (ep_has_parked(ep) || (ep->flags & EP_HELD))
		return ep_refuse(ep, NULL);

	if ((ep->flags & (EP_MAY_MOVE | EP_CLOSING)) == EP_MAY_MOVE &&
	    ep_operations(ep) >= ep->worker->options.rc_threshold)
		ep_ask_to_move(ep);
	return acquire(ep);
}

/* Whether a short message could go now. */
int post_probe(struct ucx1_ep *ep)
{
	int err = admit(ep);

	return !err && ep->credits <= 0 && (ep->flags & EP_ASKED) ? -EAGAIN : err;
}

static OUT_OF_LINE int begin_slowly(struct ucx1_ep *ep, struct post *post)
{
	int err = admit(ep);

	*post = (struct post) {};
	if (err)
		return err;

	if (ep->stage == STAGE_CONNECTING) {
		if (ep_backlog(ep))
			post->parked = freelist_get(&ep->worker->spare_parked,
						    sizeof(struct parked));
		if (!post->parked)
			return fail_memory();
		post->parked->stamp = NULL;
		post->body = post->parked->body;
	} else {
		post->body = post_body(ep, sq_at(&ep->channel->sq, ep->channel->sq.head));
	}

	/* On a shared DCI only its operation says whose a WQE is. */
	if (!(ep->flags & EP_RC) && dci_is_shared(ep))
		return post_add_op(ep, post, OP_PLAIN, NULL);
	return 0;
}

/* On success the caller writes the body, and then ends or abandons the post. */
int post_begin(struct ucx1_ep *ep, struct post *post)
{
	if (!post_held_channel(ep))
		return begin_slowly(ep, post);
	*post = (struct post) { .body = post_held_body(ep), .held = true };
	return 0;
}

/* For a WQE that names the peer's memory, whose key cannot be checked until the peer is known. */
int post_begin_remote(struct ucx1_ep *ep, struct post *post)
{
	if (unlikely(ep->flags & EP_DIALLING) && ep->stage != STAGE_FAILED) {
		ep_refuse(ep, NULL);
		return -EAGAIN;
	}
	return post_begin(ep, post);
}

/* Abandons the post if it fails. */
int post_add_op(struct ucx1_ep *ep, struct post *post, enum op_kind kind,
		struct ucx1_completion *completion)
{
	if (post->op)
		op_destroy(ep->worker, post->op);
	post->op = op_create(ep, kind, completion);
	return post->op ? 0 : post_abandon(ep, post, fail_memory());
}

/* As post_add_op(), for an operation that holds a buffer from @pool until it ends. */
int post_add_buffer(struct ucx1_ep *ep, struct post *post, struct bounce_pool *pool,
		    enum op_kind kind, struct ucx1_completion *completion)
{
	int err = post_add_op(ep, post, kind, completion);

	if (err)
		return err;
	err = bounce_get(ep, pool, &post->op->buffer);
	return err ? post_abandon(ep, post, err) : 0;
}

/* Returns @err. */
int post_abandon(struct ucx1_ep *ep, struct post *post, int err)
{
	if (post->op)
		op_destroy(ep->worker, post->op);
	if (post->parked)
		freelist_put(&ep->worker->spare_parked, post->parked);
	return err;
}

static void send_wqe(struct ucx1_ep *ep, const uint8_t *end, struct wqe_control control,
		     struct fifo *ops)
{
	struct channel *channel = ep->channel;
	struct ucx1_pending *item;

	if (ops->first)
		control.flags |= MLX5_WQE_CTRL_CQ_UPDATE;
	channel_send(ep->worker, channel, end, control);
	while ((item = fifo_pop(ops)))
		channel_add_op(channel, item_op(item));
	if (channel->pool)
		dci_limit_fast_path(ep->worker, channel);
}

static OUT_OF_LINE void end_slowly(struct ucx1_ep *ep, struct post *post, const uint8_t *end,
				   struct wqe_control control)
{
	struct parked *parked = post->parked;
	struct fifo ops = {};

	if (ep->flags & EP_FENCE)
		control.flags |= MLX5_WQE_CTRL_FENCE;
	ep->flags &= ~EP_FENCE;
	if (post->op)
		fifo_push(&ops, &post->op->node);
	ep_mark_dirty(ep);

	if (parked) {
		parked->ops = ops;
		parked->control = control;
		parked->body_size = end - parked->body;
		list_init(&parked->entry);
		list_move_last(&ep->backlog->parked, &parked->entry);
		ep->backlog->parked_count++;
		ep->waiting++;
		return;
	}

	send_wqe(ep, end, control, &ops);
	if (!ep->channel->shared && !(ep->flags & EP_CLOSING) && !ep->worker->multi_threaded &&
	    !worker_frames(ep->worker) && !(ep->backlog && ep->backlog->line.first))
		ep->fast = ep->channel;
}

void post_end(struct ucx1_ep *ep, struct post *post, const uint8_t *end, struct wqe_control control)
{
	if (post->held && post_held_channel(ep))
		post_on_held(ep, end, control, post->op);
	else
		end_slowly(ep, post, end, control);
}

/* The other end may have been unknown when the message was built. */
static void name_other_end(const struct ucx1_ep *ep, struct parked *parked)
{
	uint64_t stamp;

	if (parked->stamp) {
		memcpy(&stamp, parked->stamp, sizeof(stamp));
		message_put_header(parked->stamp,
				   le64toh(stamp) | ep_connection(ep)->stamp % STAMP_STEP);
	}
	if (parked->stamp || (uint8_t)parked->control.immediate == MESSAGE_TAGGED)
		parked->control.immediate |= ep_peer_tag(ep);
}

/* Posts the oldest parked WQE. */
int post_replay(struct ucx1_ep *ep)
{
	struct backlog *backlog = ep->backlog;
	struct parked *parked = list_first(&backlog->parked, struct parked, entry);
	uint8_t *body;
	int err;

	if (timer_running(&backlog->pause))
		return ep_refuse(ep, NULL);
	err = acquire(ep);
	if (err) {
		if (err != -EAGAIN)
			ep_fail(ep, UCX1_FAILURE_LOCAL_RESOURCES);
		return err;
	}

	name_other_end(ep, parked);
	body = post_body(ep, sq_at(&ep->channel->sq, ep->channel->sq.head));
	memcpy(body, parked->body, parked->body_size);
	send_wqe(ep, body + parked->body_size, parked->control, &parked->ops);

	list_remove(&parked->entry);
	backlog->parked_count--;
	ep->waiting--;
	freelist_put(&ep->worker->spare_parked, parked);
	return 0;
}
