// SPDX-License-Identifier: BSD-2-Clause
/* Puts and gets. */
#include "transport/device-memory.h"
#include "transport/memory.h"
#include "transport/op.h"
#include "transport/rma.h"
#include "transport/schedule.h"

static const struct wqe_control write_control = { .opcode = MLX5_OPCODE_RDMA_WRITE };
static const struct wqe_control read_control = { .opcode = MLX5_OPCODE_RDMA_READ };

/* One side of a put or get. */
struct remote {
	const struct ucx1_rkey *rkey;
	uint64_t address;
	int64_t length; /* or the error that finding it gave */
};

static int begin(struct ucx1_ep *ep, struct post *post, struct remote remote, size_t limit,
		 unsigned int access)
{
	struct ucx1_worker *worker = ep->worker;
	uint64_t reading = worker->info.reading;
	int err;

	if (remote.length < 0)
		return (int)remote.length;
	if ((size_t)remote.length > limit)
		return fail(-EMSGSIZE, "%zu bytes are more than the %zu of this form of put or get",
			    (size_t)remote.length, limit);
	err = rkey_check(remote.rkey, ep, remote.address, remote.length, access);
	if (!err)
		err = post_begin_remote(ep, post);
	if (err)
		return err;

	if (access == UCX1_MEM_REMOTE_READ &&
	    (must_queue(ep, &worker->read_waiters) ||
	     (reading && reading + remote.length > worker->options.read_budget)))
		return post_abandon(ep, post, ep_refuse(ep, &worker->read_waiters));
	post->body = wqe_add_remote(post->body, remote.address,
				    remote.rkey->keys[ep->peer_rail].key);
	return 0;
}

static int64_t plain_length(const void *data, size_t length)
{
	return !data && length ? fail_null("data") : (int64_t)smaller(length, INT64_MAX);
}

static void end_put(struct ucx1_ep *ep, struct post *post, const uint8_t *at)
{
	post_end(ep, post, at, write_control);
	ep->unconfirmed = true;
}

static HOT_INLINE uint8_t *add_inline(uint8_t *at, const void *data, size_t length)
{
	copy_short(wqe_inline_data(at), data, length);
	return wqe_add_inline(at, length);
}

static OUT_OF_LINE int put_short_slowly(struct ucx1_ep *ep, const void *data, size_t length,
					uint64_t address, const struct ucx1_rkey *rkey)
{
	WORKER_GUARD(ep_worker(ep));
	struct remote remote = { rkey, address, plain_length(data, length) };
	struct post post;
	int err = ep_check(ep) ?: begin(ep, &post, remote, UCX1_SHORT_MAX, UCX1_MEM_REMOTE_WRITE);

	if (err)
		return err;
	end_put(ep, &post, length ? add_inline(post.body, data, length) : post.body);
	ep_count_remote(ep, length);
	return 0;
}

static OUT_OF_LINE int put_short_bytes(struct ucx1_ep *ep, const void *data, size_t length,
				       uint64_t address, const struct ucx1_rkey *rkey)
{
	struct channel *channel = likely(ep) ? post_fast_channel(ep) : NULL;
	uint8_t *wqe, *at;
	uint32_t blocks, key;

	if (unlikely(!channel || length - 1 >= UCX1_SHORT_MAX || !data || !rkey ||
		     !rkey_fits(rkey, ep) ||
		     !range_holds(rkey->address, rkey->keys[ep->peer_rail].writable, address,
				  length)))
		return put_short_slowly(ep, data, length, address, rkey);

	key = rkey->keys[ep->peer_rail].key;
	ep->unconfirmed = true;
	ep_count_remote(ep, length);
	wqe = sq_at(&channel->sq, channel->sq.head);
	at = add_inline(wqe_add_remote(post_body(ep, wqe), address, key), data, length);
	blocks = sq_append(&channel->sq, wqe, at, write_control);
	return channel_ring(ep->worker, channel, wqe, blocks);
}

EXPORT int ucx1_put_short(struct ucx1_ep *ep, const void *data, size_t length, uint64_t address,
			  const struct ucx1_rkey *rkey)
{
	if (put_takes_word(ep, data, length, address, rkey))
		return put_word(ep, data, address, rkey);
	return put_short_bytes(ep, data, length, address, rkey);
}

