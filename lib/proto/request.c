// SPDX-License-Identifier: BSD-2-Clause
#include "proto/request.h"
#include "transport/close.h"
#include "transport/endpoint.h"
#include "transport/memory.h"
#include "transport/op.h"
#include "transport/schedule.h"

#define FIRST_IDS 64

const struct ucx1_request_options request_defaults = { .size = sizeof(request_defaults) };

int request_check_options(const struct ucx1_request_options *options, uint32_t flags,
			  bool takes_unit)
{
	struct ucx1_request_options copy = {};
	int err = read_sized(&copy, options,
			     SIZED(struct ucx1_request_options, storage, "the request's options"));

	if (!err && (copy.flags & ~flags))
		return fail(-EINVAL, "flags %#x do not apply to this call", copy.flags & ~flags);
	if (!err && copy.unit && !takes_unit)
		return fail(-EINVAL, "only a stream receive takes a unit");
	return err;
}

struct ucx1_request *request_grow_pool(struct ucx1_worker *worker)
{
	struct proto *proto = worker->proto;
	struct ucx1_request *request = malloc(sizeof(*request) + proto->area_size);

	if (!request)
		return NULL;
	request->worker = worker;
	request->next_pooled = proto->pooled;
	proto->pooled = request;
	if (proto->area_init)
		proto->area_init(request->area, proto->area_arg);
	return request;
}

void request_free_pool(struct proto *proto)
{
	while (proto->pooled) {
		struct ucx1_request *request = proto->pooled;

		proto->pooled = request->next_pooled;
		if (proto->area_cleanup)
			proto->area_cleanup(request->area, proto->area_arg);
		free(request);
	}
}

/* Sets the reason for a request that has ended with an error, and returns that. */
int request_explain(const struct ucx1_request *request)
{
	if (request->status == -EMSGSIZE && request->message_length > request->data.length)
		return fail(-EMSGSIZE, "a message of %zu bytes was truncated to its receive's %zu",
			    request->message_length, request->data.length);
	failure_explain(request->flags >> REQUEST_FAILURE_SHIFT, request->status);
	return request->status;
}

/* The request is about to end because of an endpoint's @failure. */
void request_blame(struct ucx1_request *request, uint8_t failure, bool vital)
{
	request->flags &= (1U << REQUEST_FAILURE_SHIFT) - 1;
	request->flags |= (uint32_t)failure << REQUEST_FAILURE_SHIFT;
	if (vital)
		worker_tell_loss(request->worker, failure);
}

/* A peer that closes once it has the data may outrun its adapter's acknowledgment. */
static bool may_have_served(const struct ucx1_request *request, int error)
{
	return error == -ESHUTDOWN && request->kind <= REQUEST_PUT &&
	       request->protocol != PROTOCOL_RENDEZVOUS &&
	       request->offset == request->data.length &&
	       !(request->flags & (UCX1_SYNC | REQUEST_STARTING));
}

/* For a send, put, get or atomic that is about to end with @error. */
void request_note_error(struct ucx1_request *request, int error)
{
	struct ucx1_ep *ep = request->ep;

	if (ep->stage != STAGE_FAILED || error != ep_error(ep))
		return;
	request_blame(request, ep->failure, ep->vital && !may_have_served(request, error));
	/* One that its call refuses was never the endpoint's. */
	if (!(request->flags & REQUEST_STARTING))
		ep_lose_work(ep);
}

/* Only in progress, and with no state half changed. */
void request_call_back(struct ucx1_request *request, int status)
{
	bool pooled_and_released = (request->flags & (REQUEST_RELEASED | REQUEST_OWN_STORAGE)) ==
				   REQUEST_RELEASED;

	/* Otherwise the callback may release the request, or free its storage. */
	request->status = status;
	if (unlikely(status < 0))
		request_explain(request);
	if (request->done)
		request->done(request, status, request->user);
	if (pooled_and_released)
		request_free(request);
}

static int call_back(struct ucx1_pending *item, int status)
{
	request_call_back(container_of(item, struct ucx1_request, item), status);
	return 0;
}

