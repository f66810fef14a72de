// SPDX-License-Identifier: BSD-2-Clause
#include "proto/active.h"
#include "proto/arrive.h"
#include "proto/fetch.h"
#include "proto/incoming.h"
#include "proto/peer.h"
#include "proto/stream.h"
#include "proto/tag.h"
#include "transport/endpoint.h"

/* Takes @length bytes off the front of the payload. NULL if there are fewer. */
static const void *take(struct incoming *message, size_t length)
{
	const uint8_t *start = message->shown.data;

	if (message->arrived < length)
		return NULL;
	message->shown.data = start + length;
	message->arrived -= length;
	return start;
}

static bool fits_its_kind(const struct incoming *message)
{
	static const uint16_t allowed[] = {
		[KIND_TAG] = WIRE_RENDEZVOUS | WIRE_SYNC,
		[KIND_ACTIVE] = WIRE_RENDEZVOUS | WIRE_REPLY,
		[KIND_STREAM] = WIRE_RENDEZVOUS,
	};
	const struct ucx1_incoming *shown = &message->shown;

	if (message->flags & ~allowed[message->kind])
		return false;
	if (message->kind == KIND_ACTIVE)
		return shown->tag < UCX1_RECEIVER_IDS && shown->header_length <= UCX1_AM_HEADER_MAX;
	return !shown->header_length && (message->kind == KIND_TAG || incoming_is_remote(message));
}

/* For a borrowed message that starts with an envelope. False if it makes no sense. */
bool arrive_parse(struct incoming *message)
{
	const void *bytes = take(message, sizeof(struct wire_envelope));
	struct ucx1_incoming *shown = &message->shown;
	struct wire_envelope envelope;

	if (!bytes)
		return false;
	memcpy(&envelope, bytes, sizeof(envelope));
	if (le16toh(envelope.kind) > KIND_STREAM)
		return false;
	message->kind = le16toh(envelope.kind);
	message->flags = le16toh(envelope.flags);
	shown->length = le64toh(envelope.length);
	shown->header_length = le32toh(envelope.header_length);
	if (message->flags & (WIRE_SYNC | WIRE_RENDEZVOUS))
		message->send_id = le64toh(envelope.send_id);

	if (incoming_is_remote(message)) {
		bytes = take(message, sizeof(struct wire_window));
		if (!bytes)
			return false;
		message->window = window_from_wire(bytes);
	}
	shown->header = take(message, shown->header_length);
	if (!shown->header || !fits_its_kind(message))
		return false;
	if (!shown->header_length)
		shown->header = NULL;

	if (incoming_is_remote(message))
		return !message->arrived && shown->length && message->send_id;
	return message->arrived <= shown->length &&
	       shown->length <= (message->kind == KIND_ACTIVE ? WIRE_ACTIVE_MAX : WIRE_EAGER_MAX);
}

static bool dispatch(struct incoming *message)
{
	if (message->kind == KIND_TAG)
		return tag_arrive(message);
	return message->kind == KIND_ACTIVE ? active_arrive(message) : stream_arrive(message);
}

void arrive_first(void *worker, const struct ucx1_message *from)
{
	struct incoming message;

	incoming_borrow(&message, worker, KIND_TAG, from);
	if (!arrive_parse(&message) || (message.kind == KIND_TAG && worker_frames(worker))) {
		peer_reject(worker, from);
		return;
	}
	if (message.flags || !incoming_is_whole(&message)) {
		message.peer = peer_of_message(worker, from);
		if (!message.peer)
			return;
		if (message.peer->assembling) {
			peer_reject(worker, from);
			return;
		}
		/* It cannot be fetched any more, but keeps its place. */
		if (incoming_is_remote(&message) && from->ep->stage == STAGE_FAILED)
			incoming_lose(&message);
	}
	if (dispatch(&message))
		return;
	/* There may never be room for one of any length. */
	if (message.shown.length > WIRE_EAGER_MAX && !incoming_is_remote(&message)) {
		message.worker->shown->dropped++;
		ep_reject(from->ep, UCX1_FAILURE_LOCAL_RESOURCES);
	} else {
		peer_defer(worker, from->ep);
	}
}

void arrive_more(void *worker, const struct ucx1_message *from)
{
	struct peer *peer = peer_of_message(worker, from);
	struct incoming *message = peer ? peer->assembling : NULL;

	if (!peer)
		return;
	if (!message || from->header != message->arrived ||
	    from->length > message->shown.length - message->arrived) {
		peer_reject(worker, from);
		return;
	}

	incoming_append(message, from->data, from->length);
	if (!incoming_is_whole(message) || message->state != INCOMING_INTERNAL)
		return;
	if (message->request)
		incoming_finish(message, 0);
	else if (message->kind == KIND_ACTIVE)
		active_run_handler(message);
	else
		incoming_free(message);
}
