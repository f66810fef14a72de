// SPDX-License-Identifier: BSD-2-Clause
#include "proto/expected.h"
#include "proto/incoming.h"
#include "proto/offload.h"
#include "proto/peer.h"
#include "proto/tag.h"
#include "proto/unexpected.h"

/* A copy, because another thread may receive the message that a probe has seen. */
static __thread struct incoming peeked;

/* False for NULL, which stands for a message that has found no memory. */
static HOT_INLINE bool add_unexpected(struct proto *proto, struct incoming *message)
{
	if (message)
		unexpected_add(proto, message);
	return message;
}

/* False without memory. */
OUT_OF_LINE bool tag_arrive(struct incoming *message)
{
	struct proto *proto = message->worker->proto;
	struct ucx1_request *request;

	/* Once it has taken a receive, it is too late to be put back. */
	if (!incoming_is_whole(message) &&
	    !freelist_reserve(&proto->spare_incoming, sizeof(*message)))
		return false;
	request = expected_take(proto, message->shown.tag);
	if (!request)
		return add_unexpected(proto, incoming_own(message, true));
	if (offload_rail(message->worker))
		offload_withdraw(request);
	incoming_deliver(message, request);
	return true;
}

static OUT_OF_LINE FLATTEN void receive_early(struct ucx1_worker *worker,
					      const struct ucx1_message *from)
{
	if (!add_unexpected(worker->proto, incoming_copy(worker, KIND_TAG, from, NULL)))
		peer_defer(worker, from->ep);
}

static OUT_OF_LINE void receive_otherwise(struct ucx1_worker *worker,
					  const struct ucx1_message *from,
					  struct ucx1_request *request)
{
	struct incoming message;

	incoming_borrow(&message, worker, KIND_TAG, from);
	incoming_deliver(&message, request);
}

void tag_receive_eager(void *arg, const struct ucx1_message *message)
{
	struct ucx1_worker *worker = arg;
	struct ucx1_request *request = expected_take(worker->proto, message->header);
	size_t length = message->length;

	if (unlikely(!request)) {
		receive_early(worker, message);
		return;
	}
	if (unlikely(request->data.type != UCX1_CONTIGUOUS || length > request->data.length)) {
		receive_otherwise(worker, message, request);
		return;
	}
	request->match.tag = message->header;
	request->message_length = length;
	request->offset = length;
	request->protocol = length > UCX1_SHORT_MAX ? PROTOCOL_COPIED : PROTOCOL_INLINE;
	copy_bytes(request->data.buffer, message->data, length);
	request_end(request, 0);
}

/* Only a message that no receive has matched and no probe has claimed can be taken back. */
void tag_receive_cancel(void *worker, const struct ucx1_message *from)
{
	struct peer *peer = peer_of_message(worker, from);
	struct incoming *message = NULL;

	if (peer && from->header)
		message = unexpected_find_sent(peer->ep->worker->proto, peer, from->header);
	if (!message)
		return;
	unexpected_remove(message);
	incoming_acknowledge(message, WIRE_CANCELLED);
	incoming_drop(message);
}

/* False if the receive has to be posted. */
static OUT_OF_LINE FLATTEN bool receive_unexpected(struct ucx1_request *request,
						   struct ucx1_match match)
{
	struct incoming *message = unexpected_find(request->worker->proto, match);
	bool lost = worker_is_lost(request->worker);

	if (message) {
		unexpected_remove(message);
		incoming_deliver(message, request);
	} else if (lost) {
		request_end(request, -ENODEV);
	}
	return message || lost;
}

EXPORT FLATTEN int ucx1_tag_receive(struct ucx1_worker *worker, void *buffer, size_t length,
				    struct ucx1_match match,
				    const struct ucx1_request_options *options,
				    struct ucx1_request **request_out)
{
	WORKER_GUARD(worker);
	struct call call = { buffer, length, options, REQUEST_TAG_RECEIVE, 0 };
	struct ucx1_request *request;
	int result = worker_check(worker) ?: request_create(worker, call, &request);

	if (unlikely(result))
		return result;
	request->match.tag = match.tag;
	request->mask = match.mask;
	result = request_hand_over(request, request_out);
	if ((worker->proto->arrival_count || worker_is_lost(worker)) &&
	    receive_unexpected(request, match))
		return result;
	expected_add(worker->proto, request);
	if (offload_rail(worker))
		offload_post(request);
	return result;
}

EXPORT int ucx1_tag_probe(struct ucx1_worker *worker, struct ucx1_match match, int claim,
			  struct ucx1_incoming **message_out)
{
	WORKER_GUARD(worker);
	struct incoming *message;
	int err = message_out ? worker_check(worker) : fail_null("message");

	if (err)
		return err;
	message = unexpected_find(worker->proto, match);
	if (!message)
		return -ENOMSG;

	message->shown.whole = incoming_is_whole(message);
	if (claim) {
		unexpected_remove(message);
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

static void end_posted(struct ucx1_request *request, int status)
{
	expected_remove(request);
	if (offload_rail(request->worker))
		offload_withdraw(request);
	request_end(request, status);
}

void tag_cancel(struct ucx1_request *request)
{
	struct rail *rail = request->worker->group.first;

	if (request->listed)
		rail->tags->cancel(rail, request->listed);
	else
		end_posted(request, -ECANCELED);
}

static void abandon(struct match_node *node)
{
	struct ucx1_request *request = container_of(node, struct ucx1_request, match);

	end_posted(request, request->worker->closing ? -ECANCELED : -ENODEV);
}

void tag_cancel_all(struct ucx1_worker *worker)
{
	expected_drain(worker->proto, abandon);
}
