/* SPDX-License-Identifier: BSD-2-Clause */
/* A request's life: made, driven through an endpoint's pending queue, ended, released. */
#ifndef UCX1_PROTO_REQUEST_H
#define UCX1_PROTO_REQUEST_H

#include "proto/types.h"
#include "worker/detour.h"

#define KEPT_SPARES 2048 /* in a pool that is trimmed */

extern const struct ucx1_request_options request_defaults;

int request_check_options(const struct ucx1_request_options *options, uint32_t flags,
			  bool takes_unit);
struct ucx1_request *request_grow_pool(struct ucx1_worker *worker);
void request_free_pool(struct proto *proto, bool only_spare);
int request_init_data(struct ucx1_request *request, const struct ucx1_request_options *options);
int request_explain(const struct ucx1_request *request);
void request_blame(struct ucx1_request *request, uint8_t failure, bool vital);
int request_call_back(struct ucx1_pending *item, int status);

void request_bind(struct ucx1_request *request, struct ucx1_ep *ep,
		  int (*step)(struct ucx1_request *request));
int request_start(struct ucx1_request *request, struct ucx1_request **result);
void request_run(struct ucx1_request *request);
void request_settle(struct ucx1_request *request);
void request_end_posted(struct ucx1_completion *completion);
void request_stop(struct ucx1_request *request, int error);
bool request_dequeue(struct ucx1_request *request);
void request_pin(struct ucx1_request *request, uint8_t *start, size_t length,
		 enum cache_class class);
void request_unpin(struct ucx1_request *request);

int request_take_id(struct ucx1_request *request);
void request_drop_id(struct ucx1_request *request);
struct ucx1_request *request_find(const struct ucx1_ep *ep, uint64_t id);

static inline void request_free(struct ucx1_request *request)
{
	if (!request->own_storage)
		freelist_put(&request->worker->proto->spare_requests, request);
}

/* What a call that makes a request was given. */
struct call {
	const void *buffer;
	size_t length;
	const struct ucx1_request_options *options;
	enum request_kind kind;
	uint32_t flags; /* that it accepts */
};

/* Whether they ask for no more than contiguous data, maybe registered, and some of @flags. */
static HOT_INLINE bool options_are_usual(const struct ucx1_request_options *options, uint32_t flags)
{
	return !options || (options->size == sizeof(*options) &&
			    !(options->mem && mem_is_dmabuf(options->mem)) &&
			    !((options->flags & (~flags | UCX1_PIECES)) | options->datatype |
			      (flags & UCX1_WAIT_ALL ? 0 : options->unit)));
}

static HOT_INLINE bool options_are_plain(const struct ucx1_request_options *options, uint32_t flags)
{
	return !options || (options_are_usual(options, flags) && !options->mem);
}

static HOT_INLINE int request_create(struct ucx1_worker *worker, struct call call,
				     struct ucx1_request **result)
{
	const struct ucx1_request_options *options = call.options ?: &request_defaults;
	struct freelist *spare = &worker->proto->spare_requests;
	bool plain = options_are_usual(call.options, call.flags);
	struct ucx1_request *request;
	int err = 0;

	if (unlikely(!plain))
		err = request_check_options(options, call.flags,
					    call.kind == REQUEST_STREAM_RECEIVE);
	if (unlikely(err))
		return err;
	request = options->storage;
	if (request)
		request->worker = worker;
	else
		request = likely(spare->next) ? freelist_take(spare) : request_grow_pool(worker);
	if (unlikely(!request))
		return fail_memory();
	memset(&request->state, 0, REQUEST_SPAN(state, data.buffer));
	request->status = UCX1_IN_PROGRESS;
	request->flags = options->flags;
	request->kind = call.kind;
	request->own_storage = options->storage;
	request->done = options->done;
	request->user = options->user;
	request->data.buffer = (void *)call.buffer;
	request->data.length = call.length;
	*result = request;
	if (likely(plain && (call.buffer || !call.length)))
		return 0;
	err = request_init_data(request, options);
	if (err)
		request_free(request);
	return err;
}

