// SPDX-License-Identifier: BSD-2-Clause
#include "proto/incoming.h"
#include "proto/offload.h"
#include "proto/peer.h"
#include "proto/send.h"
#include "proto/tag.h"
#include "transport/am.h"
#include "transport/taglist.h"

/* A copy, because another thread may receive the message that a probe has seen. */
static __thread struct incoming peeked;

static OUT_OF_LINE int send_by_request(struct ucx1_ep *ep, const void *buffer, size_t length,
				       uint64_t tag, const struct ucx1_request_options *options,
				       struct ucx1_request **result)
{
	WORKER_GUARD(ep_worker(ep));
	struct call call = { buffer, length, options, REQUEST_TAG_SEND, UCX1_SYNC | UCX1_AT_ONCE };
	struct ucx1_request *request;
	int err = send_create(ep, call, &request);

	if (err)
		return err;
	request->match.tag = tag;
	return request_start(request, result);
}

static HOT_INLINE bool try_eager(struct ucx1_ep *ep, struct head head, const void *buffer,
				 size_t length)
{
	if (length <= UCX1_SHORT_MAX)
		return !am_short(ep, head, buffer, length);
	return length < ep->worker->options.zcopy_threshold &&
	       am_try_copy(ep, head, buffer, length);
}

/* An inline or copied message has ended when it is posted, and so needs no request. */
static OUT_OF_LINE int send_otherwise(struct ucx1_ep *ep, const void *buffer, size_t length,
				      uint64_t tag, const struct ucx1_request_options *options,
				      struct ucx1_request **request)
{
	if (ep && ep->fast && buffer && options_are_plain(options) &&
	    !send_needs_rendezvous(ep, length) &&
	    try_eager(ep, plain_head(WIRE_TAG, tag), buffer, length))
		return 0;
	return send_by_request(ep, buffer, length, tag, options, request);
}

static OUT_OF_LINE int send_bytes(struct ucx1_ep *ep, const void *buffer, size_t length,
				  uint64_t tag, const struct ucx1_request_options *options,
				  struct ucx1_request **request)
{
	struct channel *channel = am_fast_channel(ep, buffer, length);

	if (unlikely(!channel || !options_are_plain(options) || send_needs_rendezvous(ep, length)))
		return send_otherwise(ep, buffer, length, tag, options, request);
	return am_send_fast(ep, channel, WIRE_TAG, tag, buffer, length);
}

EXPORT int ucx1_tag_send(struct ucx1_ep *ep, const void *buffer, size_t length, uint64_t tag,
			 const struct ucx1_request_options *options, struct ucx1_request **request)
{
	if (am_takes_word(ep, buffer, length) && likely(options_are_plain(options)) &&
	    likely(!send_needs_rendezvous(ep, sizeof(uint64_t))))
		return am_send_word(ep, WIRE_TAG, tag, buffer);
	return send_bytes(ep, buffer, length, tag, options, request);
}

static HOT_INLINE bool matches(uint64_t tag, struct ucx1_match match)
{
	return !((tag ^ match.tag) & match.mask);
}

/* The first receive with a mask that matches and was posted before @exact. */
static OUT_OF_LINE struct ucx1_request *take_wildcard(struct proto *proto, uint64_t tag,
						      const struct ucx1_request *exact)
{
	for (struct list *at = proto->wildcards.next; at != &proto->wildcards; at = at->next) {
		struct ucx1_request *request = container_of(at, struct ucx1_request, entry);

		if (exact && exact->sequence < request->sequence)
			break;
		if (matches(tag, (struct ucx1_match) { request->match.tag, request->mask })) {
			list_remove(&request->entry);
			return request;
		}
	}
	return NULL;
}

static HOT_INLINE struct ucx1_request *take_expected(struct proto *proto, uint64_t tag)
{
	struct match_node **slot = match_slot(&proto->expected, tag);
	struct ucx1_request *exact = *slot ? container_of(*slot, struct ucx1_request, match) : NULL;
	struct ucx1_request *request = list_empty(&proto->wildcards) ?
					       NULL :
					       take_wildcard(proto, tag, exact);

	if (!request && exact) {
		match_remove_oldest(&proto->expected, slot);
		request = exact;
	}
	if (request)
		request->flags &= ~REQUEST_POSTED;
	return request;
}

