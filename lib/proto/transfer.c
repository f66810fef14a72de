// SPDX-License-Identifier: BSD-2-Clause
#include "proto/request.h"
#include "proto/stripe.h"
#include "proto/transfer.h"
#include "transport/atomic.h"
#include "transport/endpoint.h"
#include "transport/rma.h"
#include "transport/schedule.h"

/* Finds registered memory for @iov and shortens it to what that reaches. May leave it without. */
static int find_memory(struct ucx1_request *request, struct ucx1_iov *iov)
{
	struct ucx1_worker *worker = request->worker;

	iov->mem = request->mem;
	if (iov->mem || iov->length < worker->options.zcopy_threshold)
		return 0;

	if (!cache_reach(request->pinned, iov->buffer)) {
		/* One key at a time, so that a transfer of any size fits any limit. */
		if (request->pinned && request->completion.count)
			return ep_refuse(request->ep, NULL);
		request_unpin(request);
		request_pin(request, iov->buffer, iov->length,
			    request->kind == REQUEST_PUT ? CACHE_SOURCE : CACHE_SINK);
	}
	if (request->pinned) {
		iov->mem = request->pinned->mem;
		iov->length = smaller(iov->length, cache_reach(request->pinned, iov->buffer));
	}
	return 0;
}

static int post_part(struct ucx1_request *request, const struct ucx1_iov *iov,
		     enum protocol protocol)
{
	struct ucx1_completion *completion = &request->completion;
	const struct ucx1_rkey *rkey = &request->rkey;
	uint64_t address = request->address;
	struct ucx1_ep *ep = request->ep;

	if (request->kind != REQUEST_PUT)
		return protocol == PROTOCOL_ZCOPY ?
			       ucx1_get_zcopy(ep, iov, 1, address, rkey, completion) :
			       ucx1_get_copy(ep, iov->buffer, iov->length, address, rkey,
					     completion);
	if (protocol == PROTOCOL_INLINE)
		return ucx1_put_short(ep, iov->buffer, iov->length, address, rkey);
	return protocol == PROTOCOL_ZCOPY ?
		       ucx1_put_zcopy(ep, iov, 1, address, rkey, completion) :
		       ucx1_put_copy(ep, iov->buffer, iov->length, address, rkey);
}

/* Posts at most @limit bytes, and advances the request's offset and address. */
int transfer_part(struct ucx1_request *request, size_t limit)
{
	enum protocol protocol = PROTOCOL_INLINE;
	struct ucx1_iov iov = {};
	uint8_t *start;
	bool striped;
	int err;

	iov.length = smaller(data_span(&request->data, request->offset, &start),
			     smaller(limit, UCX1_ZCOPY_MAX));
	iov.buffer = start;
	if (request->kind != REQUEST_PUT || iov.length > UCX1_SHORT_MAX ||
	    request->data.type == DATA_DMABUF) {
		err = find_memory(request, &iov);
		if (err)
			return err;
		protocol = iov.mem ? PROTOCOL_ZCOPY : PROTOCOL_COPIED;
		if (!iov.mem)
			iov.length = smaller(iov.length, request->worker->options.segment_size);
	}

	striped = iov.mem && stripe_suits(request->ep, iov.length);
	err = striped ? stripe_start(request, &iov) : post_part(request, &iov, protocol);
	if (err < 0)
		return err;
	request->offset += iov.length;
	request->address += iov.length;
	request->protocol = larger(request->protocol, protocol);
	request->flags |= REQUEST_BEGUN;
	return striped ? stripe_finish(request) : 0;
}

static bool is_one_short_put(const struct ucx1_request *request)
{
	return request->kind == REQUEST_PUT && request->data.type == UCX1_CONTIGUOUS &&
	       request->data.length <= UCX1_SHORT_MAX;
}

static int transfer_step(struct ucx1_request *request)
{
	int err = request->end ? ep_await_ready(request->ep) : 0;

	if (!err && (request->flags & UCX1_AT_ONCE) && !is_one_short_put(request))
		return -EAGAIN;

	if (!err)
		err = stripe_finish(request);
	while (!err && request->offset < request->end)
		err = transfer_part(request, request->end - request->offset);
	return err;
}

/* Now, because a request that waits in line would find out only after the call. */
static int check_memory(struct ucx1_request *request, const struct ucx1_ep *ep,
			struct ucx1_mem *mem)
{
	unsigned int access = request->kind == REQUEST_GET ? UCX1_MEM_LOCAL_WRITE : 0;
	struct ucx1_iov iov = { .mem = mem };
	int64_t result = 0;
	uint8_t *start;

	for (size_t at = 0; mem && result >= 0 && at < request->data.length; at += iov.length) {
		iov.length = smaller(data_span(&request->data, at, &start), UCX1_ZCOPY_MAX);
		iov.buffer = start;
		result = iov_check(ep->worker, &iov, 1, access);
	}
	return result < 0 ? (int)result : 0;
}

static OUT_OF_LINE int start_transfer(struct ucx1_ep *ep, struct call call,
				      struct ucx1_remote remote, struct ucx1_request **result)
{
	WORKER_GUARD(ep_worker(ep));
	struct ucx1_request *request;
	int err = ep_check(ep) ?: request_create(ep->worker->root, call, &request);