void request_defer_end(struct ucx1_request *request, int status)
{
	request->item.resume = call_back;
	item_finish_next(request->worker, &request->item, status);
}

static void completed(struct ucx1_completion *completion)
{
	struct ucx1_request *request = container_of(completion, struct ucx1_request, completion);

	/* In line, it may be waiting for its buffer's key to come free. */
	if (request->flags & REQUEST_QUEUED)
		ep_wake(request->ep);
	request_settle(request);
}

void request_bind(struct ucx1_request *request, struct ucx1_ep *ep,
		  int (*step)(struct ucx1_request *request))
{
	request->ep = ep;
	request->step = step;
	request->settled = request_conclude;
	request->completion = (struct ucx1_completion) { .done = completed };
	request->error = 0;
	request->end = request->data.length;
	request->id = 0;
	request->pinned = NULL;
	request->mem = request->data.type == DATA_DMABUF ? request->data.dmabuf : NULL;
	request->stripes = NULL;
	request->stripes_away = 0;
	request->message = NULL;
	request->header_length = 0;
	list_init(&request->entry);
}

/* Only a request that has failed has any. Its offset then counts bytes that never went. */
static void discard_stripes(struct ucx1_request *request)
{
	while (request->stripes) {
		struct stripe *stripe = request->stripes;

		request->stripes = stripe->next;
		request->completion.status = request->error;
		free(stripe);
	}
}

void request_settle(struct ucx1_request *request)
{
	if (request->completion.count || (request->flags & (REQUEST_QUEUED | REQUEST_AWAITING)))
		return;
	request->error = request->error ?: request->completion.status;
	discard_stripes(request);
	request->settled(request);
}

/* It stops waiting for the peer, and ends once the adapter has let go of its buffer. */
void request_stop(struct ucx1_request *request, int error)
{
	request->error = request->error ?: error;
	request->flags &= ~REQUEST_AWAITING;
	if (request->kind <= REQUEST_STREAM_SEND)
		list_remove(&request->entry);
	request_settle(request);
}

static void after_step(struct ucx1_request *request, int err)
{
	/* The peer would wait for the rest of a message for ever. QUEUED keeps it from ending. */
	if (err && request->kind <= REQUEST_STREAM_SEND && (request->flags & REQUEST_BEGUN) &&
	    !request->error && request->ep->worker)
		ep_fail(request->ep, UCX1_FAILURE_LOCAL_RESOURCES);

	request->flags &= ~REQUEST_QUEUED;
	if (err)
		request_stop(request, err);
	else
		request_settle(request);
}

static int resume(struct ucx1_pending *item, int status)
{
	struct ucx1_request *request = container_of(item, struct ucx1_request, item);
	int err;

	request->error = request->error ?: status;
	err = request->error ?: request->step(request);
	if (err == -EAGAIN)
		return err;
	after_step(request, err);
	return 0;
}

/* Takes the next step now, or in its turn. */
void request_run(struct ucx1_request *request)
{
	struct ucx1_ep *ep = request->ep;
	int err = -EAGAIN;

	request->flags |= REQUEST_QUEUED;
	if (ep->stage == STAGE_FAILED)
		err = ep_explain(ep);
	else if (ep_may_bypass_line(ep))
		err = request->step(request);

	if (err == -EAGAIN && !(request->flags & UCX1_AT_ONCE)) {
		request->item.resume = resume;
		err = ep_join_line(ep, &request->item);
		if (!err)
			return;
	}
	after_step(request, err);
}

/* The result for a call that sends: work that is done at once needs no request. */
int request_start(struct ucx1_request *request, struct ucx1_request **result)
{
	request->message_length = request->data.length;
	request->flags |= REQUEST_STARTING;
	request_run(request);
	request->flags &= ~REQUEST_STARTING;

	if (request->status == UCX1_IN_PROGRESS)
		return request_hand_over(request, result);
	request->flags |= REQUEST_RELEASED;
	request_free(request);
	return request->status;
}

