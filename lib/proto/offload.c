// SPDX-License-Identifier: BSD-2-Clause
#include "proto/arrive.h"
#include "proto/incoming.h"
#include "proto/offload.h"
#include "proto/peer.h"
#include "proto/tag.h"
#include "transport/endpoint.h"
#include "transport/receive.h"
#include "transport/taglist.h"

/* Whether an earlier receive that the adapter lacks could be owed one of this one's messages. */
static bool is_blocked(const struct ucx1_request *request)
{
	const struct proto *proto = request->worker->proto;
	const struct ucx1_request *previous;

	if (request->mask != EXACT)
		return proto->unlisted;
	previous = container_of(request->match.same.prev, struct ucx1_request, match.same);
	return proto->unlisted_wildcards ||
	       (previous != request && !(previous->flags & REQUEST_OFFLOADED));
}

/* An eager message that is too long for its entry would fail the connection, so none may be. */
static bool suits(const struct ucx1_request *request)
{
	const struct data *data = &request->data;

	return data->type == UCX1_CONTIGUOUS && data->length <= UCX1_ZCOPY_MAX &&
	       data->length >= request->worker->options.segment_size;
}

static void count_unlisted(struct ucx1_request *request, int change)
{
	struct proto *proto = request->worker->proto;

	proto->unlisted += change;
	proto->unlisted_wildcards += request->mask == EXACT ? 0 : change;
}

/* For a receive that has just been posted. */
void offload_post(struct ucx1_request *request)
{
	struct ucx1_worker *worker = request->worker;
	struct ucx1_iov buffer = { request->data.buffer, request->data.length, NULL };

	request->pinned = NULL;
	if (suits(request) && taglist_has_room(worker) && !is_blocked(request))
		request->pinned = cache_get(&worker->proto->cache, buffer.buffer, buffer.length,
					    CACHE_SINK);
	if (!request->pinned || cache_reach(request->pinned, buffer.buffer) < buffer.length) {
		request_unpin(request);
		count_unlisted(request, 1);
		return;
	}
	buffer.mem = request->pinned->mem;
	request->listed = taglist_add(worker,
				      (struct ucx1_match) { request->match.tag, request->mask },
				      &buffer, request);
	request->flags |= REQUEST_OFFLOADED;
}

static void leave_list(struct ucx1_request *request)
{
	request->flags &= ~REQUEST_OFFLOADED;
	request_unpin(request);
}

/* Software has taken the receive off its queues. */
void offload_withdraw(struct ucx1_request *request)
{
	if (!(request->flags & REQUEST_OFFLOADED)) {
		count_unlisted(request, -1);
		return;
	}
	taglist_take_back(request->worker, request->listed);
	leave_list(request);
}

static bool parse_rendezvous(struct incoming *message, struct ucx1_message *from)
{
	struct wire_rendezvous wire;

	if (from->length != sizeof(wire))
		return false;
	memcpy(&wire, from->data, sizeof(wire));
	from->ep = receive_find_endpoint(message->worker, be32toh(wire.handle));
	message->flags = WIRE_RENDEZVOUS;
	message->arrived = 0;
	message->shown.length = from_be32(wire.window.len);
	message->window = (struct wire_window) {
		.address = from_be64(wire.window.va),
		.length = message->shown.length,
		.keys[0] = from_be32(wire.window.rkey),
	};
	for (size_t i = 0; i < ARRAY_SIZE(wire.later_keys); i++)
		message->window.keys[i + 1] = be32toh(wire.later_keys[i]);
	return message->shown.length && message->send_id;
}

/* Makes a borrowed message of any of the three. With an error, it has been dealt with. */
static int parse(struct incoming *message, struct ucx1_worker *worker,
		 const struct framed_message *framed)
{
	struct ucx1_message from = framed->shown;
	bool sound = true;

	incoming_borrow(message, worker, KIND_TAG, &from);
	message->send_id = framed->context;
	if (framed->id == MESSAGE_TAGGED)
		message->flags = message->send_id ? WIRE_SYNC : 0;
	else if (framed->id == MESSAGE_RENDEZVOUS)
		sound = parse_rendezvous(message, &from);
	else
		sound = arrive_parse(message) && message->kind == KIND_TAG &&
			incoming_is_remote(message);
	if (!sound) {
		peer_reject(worker, &from);
		return -EPROTO;
	}
	if (!message->flags)
		return 0;

	/* The adapter has counted it, so it keeps its place even without an endpoint. */
	message->peer = from.ep ? peer_of_message(worker, &from) : NULL;
	if (incoming_is_remote(message) && !message->peer) {
		message->failure = UCX1_FAILURE_ENDPOINT_ABORTED;
		message->error = failure_error(message->failure);
	} else if (incoming_is_remote(message) && from.ep->stage == STAGE_FAILED) {
		incoming_lose(message);
	}
	return 0;
}

void offload_receive_unmatched(void *worker, const struct ucx1_message *from)
{
	struct incoming message;

	if (parse(&message, worker, container_of(from, struct framed_message, shown)) ||
	    tag_arrive(&message))
		return;
	peer_defer(worker, message.peer ? message.peer->ep : from->ep);
}

void offload_consumed(void *receive)
{
	tag_unpost(receive);
}

void offload_failed(void *receive, int error)
{
	struct ucx1_request *request = receive;

	if (request->flags & REQUEST_POSTED)
		tag_unpost(request);
	leave_list(request);
	request_end(request, error);
}

/* The adapter has stored the whole message, though maybe in its completion. */
static void end_stored(struct ucx1_request *request, const struct framed_message *framed)
{
	const struct ucx1_message *from = &framed->shown;

	if (from->data && from->data != request->data.buffer)
		memcpy(request->data.buffer, from->data, from->length);
	if (from->data && framed->context && from->ep && peer_of_message(request->worker, from))
		peer_send_note(from->ep, WIRE_DONE, framed->context);
	request->match.tag = from->header;
	request->message_length = from->length;
	request->offset = from->length;
	request->protocol = from->data ? PROTOCOL_ZCOPY : PROTOCOL_RENDEZVOUS;
	request_end(request, 0);
}

void offload_placed(void *receive, const struct framed_message *framed)
{
	struct ucx1_request *request = receive;
	struct incoming message;
	int err;

	leave_list(request);
	if (framed->id == MESSAGE_TAGGED || !framed->shown.data) {
		end_stored(request, framed);
		return;
	}
	err = parse(&message, request->worker, framed);
	if (err)
		request_end(request, err);
	else
		incoming_deliver(&message, request);
}
