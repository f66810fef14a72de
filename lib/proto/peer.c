// SPDX-License-Identifier: BSD-2-Clause
#include "proto/peer.h"
#include "transport/am.h"
#include "transport/endpoint.h"
#include "transport/lane.h"
#include "transport/receive.h"
#include "transport/schedule.h"

/* A message of no more than a header, which has to wait. */
struct note {
	struct ucx1_pending item;
	struct ucx1_worker *worker;
	struct ucx1_ep *ep;
	uint64_t header;
	enum wire_id id;
};

/* Makes one if there is none. NULL without memory. */
struct peer *peer_get(struct ucx1_ep *ep)
{
	struct peer *peer = *peer_slot(ep);

	if (peer)
		return peer;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->ep = ep;
	list_init(&peer->waiting);
	list_init(&peer->incoming);
	list_init(&peer->stream);
	list_init(&peer->stream_receives);
	list_init(&peer->readable_entry);
	*peer_slot(ep) = peer;
	return peer;
}

static int introduce(struct ucx1_ep *ep, struct ucx1_worker *rail, struct head head)
{
	uint8_t address[UCX1_SHORT_MAX];
	int length = address_pack_rail(rail, address, sizeof(address));

	return length < 0 ? length : am_short(ep, head, address, length);
}

/* The first tells of the endpoint's own rail, and each of the others of a lane's. */
static int send_greeting(struct ucx1_ep *ep, unsigned int number)
{
	uint64_t flags = (ep->vital ? WIRE_VITAL : 0) | (ep->half_close ? WIRE_HALF_CLOSE : 0);
	uint64_t speed = ep->worker->info.speed;
	const struct lane *lane;

	if (!number)
		return introduce(ep, ep->worker, plain_head(WIRE_HELLO, flags));
	lane = &ep_lanes(ep)->lanes[number - 1];
	return introduce(ep, lane->rail, plain_head(WIRE_LANE, speed << 32 | lane->address.rail));
}

/* 0 once the other end will know who sends and can answer; until then -EAGAIN. */
int peer_prepare(struct ucx1_ep *ep)
{
	struct peer *peer = peer_get(ep);
	int err;

	if (!peer)
		return fail_memory();
	if (peer->greeted)
		return 0;
	err = ep_await_pair(ep);
	while (!err && peer->greetings <= (ep_lanes(ep) ? ep_lanes(ep)->count : 0)) {
		err = send_greeting(ep, peer->greetings);
		peer->greetings += !err;
	}
	peer->greeted = !err;
	return err;
}

/* The message makes no sense. That is the end of its endpoint, and of nothing else. */
void peer_reject(struct ucx1_worker *worker, const struct ucx1_message *message)
{
	worker->shown->dropped++;
	if (message->ep)
		ep_reject(message->ep, FAILURE_PROTOCOL);
}

/* There is no memory for the message. It waits if it can; if not, none may follow it. */
void peer_defer(struct ucx1_worker *worker, struct ucx1_ep *ep)
{
	if (receive_again_later(worker))
		return;
	worker->shown->dropped++;
	worker->starved = true;
	if (ep)
		ep_reject(ep, UCX1_FAILURE_LOCAL_RESOURCES);
}

/* NULL if the message, which needs a greeted pair, has been dealt with. */
struct peer *peer_of_message(struct ucx1_worker *worker, const struct ucx1_message *message)
{
	struct ucx1_ep *ep = message->ep;
	struct peer *peer;

	if (!ep || ep->stage == STAGE_UNCLAIMED) {
		peer_reject(worker, message);
		return NULL;
	}
	peer = peer_get(ep);
	if (!peer)
		peer_defer(worker, ep);
	return peer;
}

/* If the program has not made its end of the pair, the library uses it meanwhile. */
void peer_receive_hello(void *worker, const struct ucx1_message *message)
{
	struct addresses peer;

	if (!message->ep || address_unpack(message->data, message->length, &peer)) {
		peer_reject(worker, message);
		return;
	}
	ep_connection(message->ep)->peer_vital = message->header & WIRE_VITAL;
	if (message->ep->stage == STAGE_UNCLAIMED)
		ep_borrow(message->ep, peer.rails);
	if (message->ep->by_peer)
		message->ep->half_close = message->header & WIRE_HALF_CLOSE;
}

void peer_receive_lane(void *worker, const struct ucx1_message *message)
{
	struct addresses peer;

	if (!peer_of_message(worker, message))
		return;
	if (address_unpack(message->data, message->length, &peer))
		peer_reject(worker, message);
	else
		lanes_add(message->ep, (uint32_t)message->header, peer.rails,
			  message->header >> 32);
}

static int send_note(struct ucx1_ep *ep, enum wire_id id, uint64_t header)
{
	int err = ep_await_pair(ep) ?: am_short(ep, plain_head(id, header), NULL, 0);

	/* The peer would wait for it for ever. */
	if (err && err != -EAGAIN)
		ep_doom(ep, UCX1_FAILURE_LOCAL_RESOURCES);
	return err;
}

static int resume_note(struct ucx1_pending *item, int status)
{
	struct note *note = container_of(item, struct note, item);

	if (!status && send_note(note->ep, note->id, note->header) == -EAGAIN)
		return -EAGAIN;
	freelist_put(&note->worker->proto->spare_notes, note);
	return 0;
}

void peer_send_note(struct ucx1_ep *ep, enum wire_id id, uint64_t header)
{
	struct freelist *spare = &ep->worker->proto->spare_notes;
	struct note *note;

	if (ep->stage == STAGE_FAILED ||
	    (ep_may_bypass_line(ep) && send_note(ep, id, header) != -EAGAIN))
		return;

	note = freelist_get(spare, sizeof(*note));
	if (note) {
		*note = (struct note) { { .resume = resume_note }, ep->worker, ep, header, id };
		if (!ep_join_line(ep, &note->item))
			return;
		freelist_put(spare, note);
	}
	ep_doom(ep, UCX1_FAILURE_LOCAL_RESOURCES);
}
