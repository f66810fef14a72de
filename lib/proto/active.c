// SPDX-License-Identifier: BSD-2-Clause
#include "proto/active.h"
#include "proto/incoming.h"
#include "proto/send.h"
#include "transport/close.h"
#include "transport/receive.h"

#define AM_FLAGS (UCX1_REPLY | UCX1_EAGER | UCX1_RENDEZVOUS | UCX1_AT_ONCE)

static int check_id(unsigned int id)
{
	if (id >= UCX1_RECEIVER_IDS)
		return fail(-EINVAL, "id %u is not below UCX1_RECEIVER_IDS (%d)", id,
			    UCX1_RECEIVER_IDS);
	return 0;
}

EXPORT int ucx1_am_set_receiver(struct ucx1_worker *worker, unsigned int id,
				ucx1_am_receiver *receiver, void *arg)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker) ?: check_id(id);

	if (!err)
		worker->proto->receivers[id] = (struct receiver) { receiver, arg };
	return err;
}

static int check(const struct ucx1_am *am)
{
	if (!am || (!am->header && am->header_length))
		return fail_null(am ? "the header" : "am");
	if (am->header_length > UCX1_AM_HEADER_MAX)
		return fail(-EMSGSIZE, "a header of %u bytes is more than UCX1_AM_HEADER_MAX (%d)",
			    am->header_length, UCX1_AM_HEADER_MAX);
	return check_id(am->id);
}

EXPORT int ucx1_am_send(struct ucx1_ep *ep, const void *buffer, size_t length,
			const struct ucx1_am *am, const struct ucx1_request_options *options,
			struct ucx1_request **request_out)
{
	WORKER_GUARD(ep_worker(ep));
	struct call call = { buffer, length, options, REQUEST_AM_SEND, AM_FLAGS };
	struct ucx1_request *request;
	int err = check(am) ?: send_create(ep, call, &request);

	if (err)
		return err;
	request->match.tag = am->id;
	request->header_length = am->header_length;
	copy_short(request->header, am->header, am->header_length);
	return request_start(request, request_out);
}

/* NULL if the program has closed it. With UCX1_EP_HALF_CLOSE it may have it back. */
static struct ucx1_ep *reply_endpoint(struct ucx1_ep *ep)
{
	if ((ep->flags & EP_CLOSING) && !(ep->half_close && ep_reopen(ep)))
		return NULL;
	ep_connection(ep)->exposed = true;
	return ep;
}

/* The message is whole, or waits at the sender. */
void active_run_handler(struct incoming *message)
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
		receive_count_drop(worker, UCX1_IDS_RECEIVER, message->shown.tag);
	if (proto->handling)
		incoming_drop(message);
	proto->handling = NULL;
}

/* False without memory. */
bool active_arrive(struct incoming *message)
{
	if (!incoming_is_whole(message))
		message = incoming_own(message, true);
	if (message && (incoming_is_whole(message) || incoming_is_remote(message)))
		active_run_handler(message);
	return message;
}
