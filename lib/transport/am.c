// SPDX-License-Identifier: BSD-2-Clause
/* Sending active messages. */
#include "transport/am.h"
#include "transport/credit.h"
#include "transport/device-memory.h"
#include "transport/memory.h"
#include "transport/op.h"

int am_check_id(unsigned int id)
{
	if (id >= UCX1_AM_IDS)
		return fail(-EINVAL, "message id %u is not below UCX1_AM_IDS (%d)", id,
			    UCX1_AM_IDS);
	return 0;
}

static int too_long(size_t length, size_t limit, const char *form)
{
	return fail(-EMSGSIZE, "%zu bytes are more than the %zu of a %s message", length, limit,
		    form);
}

EXPORT int ucx1_am_set_handler(struct ucx1_worker *worker, unsigned int id,
			       ucx1_am_handler *handler, void *arg)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker) ?: am_check_id(id);

	if (err)
		return err;
	for_each_rail(rail, worker)
		rail->handlers[id] = (struct handler) { handler, arg };
	return 0;
}

static int begin(struct ucx1_ep *ep, struct post *post)
{
	int err = ep->credits > 0 ? 0 : credit_obtain(ep);

	return err ?: post_begin(ep, post);
}

/* For a message that is sure to go, whose head starts at @start. */
static void stamp(struct ucx1_ep *ep, struct post *post, unsigned int id, uint8_t *start)
{
	if (!message_has_stamp(ep, id))
		return;
	message_put_stamp(ep, start + ep->worker->header_size);
	if (post->parked)
		post->parked->stamp = start + ep->worker->header_size;
}

static uint8_t *add_inline(struct ucx1_ep *ep, struct post *post, struct head head,
			   const void *data, size_t length)
{
	stamp(ep, post, head.id, wqe_inline_data(post->body));
	return message_add(ep->worker, post->body, head, message_lead(ep, head.id), data, length);
}

/* For a message whose payload is in the post's bounce buffer. */
static uint8_t *add_copied(struct ucx1_ep *ep, struct post *post, struct head head, size_t length)
{
	struct bounce *buffer = post->op->buffer;
	size_t total = message_lead(ep, head.id) + length;
	uint8_t *at = NULL;

	message_put_head(ep->worker, buffer->data, head);
	stamp(ep, post, head.id, buffer->data);
	/* A parked stamp has yet to be completed. */
	if (!post->parked)
		at = device_memory_add(ep->worker, post, buffer->data, total);
	return at ?: wqe_add_buffer(post->body, buffer->data, total, buffer->key);
}

static void end(struct ucx1_ep *ep, struct post *post, const uint8_t *at, unsigned int id,
		size_t length)
{
	struct wqe_control control = message_control(ep_peer_tag(ep) | id);

	if (id == MESSAGE_RENDEZVOUS)
		control = (struct wqe_control) { .opcode = MLX5_OPCODE_SEND };
	if (post->parked)
		ep->backlog->longest_message = larger(ep->backlog->longest_message, length);
	ep->credits--;
	post_end(ep, post, at, control);
}

/* 0 if a message can go now. */
int am_probe(struct ucx1_ep *ep)
{
	struct post post;
	int err = begin(ep, &post);

	return err ?: post_abandon(ep, &post, 0);
}

int am_short(struct ucx1_ep *ep, struct head head, const void *data, size_t length)
{
	struct post post;
	int err = ep_check(ep);

	if (err)
		return err;
	if (length > UCX1_SHORT_MAX)
		return too_long(length, UCX1_SHORT_MAX, "short");
	if (!data && length)
		return fail_null("data");
	err = begin(ep, &post);
	if (err)
		return err;

	end(ep, &post, add_inline(ep, &post, head, data, length), head.id, length);
	ep_count_message(ep, length);
	return 0;
}

static OUT_OF_LINE int am_short_slowly(struct ucx1_ep *ep, unsigned int id, uint64_t header,
				       const void *data, size_t length)
{
	WORKER_GUARD(ep_worker(ep));

	return am_check_id(id) ?: am_short(ep, plain_head(id, header), data, length);
}

static OUT_OF_LINE int am_short_bytes(struct ucx1_ep *ep, unsigned int id, uint64_t header,
				      const void *data, size_t length)
{
	struct channel *channel = am_fast_channel(ep, data, length);

	if (unlikely(!channel || id >= UCX1_AM_IDS))
		return am_short_slowly(ep, id, header, data, length);
	return am_send_fast(ep, channel, id, header, data, length);
}

EXPORT int ucx1_am_short(struct ucx1_ep *ep, unsigned int id, uint64_t header, const void *data,
			 size_t length)
{
	if (am_takes_word(ep, data, length) && likely(id < UCX1_AM_IDS))
		return am_send_word(ep, id, header, data);
	return am_short_bytes(ep, id, header, data, length);
}

