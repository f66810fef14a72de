// SPDX-License-Identifier: BSD-2-Clause
/* Putting the request layer on a worker, and following what happens below it. */
#include <sys/mman.h>

#include "proto/arrive.h"
#include "proto/fetch.h"
#include "proto/incoming.h"
#include "proto/offload.h"
#include "proto/peer.h"
#include "proto/send.h"
#include "proto/stream.h"
#include "proto/tag.h"
#include "transport/endpoint.h"
#include "transport/memory.h"

/* clang-format off */
static ucx1_am_handler *const handlers[WIRE_END] = {
	[MESSAGE_TAGGED]		= offload_receive_unmatched,
	[MESSAGE_TAGGED_ENVELOPE]	= offload_receive_unmatched,
	[MESSAGE_RENDEZVOUS]		= offload_receive_unmatched,
	[MESSAGE_FINISHED]		= send_receive_finished,
	[WIRE_TAG]			= tag_receive_eager,
	[WIRE_FIRST]			= arrive_first,
	[WIRE_HELLO]			= peer_receive_hello,
	[WIRE_LANE]			= peer_receive_lane,
	[WIRE_MORE]			= arrive_more,
	[WIRE_STREAM]			= stream_receive_eager,
	[WIRE_CANCEL]			= tag_receive_cancel,
	[WIRE_DONE]			= send_receive_done,
	[WIRE_PULL]			= send_receive_pull,
	[WIRE_WINDOW]			= fetch_receive_window,
	[WIRE_DATA]			= fetch_receive_data,
};

/* clang-format on */

static bool endpoint_has_requests(const struct ucx1_ep *ep)
{
	const struct peer *peer = *peer_slot(ep);

	return peer && !(list_empty(&peer->waiting) && list_empty(&peer->incoming) &&
			 list_empty(&peer->stream_receives));
}

/* Only for want of pinned memory, so the program cannot know to go on with progress. */
static bool needs_more_windows(const struct ucx1_request *send)
{
	return send->protocol == PROTOCOL_RENDEZVOUS && send->data.type == UCX1_CONTIGUOUS &&
	       send->data.length >= send->worker->options.rendezvous_threshold &&
	       !(send->flags & REQUEST_ALL_OFFERED);
}

static bool endpoint_has_sends(const struct ucx1_ep *ep)
{
	const struct peer *peer = *peer_slot(ep);

	for (struct list *at = peer ? peer->waiting.next : NULL; at && at != &peer->waiting;
	     at = at->next) {
		const struct ucx1_request *send = container_of(at, struct ucx1_request, entry);

		if (!ep_connection(ep)->detached || needs_more_windows(send))
			return true;
	}
	return false;
}

static bool endpoint_is_needed(const struct ucx1_ep *ep)
{
	const struct peer *peer = *peer_slot(ep);

	if (!peer)
		return false;
	for (struct list *at = peer->incoming.next; at != &peer->incoming; at = at->next) {
		const struct incoming *message = container_of(at, struct incoming, peer_entry);

		if (message->late)
			break;
		if (message->send_id)
			return true;
	}
	return !list_empty(&peer->waiting);
}

static bool endpoint_has_stream(const struct ucx1_ep *ep)
{
	return *peer_slot(ep) && !list_empty(&(*peer_slot(ep))->stream);
}

/* Of every message but @spared. */
static void fail_incoming(struct peer *peer, struct incoming *spared)
{
	if (spared)
		list_remove(&spared->peer_entry);
	while (!list_empty(&peer->incoming))
		incoming_fail(list_first(&peer->incoming, struct incoming, peer_entry));
	if (spared)
		list_move_last(&peer->incoming, &spared->peer_entry);
}

/* What waited for the peer ends now. What is in line or with the adapter ends from there. */
static void endpoint_failed(struct ucx1_ep *ep, int error)
{
	struct peer *peer = *peer_slot(ep);

	if (!peer)
		return;
	while (!list_empty(&peer->waiting))
		request_stop(list_first(&peer->waiting, struct ucx1_request, entry), error);
	/* The rest of an eager message needs nothing of this end. */
	fail_incoming(peer, peer->assembling);
	stream_advance(peer);
}

