// SPDX-License-Identifier: BSD-2-Clause
#include "proto/arrive.h"
#include "proto/envelope.h"
#include "proto/incoming.h"
#include "proto/offload.h"
#include "proto/peer.h"
#include "proto/send.h"
#include "proto/stream.h"
#include "proto/tag.h"
#include "worker/table.h"

EXPORT int ucx1_am_set_receiver(struct ucx1_worker *worker, unsigned int id,
				ucx1_am_receiver *receiver, void *arg)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker) ?: send_check_id(id);

	if (!err)
		worker->proto->receivers[id] = (struct receiver) { receiver, arg };
	return err;
}

/* NULL if the program has closed it. With UCX1_EP_HALF_CLOSE it may have it back. */
static struct ucx1_ep *reply_endpoint(struct ucx1_ep *ep)
{
	if (ep->state != EP_OPEN && !(ep->conn->half_close && ep_reopen(ep)))
		return NULL;
	if (ep->owner == OWNER_PEER)
		ep_become(ep, EP_OPEN, OWNER_REPLY);
	return ep;
}

/* The message is whole, or waits at the sender. */
static void run_handler(struct incoming *message)
{
	struct ucx1_worker *worker = message->worker;
	struct proto *proto = worker->proto;
	struct receiver receiver = proto->receivers[message->shown.tag];

	message->shown.wants_reply = !!(message->flags & WIRE_REPLY);
	if (message->shown.wants_reply && receiver.run)
		message->shown.reply = reply_endpoint(message->peer->ep);
	/* The handler may close the endpoint, and a borrowed message would not hear of it. */
	if (message->state == INCOMING_BORROWED)
		message->peer = NULL;

	proto->handling = message;
	if (receiver.run)
		receiver.run(receiver.arg, &message->shown);
	if (!receiver.run || (proto->handling && incoming_is_remote(message)))
		rail_count_drop(worker->group.first, UCX1_IDS_RECEIVER, message->shown.tag);
	if (proto->handling)
		incoming_drop(message);
	proto->handling = NULL;
}

/* False without memory. */
static bool active_arrive(struct incoming *message)
{
	if (!incoming_is_whole(message))
		message = incoming_own(message, true);
	if (message && (incoming_is_whole(message) || incoming_is_remote(message)))
		run_handler(message);
	return message;
}

static bool dispatch(struct incoming *message)
{
	if (message->kind == KIND_TAG)
		return tag_arrive(message);
	return message->kind == KIND_ACTIVE ? active_arrive(message) : stream_arrive(message);
}

FLATTEN void arrive_first(void *worker, const struct ucx1_message *from)
{
	const struct rail_group *group = &((struct ucx1_worker *)worker)->group;
	struct incoming message;

	incoming_borrow(&message, worker, KIND_TAG, from);
	if (!envelope_parse(&message) || (message.kind == KIND_TAG && group->options.tag_offload)) {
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
		if (incoming_is_remote(&message) && ep_has_failed(from->ep))
			incoming_lose(&message);
	}
	if (dispatch(&message))
		return;
	/* There may never be room for one of any length. */
	if (message.shown.length > WIRE_EAGER_MAX && !incoming_is_remote(&message)) {
		worker_stats(message.worker)->dropped++;
		conn_reject(from->ep->conn, UCX1_FAILURE_LOCAL_RESOURCES);
	} else {
		peer_defer(worker, from->ep);
	}
}

FLATTEN void arrive_active(void *worker, const struct ucx1_message *from)
{
	size_t header_length = ACTIVE_HEADER_LENGTH(from->header);
	uint16_t flags = ACTIVE_FLAGS(from->header);
	struct ucx1_message payload = { ACTIVE_ID(from->header),
					(const uint8_t *)from->data + header_length,
					from->length - header_length, NULL };
	struct incoming message;

	if (unlikely(payload.header >= UCX1_RECEIVER_IDS || (flags & ~WIRE_REPLY) ||
		     header_length > smaller(from->length, UCX1_AM_HEADER_MAX))) {
		peer_reject(worker, from);
		return;
	}
	incoming_borrow(&message, worker, KIND_ACTIVE, &payload);
	message.shown.header = header_length ? from->data : NULL;
	message.shown.header_length = header_length;
	if (flags) {
		message.flags = flags;
		message.peer = peer_of_message(worker, from);
		if (!message.peer)
			return;
	}
	run_handler(&message);
}

FLATTEN void arrive_more(void *worker, const struct ucx1_message *from)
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
		run_handler(message);
	else
		incoming_free(message);
}

/* With tag_offload, a message that the adapter has matched with no receive. */
void arrive_unmatched(struct rail_group *group, const struct tag_message *tagged)
{
	struct ucx1_worker *worker = container_of(group, struct ucx1_worker, group);
	struct incoming message;

	if (tagged->id == MESSAGE_FETCHED)
		send_receive_fetched(worker, tagged);
	else if (!offload_parse(&message, worker, tagged) && !tag_arrive(&message))
		peer_defer(worker, tagged->shown.ep);
}