	if (err)
		return err;
	if (request->data.type == UCX1_PACKED)
		err = fail(-EINVAL, "a put or get cannot be UCX1_PACKED");
	else
		err = rkey_check(remote.rkey, ep, remote.address, request->data.length,
				 call.kind == REQUEST_PUT ? UCX1_MEM_REMOTE_WRITE :
							    UCX1_MEM_REMOTE_READ);
	if (!err && call.options)
		err = check_memory(request, ep, call.options->mem);
	if (err) {
		request_free(request);
		return err;
	}

	request_bind(request, ep, transfer_step);
	request->mem = call.options ? call.options->mem : NULL;
	request->rkey = *remote.rkey;
	request->address = remote.address;
	return request_start(request, result);
}

static OUT_OF_LINE int put_bytes(struct ucx1_ep *ep, const void *buffer, size_t length,
				 struct ucx1_remote to, const struct ucx1_request_options *options,
				 struct ucx1_request **request)
{
	/* A fast channel means that nothing waits, and that no lock is needed. */
	if (options_are_plain(options) && length <= UCX1_SHORT_MAX && ep && ep->fast) {
		int err = ucx1_put_short(ep, buffer, length, to.address, to.rkey);

		if (err != -EAGAIN)
			return err;
	}
	return start_transfer(ep,
			      (struct call) { buffer, length, options, REQUEST_PUT, UCX1_AT_ONCE },
			      to, request);
}

EXPORT int ucx1_put(struct ucx1_ep *ep, const void *buffer, size_t length, struct ucx1_remote to,
		    const struct ucx1_request_options *options, struct ucx1_request **request)
{
	if (put_takes_word(ep, buffer, length, to.address, to.rkey) && options_are_plain(options))
		return put_word(ep, buffer, to.address, to.rkey);
	return put_bytes(ep, buffer, length, to, options, request);
}

static void end_single(struct ucx1_completion *completion)
{
	struct ucx1_request *request = container_of(completion, struct ucx1_request, completion);

	if (unlikely(completion->status))
		request_note_error(request, completion->status);
	request_end(request, completion->status);
}

/* For one WQE that is posted at once. Nothing but its completion can then reach the request. */
static HOT_INLINE struct ucx1_request *take_single(struct ucx1_ep *ep, struct call call)
{
	struct ucx1_request *request = request_take(ep->worker->proto, call, REQUEST_BEGUN);

	request->offset = call.length;
	request->message_length = call.length;
	request->ep = ep;
	request->completion = (struct ucx1_completion) { .done = end_single };
	return request;
}

EXPORT int ucx1_get(struct ucx1_ep *ep, void *buffer, size_t length, struct ucx1_remote from,
		    const struct ucx1_request_options *options, struct ucx1_request **request_out)
{
	struct call call = { buffer, length, options, REQUEST_GET, UCX1_AT_ONCE };
	struct ucx1_request *request;

	if (!get_is_small(ep, buffer, length, from.address, from.rkey) ||
	    length >= ep->worker->options.zcopy_threshold ||
	    !request_is_at_hand(ep->worker->proto, options))
		return start_transfer(ep, call, from, request_out);

	request = take_single(ep, call);
	request->protocol = PROTOCOL_COPIED;
	get_small(ep, buffer, length, from, &request->completion);
	return request_hand_over(request, request_out);
}

static int atomic_step(struct ucx1_request *request)
{
	int err = ep_await_ready(request->ep);

	if (!err && (request->flags & UCX1_AT_ONCE) && request->atomic.result)
		return -EAGAIN;
	if (!err)
		err = ucx1_atomic(request->ep, &request->atomic, request->address, &request->rkey,
				  request->atomic.result ? &request->completion : NULL);
	if (err < 0)
		return err;
	request->offset = request->atomic.width;
	request->flags |= REQUEST_BEGUN;
	return 0;
}

static OUT_OF_LINE int start_atomic(struct ucx1_ep *ep, const struct ucx1_atomic *atomic,
				    struct ucx1_remote at,
				    const struct ucx1_request_options *options,
				    struct ucx1_request **request_out)
{
	WORKER_GUARD(ep_worker(ep));
	struct call call = { NULL, 0, options, REQUEST_ATOMIC, UCX1_AT_ONCE };
	struct ucx1_request *request;
	int err = ep_check(ep) ?: atomic_check(ep, atomic, at.address, at.rkey);

	if (!err)
		err = request_create(ep->worker->root, call, &request);
	if (err)
		return err;

	request->data.length = atomic->width;
	request_bind(request, ep, atomic_step);
	request->atomic = *atomic;
	request->rkey = *at.rkey;
	request->address = at.address;
	return request_start(request, request_out);
}

EXPORT FLATTEN int ucx1_atomic_request(struct ucx1_ep *ep, const struct ucx1_atomic *atomic,
				       struct ucx1_remote at,
				       const struct ucx1_request_options *options,
				       struct ucx1_request **request_out)
{
	struct call call = { NULL, sizeof(uint64_t), options, REQUEST_ATOMIC, 0 };
	struct ucx1_request *request;

	if (!atomic_can_fetch(ep, atomic, at) || !request_is_at_hand(ep->worker->proto, options))
		return start_atomic(ep, atomic, at, options, request_out);

	request = take_single(ep, call);
	atomic_post_fetch(ep, atomic, at, &request->completion);
	return request_hand_over(request, request_out);
}