static void endpoint_cut_off(struct ucx1_ep *ep)
{
	const struct peer *peer = *peer_slot(ep);

	if (peer && peer->assembling && peer->assembling->request)
		incoming_give_up(peer->assembling);
}

static void endpoint_deaf(struct ucx1_ep *ep)
{
	if (*peer_slot(ep))
		fail_incoming(*peer_slot(ep), NULL);
}

static void free_messages(struct list *head)
{
	while (!list_empty(head))
		incoming_free(list_first(head, struct incoming, entry));
}

static void free_peer(struct peer **slot)
{
	if ((*slot)->heir)
		(*slot)->heir->predecessor = NULL;
	if ((*slot)->predecessor)
		(*slot)->predecessor->heir = NULL;
	free_messages(&(*slot)->stream);
	list_remove(&(*slot)->readable_entry);
	free(*slot);
	*slot = NULL;
}

static void endpoint_destroyed(struct ucx1_ep *ep)
{
	if (*peer_slot(ep))
		free_peer(peer_slot(ep));
}

static void take_news(struct ucx1_worker *worker)
{
	cache_drop_stale(&worker->proto->cache);
}

static bool give_back_memory(struct ucx1_worker *worker)
{
	return cache_evict_all(&worker->proto->cache);
}

static void context_ended(struct ucx1_worker *worker)
{
	tag_cancel_all(worker->proto);
}

static const struct protocol_hooks hooks = {
	.answer_id = WIRE_DONE,
	.endpoint_has_requests = endpoint_has_requests,
	.endpoint_has_sends = endpoint_has_sends,
	.endpoint_is_needed = endpoint_is_needed,
	.endpoint_has_stream = endpoint_has_stream,
	.endpoint_succeeds = stream_inherit,
	.endpoint_closing = stream_close,
	.endpoint_failed = endpoint_failed,
	.endpoint_cut_off = endpoint_cut_off,
	.endpoint_deaf = endpoint_deaf,
	.endpoint_destroyed = endpoint_destroyed,
	.take_news = take_news,
	.give_back_memory = give_back_memory,
	.context_ended = context_ended,
	.receive_consumed = offload_consumed,
	.receive_placed = offload_placed,
	.receive_failed = offload_failed,
};

static void attach(struct ucx1_worker *rail, struct proto *proto)
{
	bool frames = worker_frames(rail);

	rail->proto = proto;
	if (!frames && !rail->multi_threaded)
		rail->quick_proto = proto;
	rail->hooks = &hooks;
	for (unsigned int id = frames ? MESSAGE_TAGGED : WIRE_TAG; id < WIRE_END; id++)
		rail->handlers[id] = (struct handler) { handlers[id], rail->root };
	/* The adapter has to have seen every tagged message, or it would match out of order. */
	if (worker_frames(rail->root))
		rail->handlers[WIRE_TAG].run = NULL;
}

/* The caller closes the worker if this fails. */
int proto_create(struct ucx1_worker *worker)
{
	struct proto *proto = map_sparse(sizeof(*proto));

	if (!proto)
		return fail_errno("mapping the request layer's tables");
	list_init(&proto->wildcards);
	list_init(&proto->arrivals);
	list_init(&proto->held);
	list_init(&proto->readable);
	list_init(&proto->revoking);
	cache_init(&proto->cache, worker);

	for_each_rail(rail, worker)
		attach(rail, proto);
	return match_init(&proto->expected) ?: match_init(&proto->unexpected);
}

/* Every request has ended. */
void proto_destroy(struct ucx1_worker *worker)
{
	struct proto *proto = worker->proto;

	if (!proto)
		return;
	for_each_rail(rail, worker) {
		for (uint32_t index = 0; index < rail->endpoints_end; index++) {
			if (rail->peers[index])
				free_peer(&rail->peers[index]);
		}
	}
	free_messages(&proto->arrivals);
	free_messages(&proto->held);
	request_free_pool(proto);
	cache_destroy(&proto->cache);
	match_destroy(&proto->expected);
	match_destroy(&proto->unexpected);
	freelist_destroy(&proto->spare_incoming);
	freelist_destroy(&proto->spare_notes);
	free(proto->ids);
	munmap(proto, sizeof(*proto));
}
