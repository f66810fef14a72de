/* SPDX-License-Identifier: BSD-2-Clause */
/* A request's life: made, driven through an endpoint's line, ended, released. */
#ifndef UCX1_PROTO_REQUEST_H
#define UCX1_PROTO_REQUEST_H

#include "proto/proto.h"

extern const struct ucx1_request_options request_defaults;

int request_check_options(const struct ucx1_request_options *options, uint32_t flags,
			  bool takes_unit);
struct ucx1_request *request_grow_pool(struct ucx1_worker *worker);
void request_free_pool(struct proto *proto);
COLD int request_explain(const struct ucx1_request *request);
void request_blame(struct ucx1_request *request, uint8_t failure, bool vital);
COLD void request_note_error(struct ucx1_request *request, int error);
void request_call_back(struct ucx1_request *request, int status);
void request_defer_end(struct ucx1_request *request, int status);

void request_bind(struct ucx1_request *request, struct ucx1_ep *ep,
		  int (*step)(struct ucx1_request *request));
int request_start(struct ucx1_request *request, struct ucx1_request **result);
void request_run(struct ucx1_request *request);
void request_settle(struct ucx1_request *request);
void request_stop(struct ucx1_request *request, int error);
void request_pin(struct ucx1_request *request, uint8_t *start, size_t length,
		 enum cache_class class);
void request_unpin(struct ucx1_request *request);
void request_conclude(struct ucx1_request *request);
int request_take_id(struct ucx1_request *request);
void request_drop_id(struct ucx1_request *request);
struct ucx1_request *request_find(const struct ucx1_ep *ep, uint64_t id);

static inline void request_free(struct ucx1_request *request)
{
	if (!(request->flags & REQUEST_OWN_STORAGE))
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

static HOT_INLINE int request_create(struct ucx1_worker *worker, struct call call,
				     struct ucx1_request **result)
{
	const struct ucx1_request_options *options = call.options ?: &request_defaults;
	struct freelist *spare = &worker->proto->spare_requests;
	struct ucx1_request *request;
	int err = 0;

	if (unlikely(options->size != sizeof(*options) || (options->flags & ~call.flags) ||
		     options->unit))
		err = request_check_options(options, call.flags,
					    call.kind == REQUEST_STREAM_RECEIVE);
	if (unlikely(err))
		return err;

	request = options->storage;
	if (request) {
		request->worker = worker;
		request->flags = options->flags | REQUEST_OWN_STORAGE;
	} else {
		request = likely(spare->next) ? freelist_take(spare) : request_grow_pool(worker);
		if (unlikely(!request))
			return fail_memory();
		request->flags = options->flags;
	}
	request->status = UCX1_IN_PROGRESS;
	request->kind = call.kind;
	request->protocol = PROTOCOL_NONE;
	request->done = options->done;
	request->user = options->user;
	request->offset = 0;
	request->message_length = 0;

	err = data_init(&request->data, worker, call.buffer, call.length, options);
	if (unlikely(err)) {
		request->flags |= REQUEST_RELEASED;
		request_free(request);
	}
	*result = request;
	return err;
}

/* Whether a call may take a short cut that needs no request. */
static HOT_INLINE bool options_are_plain(const struct ucx1_request_options *options)
{
	return likely(!options) || (options->size == sizeof(*options) && !options->flags &&
				    !options->datatype && !options->unit && !options->mem);
}

/* Whether request_take() can serve a call with these options. */
static HOT_INLINE bool request_is_at_hand(const struct proto *proto,
					  const struct ucx1_request_options *options)
{
	return proto->spare_requests.next &&
	       (likely(!options) || (options_are_plain(options) && !options->storage));
}

#define REQUEST_ZEROED \
	(offsetof(struct ucx1_request, data.buffer) - offsetof(struct ucx1_request, done))

_Static_assert(!UCX1_CONTIGUOUS, "zeroing a request makes its data contiguous");

/* The short way to a request for contiguous data. */
static HOT_INLINE struct ucx1_request *request_take(struct proto *proto, struct call call,
						    uint32_t flags)
{
	struct ucx1_request *request = freelist_take(&proto->spare_requests);

	request->data.buffer = (void *)call.buffer;
	request->data.length = call.length;
	request->status = UCX1_IN_PROGRESS;
	request->flags = flags;
	request->kind = call.kind;
	request->protocol = PROTOCOL_NONE;
	memset(&request->done, 0, REQUEST_ZEROED);
	if (unlikely(call.options)) {
		request->done = call.options->done;
		request->user = call.options->user;
	}
	return request;
}

/* Gives the program a request that has not ended yet. */
static HOT_INLINE int request_hand_over(struct ucx1_request *request, struct ucx1_request **result)
{
	if (result)
		*result = request;
	else
		request->flags |= REQUEST_RELEASED;
	return UCX1_IN_PROGRESS;
}

/* No list holds the request any more. A callback waits for progress. */
static HOT_INLINE void request_end(struct ucx1_request *request, int status)
{
	request->flags |= REQUEST_ENDING;
	if (request->done && !(request->flags & REQUEST_STARTING)) {
		request_defer_end(request, status);
		return;
	}
	request->status = status;
	if (request->flags & REQUEST_RELEASED)
		request_free(request);
}

#endif