/* Gives the program a request that has not ended yet. */
static HOT_INLINE int request_hand_over(struct ucx1_request *request, struct ucx1_request **result)
{
	request->holder = result ? HOLDER_PROGRAM : HOLDER_NOBODY;
	if (result)
		*result = request;
	return UCX1_IN_PROGRESS;
}

/* For a new, bound request that has posted all that it will, and now waits for the adapter. */
static HOT_INLINE int request_await_adapter(struct ucx1_request *request, enum protocol protocol,
					    struct ucx1_request **result)
{
	request->completion.done = request_end_posted;
	request->offset = request->data.length;
	request->message_length = request->data.length;
	request->protocol = protocol;
	request->phase = PHASE_BEGUN;
	return request_hand_over(request, result);
}

/* The peer may have seen something of it. */
static HOT_INLINE void request_begin(struct ucx1_request *request, enum protocol protocol)
{
	request->protocol = larger(request->protocol, protocol);
	if (request->phase == PHASE_UNSENT)
		request->phase = PHASE_BEGUN;
}

/* For one that has nothing pinned. Sets the key of @entry, if one covers all of it. */
static HOT_INLINE bool request_pin_whole(struct ucx1_request *request, struct sge *entry,
					 enum cache_class class)
{
	struct cache *cache = &request->worker->cache;
	const struct key *key;

	request_pin(request, entry->buffer, entry->length, class);
	if (unlikely(cache_reach(request->pinned, entry->buffer) < entry->length))
		return false;
	key = likely(request->ep->conn->rail == cache->rail) ?
		      request->pinned->mem->keys :
		      mem_key(request->pinned->mem, request->ep->conn->rail);
	entry->key = key->value;
	return key->handle;
}

/* The connection that its puts, gets or atomic take, apart from stripes. */
static HOT_INLINE int request_conn(struct ucx1_request *request, struct conn **conn)
{
	*conn = request->ep->conn;
	return unlikely(request->detours) ? detour_find(request->ep, conn) : 0;
}

/* Posts a put, or for any other kind of request a get. @rma lacks the key and the buffer. */
static HOT_INLINE int request_post(const struct ucx1_request *request, struct conn *conn,
				   const struct ucx1_iov *iov, struct rma rma)
{
	struct sge entry = { iov->buffer, iov->length, 0 };
	int err = 0;

	if (rma.form == FORM_ZCOPY && iov->mem)
		err = mem_resolve(iov, conn->rail, 0, &entry);
	rma.key = request->keys[conn->peer_rail];
	rma.data = iov->buffer;
	rma.length = iov->length;
	rma.entries = &entry;
	rma.count = 1;
	if (unlikely(request->detours) && !err)
		return detour_post(request->ep, request->kind == REQUEST_PUT ? RMA_PUT : RMA_GET,
				   (struct rma[]) { rma }, NULL);
	return err ?: request->kind == REQUEST_PUT ? conn_put(conn, &rma) : conn_get(conn, &rma);
}

/* Likewise for blocks in the request's memory, which has a key on the connection's adapter. */
static inline int request_post_run(const struct ucx1_request *request, struct conn *conn,
				   struct run *run, struct ucx1_completion *completion)
{
	run->local_key = mem_key(request->mem, conn->rail)->value;
	run->key = request->keys[conn->peer_rail];
	run->writes = request->kind == REQUEST_PUT;
	return conn->rail->transport->post_run(conn, run, completion);
}

/* How a receive that has had its whole message ends. */
static HOT_INLINE int receive_status(const struct ucx1_request *request)
{
	return request->message_length > request->data.length ? -EMSGSIZE : 0;
}

/* No list holds the request any more. A callback waits for progress. */
static HOT_INLINE void request_end(struct ucx1_request *request, int status)
{
	request->state = REQUEST_ENDING;
	if (request->done && request->holder != HOLDER_CALL) {
		request->item.resume = request_call_back;
		loop_finish_next(&request->worker->group.loop, &request->item, status);
		return;
	}
	request->status = status;
	if (request->holder == HOLDER_NOBODY)
		request_free(request);
}

#endif