EXPORT int ucx1_put_copy(struct ucx1_ep *ep, const void *data, size_t length, uint64_t address,
			 const struct ucx1_rkey *rkey)
{
	WORKER_GUARD(ep_worker(ep));
	struct remote remote = { rkey, address, plain_length(data, length) };
	struct bounce *buffer;
	struct post post;
	uint8_t *at;
	int err = ep_check(ep);

	if (!err)
		err = begin(ep, &post, remote, ep->worker->segments.size, UCX1_MEM_REMOTE_WRITE);
	if (!err)
		err = post_add_buffer(ep, &post, &ep->worker->segments, OP_PLAIN, NULL);
	if (err)
		return err;

	buffer = post.op->buffer;
	at = device_memory_add(ep->worker, &post, data, length);
	if (!at) {
		if (length)
			memcpy(buffer->data, data, length);
		at = wqe_add_buffer(post.body, buffer->data, length, buffer->key);
	}
	end_put(ep, &post, at);
	ep->worker->info.put_copy++;
	ep_count_remote(ep, length);
	return 0;
}

EXPORT int ucx1_put_zcopy(struct ucx1_ep *ep, const struct ucx1_iov *iov, size_t count,
			  uint64_t address, const struct ucx1_rkey *rkey,
			  struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));
	struct remote remote = { rkey, address, 0 };
	struct post post;
	int err = ep_check(ep);

	if (err)
		return err;
	remote.length = iov_check(ep->worker, iov, count, 0);
	err = begin(ep, &post, remote, UCX1_ZCOPY_MAX, UCX1_MEM_REMOTE_WRITE) ?:
		      post_add_op(ep, &post, OP_PLAIN, completion);
	if (err)
		return err;

	end_put(ep, &post, iov_add_buffers(ep, post.body, iov, count));
	ep->worker->info.put_zcopy++;
	ep_count_remote(ep, remote.length);
	return op_started(post.op);
}

static int end_get(struct ucx1_ep *ep, struct post *post, const uint8_t *at, size_t length)
{
	post->op->length = length;
	ep->worker->info.reading += length;
	post_end(ep, post, at, read_control);
	return op_started(post->op);
}

EXPORT int ucx1_get_copy(struct ucx1_ep *ep, void *data, size_t length, uint64_t address,
			 const struct ucx1_rkey *rkey, struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));
	struct remote remote = { rkey, address, plain_length(data, length) };
	struct bounce_pool *pool;
	struct bounce *buffer;
	struct post post;
	int err = ep_check(ep);

	if (err)
		return err;
	pool = length <= ep->worker->results.size ? &ep->worker->results : &ep->worker->segments;
	err = begin(ep, &post, remote, ep->worker->segments.size, UCX1_MEM_REMOTE_READ) ?:
		      post_add_buffer(ep, &post, pool, OP_GET, completion);
	if (err)
		return err;

	buffer = post.op->buffer;
	post.op->result = length ? data : NULL;
	ep->worker->info.get_copy++;
	ep_count_remote(ep, length);
	return end_get(ep, &post, wqe_add_buffer(post.body, buffer->data, length, buffer->key),
		       length);
}

EXPORT int ucx1_get_zcopy(struct ucx1_ep *ep, const struct ucx1_iov *iov, size_t count,
			  uint64_t address, const struct ucx1_rkey *rkey,
			  struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));
	struct remote remote = { rkey, address, 0 };
	struct post post;
	int err = ep_check(ep);

	if (err)
		return err;
	remote.length = iov_check(ep->worker, iov, count, UCX1_MEM_LOCAL_WRITE);
	err = begin(ep, &post, remote, UCX1_ZCOPY_MAX, UCX1_MEM_REMOTE_READ) ?:
		      post_add_op(ep, &post, OP_GET, completion);
	if (err)
		return err;

	ep->worker->info.get_zcopy++;
	ep_count_remote(ep, remote.length);
	return end_get(ep, &post, iov_add_buffers(ep, post.body, iov, count), remote.length);
}