EXPORT int ucx1_am_short_iov(struct ucx1_ep *ep, unsigned int id, uint64_t header,
			     const struct iovec *iov, size_t count)
{
	uint8_t gathered[UCX1_SHORT_MAX];
	size_t length = 0;

	if (count > UCX1_IOV_MAX)
		return fail(-EINVAL, "%zu buffers are more than UCX1_IOV_MAX (%d)", count,
			    UCX1_IOV_MAX);
	for (size_t i = 0; i < count; i++) {
		if (!iov || (!iov[i].iov_base && iov[i].iov_len))
			return fail_null("a buffer");
		if (iov[i].iov_len > sizeof(gathered) - length)
			return too_long(length + iov[i].iov_len, UCX1_SHORT_MAX, "short");
		copy_short(gathered + length, iov[i].iov_base, iov[i].iov_len);
		length += iov[i].iov_len;
	}
	return ucx1_am_short(ep, id, header, length ? gathered : NULL, length);
}

int am_copy(struct ucx1_ep *ep, struct head head, ucx1_pack_fn *pack, void *arg)
{
	struct post post;
	size_t length;
	int err = ep_check(ep);

	if (!err)
		err = pack ? begin(ep, &post) : fail_null("pack");
	if (!err)
		err = post_add_buffer(ep, &post, &ep->worker->segments, OP_PLAIN, NULL);
	if (err)
		return err;

	length = pack(post.op->buffer->data + message_lead(ep, head.id), ep->max_message, arg);
	if (length > ep->max_message)
		return post_abandon(ep, &post, too_long(length, ep->max_message, "copied"));
	end(ep, &post, add_copied(ep, &post, head, length), head.id, length);
	ep->worker->info.am_copy++;
	ep_count_message(ep, length);
	return 0;
}

/* False, with nothing sent, unless these bytes can be copied and go with no further thought. */
bool am_try_copy(struct ucx1_ep *ep, struct head head, const void *data, size_t length)
{
	struct ucx1_worker *worker = ep->worker;
	struct post post = {};
	uint8_t *at;

	if (!post_held_channel(ep) || ep->credits <= 0 || length > ep->max_message ||
	    !post_has_spares(worker, &worker->segments))
		return false;

	post.op = post_take_op(ep, &worker->segments, OP_PLAIN, NULL);
	post.body = post_held_body(ep);
	memcpy(post.op->buffer->data + message_lead(ep, head.id), data, length);
	at = add_copied(ep, &post, head, length);

	ep->credits--;
	worker->info.am_copy++;
	ep_count_message(ep, length);
	post_on_held(ep, at, message_control(ep_peer_tag(ep) | head.id), post.op);
	return true;
}

int am_zcopy(struct ucx1_ep *ep, struct head head, const struct ucx1_iov *iov, size_t count,
	     struct ucx1_completion *completion)
{
	struct ucx1_iov copied = {};
	struct post post;
	int64_t length;
	uint8_t *at;
	int err = ep_check(ep);

	if (err)
		return err;
	if (count && count <= UCX1_IOV_MAX && iov && !iov->mem) {
		copied = *iov++;
		count--;
	}
	if (copied.length > UCX1_INLINE_MAX)
		return fail(-EMSGSIZE, "an unregistered first buffer has %d bytes at most, not %zu",
			    UCX1_INLINE_MAX, copied.length);
	if (copied.length && !copied.buffer)
		return fail_null("a buffer");
	length = iov_check(ep->worker, iov, count, 0);
	if (length < 0)
		return (int)length;
	length += (int64_t)copied.length;
	if (length > ep->max_message)
		return too_long(length, ep->max_message, "zero-copy");

	err = begin(ep, &post) ?: post_add_op(ep, &post, OP_PLAIN, completion);
	if (err)
		return err;
	at = add_inline(ep, &post, head, copied.buffer, copied.length);
	end(ep, &post, iov_add_buffers(ep, at, iov, count), head.id, length);
	ep->worker->info.am_zcopy++;
	ep_count_message(ep, length);
	return op_started(post.op);
}

EXPORT int ucx1_am_copy(struct ucx1_ep *ep, unsigned int id, uint64_t header, ucx1_pack_fn *pack,
			void *arg)
{
	WORKER_GUARD(ep_worker(ep));

	return am_check_id(id) ?: am_copy(ep, plain_head(id, header), pack, arg);
}

EXPORT int ucx1_am_zcopy(struct ucx1_ep *ep, unsigned int id, uint64_t header,
			 const struct ucx1_iov *iov, size_t count,
			 struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));

	return am_check_id(id) ?: am_zcopy(ep, plain_head(id, header), iov, count, completion);
}