static void end_if_revoked(struct ucx1_request *request)
{
	if (!cache_revoke(&request->worker->proto->cache, &request->data, request->exposure))
		return;
	list_remove(&request->entry);
	request_end(request, request->error);
}

/* Gives the request an entry that its endpoint's rail can use, if there is one to be had. */
void request_pin(struct ucx1_request *request, uint8_t *start, size_t length,
		 enum cache_class class)
{
	struct cache *cache = &request->worker->proto->cache;

	if (request->data.type == DATA_DMABUF)
		request->pinned = cache_get_dmabuf(cache, request->data.dmabuf);
	else
		request->pinned = cache_get(cache, start, length, class);
	if (request->pinned && !memory_extend(request->pinned->mem, request->ep->worker))
		request_unpin(request);
}

void request_unpin(struct ucx1_request *request)
{
	struct proto *proto = request->worker->proto;
	struct cache_entry *entry = request->pinned;
	bool destroys = entry && entry->retired && entry->users == 1;

	if (entry)
		cache_put(&proto->cache, entry);
	request->pinned = NULL;

	for (struct list *at = proto->revoking.next; destroys && at != &proto->revoking;) {
		at = at->next;
		end_if_revoked(container_of(at->prev, struct ucx1_request, entry));
	}
}

/* A failed send does not end while the peer could still read its buffer. */
void request_conclude(struct ucx1_request *request)
{
	struct proto *proto = request->worker->proto;

	request_drop_id(request);
	request_unpin(request);
	if (request->error)
		request_note_error(request, request->error);
	if (request->ep->flags & EP_CLOSING)
		ep_review(request->ep);
	if (!request->error || !(request->flags & REQUEST_EXPOSED)) {
		request_end(request, request->error);
		return;
	}
	request->flags |= REQUEST_ENDING;
	request->exposure.serial = proto->cache.serial;
	list_move_last(&proto->revoking, &request->entry);
	end_if_revoked(request);
}

static int grow_ids(struct proto *proto)
{
	uint32_t count = proto->id_count ? 2 * proto->id_count : FIRST_IDS;
	struct id_slot *ids = count ? reallocarray(proto->ids, count, sizeof(*ids)) : NULL;

	if (!ids)
		return fail_memory();
	for (uint32_t i = proto->id_count; i < count; i++)
		ids[i] = (struct id_slot) { .next_free = i + 1 < count ? i + 1 : 0 };
	proto->free_id = proto->id_count ?: 1;
	proto->id_count = count;
	proto->ids = ids;
	return 0;
}

/* A slot and its generation: no pointer goes on the wire, and a late id finds nothing. */
int request_take_id(struct ucx1_request *request)
{
	struct proto *proto = request->worker->proto;
	struct id_slot *slot;

	if (request->id)
		return 0;
	if (!proto->free_id && grow_ids(proto))
		return -ENOMEM;

	slot = &proto->ids[proto->free_id];
	slot->request = request;
	slot->generation = (slot->generation + 1) & INT32_MAX;
	request->id = (uint64_t)slot->generation << 32 | proto->free_id;
	/* A frame has room for no more. A send is answered once, so no answer comes late. */
	if (request->kind == REQUEST_TAG_SEND && worker_frames(request->worker))
		request->id = proto->free_id;
	proto->free_id = slot->next_free;
	return 0;
}

void request_drop_id(struct ucx1_request *request)
{
	struct proto *proto = request->worker->proto;
	uint32_t index = request->id;

	if (!index)
		return;
	proto->ids[index].request = NULL;
	proto->ids[index].next_free = proto->free_id;
	proto->free_id = index;
	request->id = 0;
}

/* A peer can name only what waits for it. */
struct ucx1_request *request_find(const struct ucx1_ep *ep, uint64_t id)
{
	const struct proto *proto = ep->worker->proto;
	struct ucx1_request *request;

	request = (uint32_t)id < proto->id_count ? proto->ids[(uint32_t)id].request : NULL;
	if (!request || request->id != id || request->ep != ep ||
	    !(request->flags & REQUEST_AWAITING))
		return NULL;
	return request;
}
