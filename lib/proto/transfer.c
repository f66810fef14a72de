// SPDX-License-Identifier: BSD-2-Clause
#include "proto/request.h"
#include "proto/stripe.h"
#include "proto/transfer.h"
#include "worker/pending.h"

/* Finds registered memory for @iov and shortens it to what that reaches. May leave it without. */
static int find_memory(struct ucx1_request *request, struct ucx1_iov *iov)
{
	iov->mem = request->mem;
	if (iov->mem || iov->length < request->worker->group.options.zcopy_threshold)
		return 0;
	if (!cache_reach(request->pinned, iov->buffer)) {
		/* One key at a time, so that a transfer of any size fits any limit. */
		if (request->pinned && request->completion.count)
			return conn_refuse(request->ep->conn, NULL);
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

/*
 * Posts @length contiguous bytes at the request's offset to an adapter, and returns their form.
 * An error, with nothing posted, if they cannot go now and in one piece.
 */
static HOT_INLINE int post_whole(struct ucx1_request *request, uint32_t key, size_t length,
				 bool puts)
{
	const struct ucx1_options *options = &request->worker->group.options;
	struct ucx1_iov iov = { (uint8_t *)request->data.buffer + request->offset, length,
				request->mem };
	struct rma rma = { FORM_ZCOPY,
			   key,
			   request->address,
			   iov.buffer,
			   length,
			   .count = 1,
			   .completion = &request->completion };
	struct conn *conn = request->ep->conn;
	struct sge entry = { iov.buffer, length, 0 };
	int err;

	if (unlikely(length > UCX1_ZCOPY_MAX || ep_would_stripe(request->ep, length)))
		return NOT_QUICK;
	if (iov.mem) {
		if (unlikely(mem_resolve(&iov, conn->rail, puts ? 0 : UCX1_MEM_LOCAL_WRITE,
					 &entry)))
			return NOT_QUICK;
	} else if (length >= options->zcopy_threshold) {
		if (unlikely(!request_pin_whole(request, &entry, puts ? CACHE_SOURCE : CACHE_SINK)))
			return NOT_QUICK;
	} else if (!puts && length <= options->segment_size) {
		rma.form = FORM_COPY;
		err = conn_get(conn, &rma);
		return err < 0 ? err : FORM_COPY;
	} else {
		return NOT_QUICK;
	}
	rma.entries = &entry;
	err = puts ? conn_put(conn, &rma) : conn_get(conn, &rma);
	return err < 0 ? err : FORM_ZCOPY;
}

/* Posts at most @limit bytes, and advances the request's offset and address. */
OUT_OF_LINE FLATTEN int transfer_part(struct ucx1_request *request, size_t limit)
{
	struct rma rma = { .address = request->address, .completion = &request->completion };
	struct ucx1_iov iov = {};
	struct conn *conn;
	uint8_t *start;
	bool striped;
	int err = request_conn(request, &conn);

	if (err)
		return err;
	iov.length = smaller(data_span(&request->data, request->offset, &start),
			     smaller(limit, UCX1_ZCOPY_MAX));
	iov.buffer = start;
	if (conn->rail->local) {
		rma.form = request->kind == REQUEST_PUT && iov.length <= UCX1_SHORT_MAX ?
				   FORM_SHORT :
				   FORM_ZCOPY;
	} else if (request->kind != REQUEST_PUT || iov.length > UCX1_SHORT_MAX ||
		   request->data.type == DATA_DMABUF) {
		err = find_memory(request, &iov);
		if (err)
			return err;
		rma.form = iov.mem ? FORM_ZCOPY : FORM_COPY;
		if (!iov.mem)
			iov.length = smaller(iov.length,
					     request->worker->group.options.segment_size);
	}
	striped = iov.mem && ep_would_stripe(request->ep, iov.length);
	err = striped ? stripe_start(request, &iov) : request_post(request, conn, &iov, rma);
	if (err < 0)
		return err;
	request->offset += iov.length;
	request->address += iov.length;
	request_begin(request, protocol_of(rma.form));
	return striped ? stripe_finish(request) : 0;
}

/* As transfer_part(), for a receive. */
OUT_OF_LINE FLATTEN int transfer_read(struct ucx1_request *request, size_t limit)
{
	const struct conn *conn = request->ep->conn;
	int form = NOT_QUICK;

	if (likely(request->data.type == UCX1_CONTIGUOUS && !conn->rail->local && !request->pinned))
		form = post_whole(request, request->keys[conn->peer_rail], limit, false);
	if (unlikely(form < 0))
		return form == NOT_QUICK ? transfer_part(request, limit) : form;
	request->offset += limit;
	request->address += limit;
	return 0;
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

static int atomic_step(struct ucx1_request *request)
{
	struct rma rma = {
		.address = request->address,
		.completion = request->atomic.result ? &request->completion : NULL,
	};
	struct conn *conn;
	int err = ep_await_ready(request->ep) ?: request_conn(request, &conn);

	if (err || ((request->flags & UCX1_AT_ONCE) && request->atomic.result))
		return err ?: -EAGAIN;
	rma.key = request->keys[conn->peer_rail];
	err = request->detours ? detour_post(request->ep, RMA_ATOMIC, &rma, &request->atomic) :
				 conn_atomic(conn, &request->atomic, &rma);
	if (err < 0)
		return err;
	request->offset = request->atomic.width;
	request_begin(request, PROTOCOL_NONE);
	return 0;
}

/* Checks the remote key, and takes from it the keys for the endpoint's connection and lanes. */
int transfer_take_keys(struct ucx1_request *request, const struct ucx1_rkey *rkey)
{
	enum rma_kind kind = request->kind == REQUEST_ATOMIC ? RMA_ATOMIC : RMA_GET;
	const struct lanes *lanes;
	struct conn *conn;
	uint32_t *key;
	int err;

	request->detours = detour_is_needed(request->ep, rkey, kind) ||
			   (request->ep->conn->rail->local && request->data.type == DATA_DMABUF);
	err = request_conn(request, &conn);
	if (err)
		return err;
	key = &request->keys[conn->peer_rail];
	request->step = request->kind == REQUEST_ATOMIC ? atomic_step : transfer_step;
	if (request->kind == REQUEST_ATOMIC)
		return rkey_check_atomic(conn, &request->atomic,
					 (struct ucx1_remote) { request->address, rkey }, key);
	lanes = rkey ? ep_lanes(request->ep) : NULL;
	for (uint32_t i = 0; lanes && i < lanes->count; i++) {
		const struct address *address = &lanes->lanes[i].address;
		const struct rkey_record *record = rkey_find(rkey, address->pd);

		request->keys[address->rail] = record && record->access ? record->key : 0;
	}
	return rkey_check(rkey, conn, request->address, request->data.length,
			  request->kind == REQUEST_PUT ? UCX1_MEM_REMOTE_WRITE :
							 UCX1_MEM_REMOTE_READ,
			  key);
}

/* The first step on an endpoint that was dialling, and so did not know its peer. */
static int step_once_dialled(struct ucx1_request *request)
{
	int err = request->end ? ep_await_ready(request->ep) : 0;

	return err ?: transfer_take_keys(request, &request->rkey) ?: request->step(request);
}

/* Now, because a request that has to wait would find out only after the call. */
static int check_memory(struct ucx1_request *request)
{
	unsigned int access = request->kind == REQUEST_GET ? UCX1_MEM_LOCAL_WRITE : 0;
	struct ucx1_iov iov = { .mem = request->mem };
	struct sge entry;
	struct conn *conn;
	uint8_t *start;
	int err = request_conn(request, &conn);

	for (size_t at = 0; !err && at < request->data.length; at += iov.length) {
		iov.length = smaller(data_span(&request->data, at, &start), UCX1_ZCOPY_MAX);
		iov.buffer = start;
		err = mem_resolve(&iov, conn->rail, access, &entry);
	}
	return err;
}

static OUT_OF_LINE FLATTEN int start_in_steps(struct ucx1_request *request,
					      const struct ucx1_rkey *rkey,
					      struct ucx1_request **result)
{
	int err = transfer_take_keys(request, rkey) ?: request->mem ? check_memory(request) : 0;

	if (err) {
		request_unpin(request);
		request_free(request);
		return err;
	}
	if (unlikely(request->ep->conn->state == CONN_DIALLING)) {
		request->rkey = *rkey;
		request->step = step_once_dialled;
	}
	return request_start(request, result);
}

/* Whether work may go to the connection without joining the pending queue. */
static HOT_INLINE bool may_go_at_once(const struct ucx1_ep *ep)
{
	return ep->direct && ep->conn->state == CONN_READY;
}

/* Posts a new request's work to an adapter, and returns its protocol, or else an error. */
static HOT_INLINE int post_at_once(struct ucx1_request *request, enum request_kind kind,
				   const struct ucx1_atomic *atomic, struct ucx1_remote remote)
{
	struct rma rma = { .address = remote.address, .completion = &request->completion };
	unsigned int access = kind == REQUEST_PUT ? UCX1_MEM_REMOTE_WRITE : UCX1_MEM_REMOTE_READ;
	struct conn *conn = request->ep->conn;
	size_t length = request->data.length;
	int form;

	if (unlikely(!may_go_at_once(request->ep) || conn->rail->local || request->flags))
		return NOT_QUICK;
	if (atomic) {
		if (!atomic->result || !rkey_allows_atomic(conn, atomic, remote, &rma.key))
			return NOT_QUICK;
		return conn_atomic(conn, atomic, &rma) < 0 ? NOT_QUICK : PROTOCOL_NONE;
	}
	if (unlikely(request->data.type != UCX1_CONTIGUOUS ||
		     length <= (kind == REQUEST_PUT ? UCX1_SHORT_MAX : 0) ||
		     !rkey_allows(remote.rkey, conn, remote.address, length, access, &rma.key)))
		return NOT_QUICK;
	form = post_whole(request, rma.key, length, kind == REQUEST_PUT);
	return form < 0 ? form : (int)protocol_of(form);
}

static HOT_INLINE int start(struct ucx1_ep *ep, struct call call, const struct ucx1_atomic *atomic,
			    struct ucx1_remote remote, struct ucx1_request **result)
{
	struct ucx1_request *request;
	int protocol, err = request_create(ep->worker, call, &request);

	if (unlikely(err))
		return err;
	if (atomic)
		request->data.length = atomic->width;
	request_bind(request, ep, NULL);
	request->address = remote.address;
	request->mem = call.options && !atomic ? call.options->mem : NULL;
	protocol = post_at_once(request, call.kind, atomic, remote);
	if (likely(protocol >= 0))
		return request_await_adapter(request, protocol, result);
	if (atomic)
		request->atomic = *atomic;
	return start_in_steps(request, remote.rkey, result);
}

/* A put that is copied has ended when it is posted, and needs no request. */
static HOT_INLINE bool put_copy(struct conn *conn, struct rma rma, const struct ucx1_rkey *rkey)
{
	return rma.data &&
	       rkey_allows(rkey, conn, rma.address, rma.length, UCX1_MEM_REMOTE_WRITE, &rma.key) &&
	       !conn_put(conn, &rma);
}

static OUT_OF_LINE FLATTEN int put(struct ucx1_ep *ep, const void *buffer, size_t length,
				   uint64_t address, const struct ucx1_rkey *rkey,
				   const struct ucx1_request_options *options,
				   struct ucx1_request **request)
{
	WORKER_GUARD(ep_worker(ep));
	struct call call = { buffer, length, options, REQUEST_PUT, UCX1_AT_ONCE };
	struct rma rma = { length <= UCX1_SHORT_MAX ? FORM_SHORT : FORM_COPY, .address = address,
			   .data = (void *)buffer, .length = length };
	int err = ep_check(ep);

	if (unlikely(err))
		return err;
	if ((rma.form == FORM_SHORT ||
	     (length <= ep->worker->group.options.segment_size &&
	      (length < ep->worker->group.options.zcopy_threshold || ep->conn->rail->local))) &&
	    length && may_go_at_once(ep) && options_are_plain(options, 0) &&
	    put_copy(ep->conn, rma, rkey))
		return 0;
	return start(ep, call, NULL, (struct ucx1_remote) { address, rkey }, request);
}

EXPORT FLATTEN int ucx1_put(struct ucx1_ep *ep, const void *buffer, size_t length,
			    struct ucx1_remote to, const struct ucx1_request_options *options,
			    struct ucx1_request **request)
{
	struct rma rma = { FORM_SHORT, .address = to.address, .data = (void *)buffer,
			   .length = length, .quick = true };

	if (length - 1 < UCX1_SHORT_MAX && likely(ep && ep->quick) &&
	    options_are_plain(options, 0) && likely(put_copy(ep->conn, rma, to.rkey)))
		return 0;
	return put(ep, buffer, length, to.address, to.rkey, options, request);
}

EXPORT FLATTEN int ucx1_get(struct ucx1_ep *ep, void *buffer, size_t length,
			    struct ucx1_remote from, const struct ucx1_request_options *options,
			    struct ucx1_request **request)
{
	WORKER_GUARD(ep_worker(ep));
	struct call call = { buffer, length, options, REQUEST_GET, UCX1_AT_ONCE };

	return ep_check(ep) ?: start(ep, call, NULL, from, request);
}

EXPORT FLATTEN int ucx1_atomic_request(struct ucx1_ep *ep, const struct ucx1_atomic *atomic,
				       struct ucx1_remote at,
				       const struct ucx1_request_options *options,
				       struct ucx1_request **request)
{
	WORKER_GUARD(ep_worker(ep));
	struct call call = { NULL, 0, options, REQUEST_ATOMIC, UCX1_AT_ONCE };
	struct rma rma = { .address = at.address };
	int err = ep_check(ep) ?: atomic ? 0 : fail_null("atomic");

	if (unlikely(err))
		return err;
	if (!atomic->result && may_go_at_once(ep) && options_are_plain(options, 0) &&
	    rkey_allows_atomic(ep->conn, atomic, at, &rma.key) &&
	    !conn_atomic(ep->conn, atomic, &rma))
		return 0;
	return start(ep, call, atomic, at, request);
}