static bool add_unexpected(struct incoming *borrowed)
{
	struct incoming *message = incoming_own(borrowed, true);
	struct proto *proto = borrowed->worker->proto;

	if (!message)
		return false;
	message->state = INCOMING_UNEXPECTED;
	message->match.tag = message->shown.tag;
	match_add(&proto->unexpected, &message->match);
	list_move_last(&proto->arrivals, &message->entry);
	message->worker->shown->unexpected_messages = ++proto->arrival_count;
	return true;
}

static void remove_unexpected(struct incoming *message)
{
	match_remove(&message->worker->proto->unexpected, &message->match);
	list_remove(&message->entry);
	message->state = INCOMING_INTERNAL;
	message->worker->shown->unexpected_messages = --message->worker->proto->arrival_count;
}

/* False without memory. */
bool tag_arrive(struct incoming *message)
{
	struct proto *proto = message->worker->proto;
	struct ucx1_request *request;

	/* Once it has taken a receive, it is too late to be put back. */
	if (!incoming_is_whole(message) &&
	    !freelist_reserve(&proto->spare_incoming, sizeof(*message)))
		return false;
	request = take_expected(proto, message->shown.tag);
	if (!request)
		return add_unexpected(message);
	if (message->worker->taglist)
		offload_withdraw(request);
	incoming_deliver(message, request);
	return true;
}

static OUT_OF_LINE void receive_otherwise(struct ucx1_worker *worker,
					  const struct ucx1_message *from,
					  struct ucx1_request *request)
{
	struct incoming message;

	incoming_borrow(&message, worker, KIND_TAG, from);
	if (request)
		incoming_deliver(&message, request);
	else if (!add_unexpected(&message))
		peer_defer(worker, from->ep);
}

void tag_receive_eager(void *arg, const struct ucx1_message *message)
{
	struct ucx1_worker *worker = arg;
	struct ucx1_request *request = take_expected(worker->proto, message->header);
	size_t length = message->length;

	if (unlikely(!request || request->data.type != UCX1_CONTIGUOUS ||
		     length > request->data.length)) {
		receive_otherwise(worker, message, request);
		return;
	}
	request->match.tag = message->header;
	request->message_length = length;
	request->offset = length;
	request->protocol = length > UCX1_SHORT_MAX ? PROTOCOL_COPIED : PROTOCOL_INLINE;
	if (length > UCX1_SHORT_MAX)
		memcpy(request->data.buffer, message->data, length);
	else
		copy_short(request->data.buffer, message->data, length);
	request_end(request, 0);
}

/* Only a message that no receive has matched and no probe has claimed can be taken back. */
void tag_receive_cancel(void *worker, const struct ucx1_message *from)
{
	struct peer *peer = peer_of_message(worker, from);

	for (struct list *at = peer ? peer->incoming.next : NULL; at && at != &peer->incoming;
	     at = at->next) {
		struct incoming *message = container_of(at, struct incoming, peer_entry);

		if (message->send_id && message->send_id == from->header &&
		    message->state == INCOMING_UNEXPECTED) {
			remove_unexpected(message);
			incoming_acknowledge(message, WIRE_CANCELLED);
			incoming_drop(message);
			return;
		}
	}
}

static struct incoming *find_unexpected(struct proto *proto, struct ucx1_match match)
{
	if (match.mask == EXACT) {
		struct match_node *node = *match_slot(&proto->unexpected, match.tag);

		return node ? container_of(node, struct incoming, match) : NULL;
	}
	for (struct list *at = proto->arrivals.next; at != &proto->arrivals; at = at->next) {
		struct incoming *message = container_of(at, struct incoming, entry);

		if (matches(message->shown.tag, match))
			return message;
	}
	return NULL;
}

static OUT_OF_LINE bool receive_unexpected(struct ucx1_request *request, struct ucx1_match match)
{
	struct incoming *message = find_unexpected(request->worker->proto, match);

	if (message) {
		remove_unexpected(message);
		incoming_deliver(message, request);
	} else if (request->worker->lost) {
		request_end(request, -ENODEV);
	}
	return message || request->worker->lost;
}

static COLD int grow_expected(struct proto *proto)
{
	match_grow(&proto->expected);
	return UCX1_IN_PROGRESS;
}

