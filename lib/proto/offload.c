// SPDX-License-Identifier: BSD-2-Clause
#include "proto/envelope.h"
#include "proto/expected.h"
#include "proto/incoming.h"
#include "proto/offload.h"
#include "proto/peer.h"

/* Whether an earlier receive that the adapter lacks could be owed one of this one's messages. */
static bool is_blocked(const struct ucx1_request *request)
{
	const struct proto *proto = request->worker->proto;
	const struct ucx1_request *previous;

	if (request->mask != EXACT)
		return proto->unlisted;
	previous = container_of(request->match.same.prev, struct ucx1_request, match.same);
	return proto->unlisted_wildcards || (previous != request && !previous->listed);
}

/* An eager message that is too long for its entry would fail the connection, so none may be. */
static bool suits(const struct ucx1_request *request)
{
	const struct data *data = &request->data;

	return data->type == UCX1_CONTIGUOUS && data->length <= UCX1_ZCOPY_MAX &&
	       data->length >= request->worker->group.options.segment_size;
}

static void count_unlisted(struct ucx1_request *request, int change)
{
	struct proto *proto = request->worker->proto;

	proto->unlisted += change;
	proto->unlisted_wildcards += request->mask == EXACT ? 0 : change;
}

/* For a receive that has just been posted. */
OUT_OF_LINE void offload_post(struct ucx1_request *request)
{
	struct sge buffer = { request->data.buffer, request->data.length, 0 };
	struct rail *rail = offload_rail(request->worker);

	request->pinned = NULL;
	if (suits(request) && rail->tags->has_room(rail) && !is_blocked(request))
		request->pinned = cache_get(&request->worker->cache, buffer.buffer, buffer.length,
					    CACHE_SINK);
	if (!request->pinned || cache_reach(request->pinned, buffer.buffer) < buffer.length) {
		request_unpin(request);
		count_unlisted(request, 1);
		return;
	}
	buffer.key = request->pinned->mem->keys[0].value;
	request->listed = rail->tags->add(rail,
					  (struct ucx1_match) { request->match.tag, request->mask },
					  &buffer, request);
}

static void leave_list(struct ucx1_request *request)
{
	request->listed = NULL;
	request_unpin(request);
}

/* Software has taken the receive off its queues. */
OUT_OF_LINE void offload_withdraw(struct ucx1_request *request)
{
	struct rail *rail = offload_rail(request->worker);

	if (!request->listed) {
		count_unlisted(request, -1);
		return;
	}
	rail->tags->take_back(rail, request->listed);
	leave_list(request);
}

static bool parse_offer(struct incoming *message, const struct window *window)
{
	message->flags = WIRE_RENDEZVOUS;
	message->arrived = 0;
	message->shown.length = window->length;
	message->window = *window;
	return window->length && message->send_id;
}

/* Makes a borrowed message of any of the three. With an error, it has been dealt with. */
int offload_parse(struct incoming *message, struct ucx1_worker *worker,
		  const struct tag_message *tagged)
{
	struct ucx1_message from = tagged->shown;
	bool sound = true;

	incoming_borrow(message, worker, KIND_TAG, &from);
	message->send_id = tagged->context;
	if (tagged->id == MESSAGE_TAGGED)
		message->flags = message->send_id ? WIRE_SYNC : 0;
	else if (tagged->id == MESSAGE_OFFER)
		sound = parse_offer(message, &tagged->window);
	else
		sound = envelope_parse(message) && message->kind == KIND_TAG &&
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
	} else if (incoming_is_remote(message) && ep_has_failed(from.ep)) {
		incoming_lose(message);
	}
	return 0;
}

void offload_consumed(void *receive)
{
	expected_remove(receive);
}

void offload_failed(void *receive, int error)
{
	struct ucx1_request *request = receive;

	if (request->state == REQUEST_POSTED)
		expected_remove(request);
	leave_list(request);
	request_end(request, error);
}

/* The adapter has stored the whole message, though maybe in its completion. */
static void end_stored(struct ucx1_request *request, const struct tag_message *tagged)
{
	const struct ucx1_message *from = &tagged->shown;

	if (from->data && from->data != request->data.buffer)
		memcpy(request->data.buffer, from->data, from->length);
	if (from->data && tagged->context && from->ep && peer_of_message(request->worker, from))
		peer_send_note(from->ep, WIRE_DONE, tagged->context);
	request->match.tag = from->header;
	request->message_length = from->length;
	request->offset = from->length;
	request->protocol = from->data ? PROTOCOL_ZCOPY : PROTOCOL_RENDEZVOUS;
	request_end(request, 0);
}

void offload_placed(void *receive, const struct tag_message *tagged)
{
	struct ucx1_request *request = receive;
	struct incoming message;
	int err;

	leave_list(request);
	if (tagged->id == MESSAGE_TAGGED || !tagged->shown.data) {
		end_stored(request, tagged);
		return;
	}
	err = offload_parse(&message, request->worker, tagged);
	if (err)
		request_end(request, err);
	else
		incoming_deliver(&message, request);
}