/* An exact receive is older than a wildcard just if its sequence is lower. */
static OUT_OF_LINE int post_wildcard(struct proto *proto, struct ucx1_request *request)
{
	request->sequence = ++proto->sequence;
	list_add_last(&proto->wildcards, &request->entry);
	return UCX1_IN_PROGRESS;
}

static HOT_INLINE int post(struct proto *proto, struct ucx1_request *request,
			   struct ucx1_match match)
{
	request->match.tag = match.tag;
	request->mask = match.mask;
	if (unlikely(match.mask != EXACT))
		return post_wildcard(proto, request);
	request->sequence = proto->sequence;
	if (unlikely(match_insert(&proto->expected, &request->match, match.tag)))
		return grow_expected(proto);
	return UCX1_IN_PROGRESS;
}

static OUT_OF_LINE int receive_in_full(struct ucx1_worker *worker, void *buffer, size_t length,
				       struct ucx1_match match,
				       const struct ucx1_request_options *options,
				       struct ucx1_request **request_out)
{
	WORKER_GUARD(worker);
	struct call call = { buffer, length, options, REQUEST_TAG_RECEIVE, 0 };
	struct ucx1_request *request;
	struct proto *proto;
	int err = worker_check(worker) ?: receive_create(worker, call, &request);

	if (unlikely(err))
		return err;
	proto = worker->proto;
	request->match.tag = match.tag;
	request->mask = match.mask;
	err = request_hand_over(request, request_out);
	if ((proto->arrival_count || worker->lost) && receive_unexpected(request, match))
		return err;

	request->flags |= REQUEST_POSTED;
	post(proto, request, match);
	if (unlikely(worker->taglist))
		offload_post(request);
	return err;
}

EXPORT int ucx1_tag_receive(struct ucx1_worker *worker, void *buffer, size_t length,
			    struct ucx1_match match, const struct ucx1_request_options *options,
			    struct ucx1_request **request_out)
{
	struct proto *proto = likely(worker) ? worker->quick_proto : NULL;
	struct ucx1_request *request;

	if (unlikely(!proto || !buffer || !request_out || proto->arrival_count ||
		     !request_is_at_hand(proto, options)))
		return receive_in_full(worker, buffer, length, match, options, request_out);

	request = request_take(proto,
			       (struct call) { buffer, length, options, REQUEST_TAG_RECEIVE, 0 },
			       REQUEST_POSTED);
	*request_out = request;
	return post(proto, request, match);
}

EXPORT int ucx1_tag_probe(struct ucx1_worker *worker, struct ucx1_match match, int claim,
			  struct ucx1_incoming **message_out)
{
	WORKER_GUARD(worker);
	struct incoming *message;
	int err = message_out ? worker_check(worker) : fail_null("message");

	if (err)
		return err;
	message = find_unexpected(worker->proto, match);
	if (!message)
		return -ENOMSG;

	message->shown.whole = incoming_is_whole(message);
	if (claim) {
		remove_unexpected(message);
		message->state = INCOMING_HELD;
		list_move_last(&worker->proto->held, &message->entry);
		*message_out = &message->shown;
		return 0;
	}
	peeked.shown = (struct ucx1_incoming) { .tag = message->shown.tag,
						.length = message->shown.length,
						.whole = message->shown.whole };
	peeked.worker = worker;
	*message_out = &peeked.shown;
	return 0;
}

void tag_unpost(struct ucx1_request *request)
{
	if (request->mask == EXACT)
		match_remove(&request->worker->proto->expected, &request->match);
	else
		list_remove(&request->entry);
	request->flags &= ~REQUEST_POSTED;
}

static void end_posted(struct ucx1_request *request, int status)
{
	tag_unpost(request);
	if (request->worker->taglist)
		offload_withdraw(request);
	request_end(request, status);
}

void tag_cancel(struct ucx1_request *request)
{
	if (request->flags & REQUEST_OFFLOADED)
		taglist_cancel(request->worker, request->listed);
	else
		end_posted(request, -ECANCELED);
}

static void abandon(struct match_node *node)
{
	struct ucx1_request *request = container_of(node, struct ucx1_request, match);

	end_posted(request, request->worker->closing ? -ECANCELED : -ENODEV);
}

/* The context has ended, so no message will come. */
void tag_cancel_all(struct proto *proto)
{
	match_drain(&proto->expected, abandon);
	while (!list_empty(&proto->wildcards))
		abandon(&list_first(&proto->wildcards, struct ucx1_request, entry)->match);
}
