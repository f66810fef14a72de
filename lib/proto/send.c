// SPDX-License-Identifier: BSD-2-Clause
#include "proto/allowance.h"
#include "proto/envelope.h"
#include "proto/offer.h"
#include "proto/peer.h"
#include "proto/request.h"
#include "proto/send.h"
#include "worker/pending.h"

/* A header costs the receiver more than this much payload, so it always goes eagerly. */
#define ALWAYS_EAGER INCOMING_SMALL
#define SEND_FLAGS (UCX1_AT_ONCE | UCX1_PIECES)
#define AM_FLAGS (SEND_FLAGS | UCX1_REPLY | UCX1_EAGER | UCX1_RENDEZVOUS)

static HOT_INLINE bool is_matchable(const struct ucx1_ep *ep, enum request_kind kind)
{
	return kind == REQUEST_TAG_SEND && ep->worker->group.options.tag_offload;
}

/* The id of a message that is all in one piece, and has no envelope. */
static HOT_INLINE unsigned int whole_id(const struct ucx1_ep *ep, enum request_kind kind)
{
	if (kind == REQUEST_STREAM_SEND)
		return WIRE_STREAM;
	return is_matchable(ep, kind) ? MESSAGE_TAGGED : WIRE_TAG;
}

/* For data that the CPU can read. */
static HOT_INLINE bool wants_rendezvous(const struct ucx1_ep *ep, enum request_kind kind,
					uint32_t flags, size_t length)
{
	/* What asks for a rendezvous may land in the receive, so the data has to cover it. */
	if (is_matchable(ep, kind) && (length <= ALWAYS_EAGER || length > ep->conn->max_message))
		return length > ALWAYS_EAGER;
	if (flags & (UCX1_EAGER | UCX1_RENDEZVOUS))
		return !(flags & UCX1_EAGER) && length;
	if (kind == REQUEST_TAG_SEND)
		return length >= ep->conn->rail->eager_tags;
	return length >= ep->worker->group.options.rendezvous_threshold;
}

/* Of an eager send. An active message's handler counts on the data, and nothing holds it. */
static HOT_INLINE uint32_t cost_of(const struct ucx1_ep *ep, enum request_kind kind, size_t length)
{
	if (kind == REQUEST_AM_SEND)
		return 0;
	/* Each fragment of a stream is held by itself. */
	if (kind == REQUEST_STREAM_SEND && length > ep->conn->max_message)
		return smaller(length + MESSAGE_COST * (length / ep->conn->max_message + 1),
			       UINT32_MAX);
	return length + MESSAGE_COST;
}

static HOT_INLINE enum form copied_form(const struct send *send)
{
	return send->prefix_length + send->length <= UCX1_SHORT_MAX ? FORM_SHORT : FORM_COPY;
}

/* Pieces grow with the message, but stay several, so that the two sides copy at the same time. */
static HOT_INLINE size_t piece_limit(const struct conn *conn, size_t length)
{
	return smaller(conn_longest(conn),
		       larger(length / 4, 2UL * conn->max_message) + ENVELOPE_MAX);
}

/* The packer may stop short, except in the last message. SIZE_MAX if it has failed. */
static size_t pack_pieces(const struct ucx1_request *request, uint8_t *to, size_t room)
{
	const struct data *data = &request->data;
	size_t done = 0;

	while (done < room && (!done || request->offset + room == request->end)) {
		size_t part = data->packer->pack_piece(data->buffer, request->offset + done,
						       to + done, room - done);

		if (!part || part > room - done)
			return SIZE_MAX;
		done += part;
	}
	return done;
}

/* The message is sure to go, so this advances the request. */
static size_t pack_message(void *to, size_t room, void *arg)
{
	struct ucx1_request *request = arg;
	size_t length = room;

	if (request->flags & UCX1_PIECES)
		length = pack_pieces(request, to, room);
	else
		data_read(&request->data, request->offset, to, room);
	if (length > room)
		return UINT32_MAX;
	request->offset += length;
	return length;
}

/* Sends one message: the prefix, then as much of the request's data as fits. */
static OUT_OF_LINE FLATTEN int send_piece(struct ucx1_request *request, struct send send)
{
	struct conn *conn = request->ep->conn;
	struct ucx1_iov iov = { .mem = request->mem };
	struct sge entry;
	int err = 0;

	send.length = smaller(request->end - request->offset,
			      piece_limit(conn, request->end) - send.prefix_length);
	send.form = copied_form(&send);
	iov.length = send.length;
	if (request->data.type == UCX1_IOVEC || request->data.type == UCX1_PACKED) {
		send.pack = pack_message;
		iov.length = 0;
		send.data = request;
	} else if (send.length) {
		iov.buffer = (uint8_t *)request->data.buffer + request->offset;
		send.data = iov.buffer;
	}
	if (!iov.mem && request->pinned && send.form == FORM_COPY &&
	    send.prefix_length <= UCX1_INLINE_MAX)
		iov.mem = request->pinned->mem;
	if (iov.mem && iov.buffer) {
		err = mem_resolve(&iov, conn->rail, 0, &entry);
		send.form = FORM_ZCOPY;
		send.length = 0;
		send.entries = &entry;
		send.count = 1;
		send.completion = &request->completion;
	}
	err = err ?: conn_send(conn, &send);
	if (unlikely(err == -EMSGSIZE && send.pack))
		return fail(-EINVAL, "the packer has failed at offset %zu", request->offset);
	if (err < 0)
		return err;
	request->offset += iov.length;
	request_begin(request, protocol_of(send.form));
	return 0;
}

/* Sends the prefix and then @entry, which has to fit. */
static HOT_INLINE int send_pinned(struct ucx1_request *request, struct send send,
				  const struct sge *entry)
{
	send.form = FORM_ZCOPY;
	send.entries = entry;
	send.count = 1;
	send.completion = &request->completion;
	return conn_send(request->ep->conn, &send);
}

/* The whole pieces of an eager message whose buffer is pinned. */
static OUT_OF_LINE FLATTEN int send_pinned_pieces(struct ucx1_request *request, enum wire_id id)
{
	const struct conn *conn = request->ep->conn;
	const struct key *key = mem_key(request->pinned->mem, conn->rail);

	while (key && request->end - request->offset > UCX1_SHORT_MAX) {
		struct sge entry = { (uint8_t *)request->data.buffer + request->offset,
				     smaller(request->end - request->offset, conn->max_message),
				     key->value };
		int err = send_pinned(request,
				      (struct send) { .id = id, .header = request->offset },
				      &entry);

		if (unlikely(err < 0))
			return err;
		request->offset += entry.length;
		request_begin(request, PROTOCOL_ZCOPY);
	}
	return 0;
}

static int send_rest(struct ucx1_request *request, enum wire_id id)
{
	int err = 0;

	if (id != WIRE_DATA && request->pinned && !request->mem && request->offset < request->end)
		err = send_pinned_pieces(request, id);

	while (!err && request->offset < request->end) {
		uint64_t header = id == WIRE_DATA ? request->peer_id : request->offset;

		err = send_piece(request, (struct send) { .id = id, .header = header });
	}
	return err;
}

static int send_more(struct ucx1_request *request)
{
	return send_rest(request, request->kind == REQUEST_STREAM_SEND ? WIRE_STREAM : WIRE_MORE);
}

/* What lies in a row at the request's offset and is registered, if that is worth it. */
static struct ucx1_iov pin(struct ucx1_request *request, size_t limit)
{
	struct ucx1_iov iov = { .mem = request->mem };
	uint8_t *start;

	iov.length = smaller(data_span(&request->data, request->offset, &start), limit);
	iov.buffer = start;
	if (iov.mem)
		return iov;
	if (!request->pinned && iov.length >= request->worker->group.options.zcopy_threshold)
		request_pin(request, start, iov.length, CACHE_SOURCE);
	iov.length = smaller(cache_reach(request->pinned, start), iov.length);
	iov.mem = request->pinned ? request->pinned->mem : NULL;
	return iov;
}

static void pin_for_eager(struct ucx1_request *request)
{
	size_t length = request->data.length;

	if (request->data.type != UCX1_CONTIGUOUS || length <= UCX1_SHORT_MAX ||
	    pin(request, length).length < length)
		request_unpin(request);
}

/* 0 once *@window can be shown to the peer. It is empty if nothing can be pinned or bound. */
static int open_window(struct ucx1_request *request, size_t limit, struct window *window)
{
	if (!request->exposures) {
		struct ucx1_iov iov = pin(request, smaller(limit, UCX1_ZCOPY_MAX));

		if (iov.length)
			offer_bind(request, iov);
		if (!request->exposures)
			request_unpin(request);
		else if (!request->exposed)
			request->exposed = EXPOSED_IN_USE;
	}
	*window = offer_window(request);
	return request->completion.count ? conn_refuse(request->ep->conn, NULL) : 0;
}

static int send_envelope(struct ucx1_request *request, uint16_t flags, const struct window *window)
{
	struct envelope envelope = { request->data.length, request->id, request->header_length,
				     request->kind, flags };
	uint8_t prefix[ENVELOPE_MAX];
	struct send send = { .header = request->match.tag, .prefix = prefix };

	send.id = is_matchable(request->ep, request->kind) ? MESSAGE_TAGGED_ENVELOPE : WIRE_FIRST;
	send.prefix_length = envelope_write(prefix, envelope, window, request->header);
	if (!window || send.prefix_length > UCX1_SHORT_MAX)
		return send_piece(request, send);
	return peer_send(request->ep, send.id, send.header, prefix, send.prefix_length);
}

/* An adapter puts all that follows the frame in the receive, so a send's id goes in the frame. */
static int send_whole(struct ucx1_request *request, uint16_t flags)
{
	struct send send = { .id = whole_id(request->ep, request->kind),
			     .header = request->match.tag };

	send.context = flags & WIRE_SYNC ? request->id : 0;
	return send_piece(request, send);
}

static int send_rendezvous(struct ucx1_request *request, uint16_t flags)
{
	struct conn *conn = request->ep->conn;
	struct window window;
	enum offer offer;
	int err;

	if (conn->rail->local && request->mem && !ep_lanes(request->ep))
		return fail(-EOPNOTSUPP, "a dma-buf cannot be sent to a peer that has no adapter");
	err = open_window(request, request->data.length, &window);
	if (err)
		return err;
	offer = window.length == request->data.length ? OFFER_WHOLE : OFFER_PART;
	request->end = 0;
	if (offer == OFFER_WHOLE && is_matchable(request->ep, request->kind) && conn->peer_fetches)
		offer = OFFER_TO_ADAPTER;
	if (offer == OFFER_TO_ADAPTER)
		err = conn->rail->tags->offer(conn, request->match.tag, request->id, &window);
	else
		err = send_envelope(request, flags, &window);
	if (err)
		return err;
	request_begin(request, PROTOCOL_RENDEZVOUS);
	request->offer = offer;
	return 0;
}

/* The data follows at once, but the send ends only when the reader has caught up with it. */
static int send_mark(struct ucx1_request *request)
{
	int err = peer_send(request->ep, WIRE_MARK, request->id, NULL, 0);

	if (!err)
		request_begin(request, PROTOCOL_INLINE);
	return err;
}

static int send_first(struct ucx1_request *request, uint16_t flags)
{
	int err;

	if (flags & WIRE_RENDEZVOUS)
		err = send_rendezvous(request, flags);
	else if (request->kind == REQUEST_STREAM_SEND)
		err = send_mark(request);
	else if (is_matchable(request->ep, request->kind))
		err = send_whole(request, flags);
	else
		err = send_envelope(request, flags, NULL);
	if (!err && (flags & (WIRE_SYNC | WIRE_RENDEZVOUS))) {
		request->phase = PHASE_AWAITING;
		list_add_last(&request->ep->peer->waiting, &request->entry);
	}
	return err;
}

static uint16_t wire_flags(const struct ucx1_request *request)
{
	size_t length = request->data.length;
	bool rendezvous = wants_rendezvous(request->ep, request->kind, request->flags, length);

	if (request->exposed)
		rendezvous = true;
	else if (request->data.type == DATA_DMABUF)
		rendezvous = length > (is_matchable(request->ep, request->kind) ? ALWAYS_EAGER : 0);
	return (request->flags & UCX1_SYNC ? WIRE_SYNC : 0) |
	       (request->flags & UCX1_REPLY ? WIRE_REPLY : 0) | (rendezvous ? WIRE_RENDEZVOUS : 0);
}

/* A receiver that is full gets only a header, and the send waits for its receive. */
static int fit_allowance(struct ucx1_request *request, uint16_t *flags, uint32_t *cost)
{
	size_t length = request->data.length;
	int result;

	*cost = 0;
	if (!(*flags & WIRE_RENDEZVOUS))
		*cost = cost_of(request->ep, request->kind, length);
	if (likely(*cost <= request->ep->conn->allowance))
		return 0;
	result = allowance_obtain(request->ep, *cost);
	if (result != RECEIVER_FULL)
		return result;
	*cost = 0;
	if (request->kind == REQUEST_STREAM_SEND)
		*flags |= request->flags & UCX1_EAGER ? WIRE_SYNC : WIRE_RENDEZVOUS;
	else
		*flags |= length > ALWAYS_EAGER ? WIRE_RENDEZVOUS : WIRE_SYNC;
	return 0;
}

static int send_eager_or_offer(struct ucx1_request *request, uint16_t flags)
{
	struct ucx1_ep *ep = request->ep;
	size_t length = request->data.length, prefix = 0, room = ep->conn->max_message;
	bool stream = request->kind == REQUEST_STREAM_SEND;
	int err;

	if (request->kind == REQUEST_AM_SEND)
		prefix = sizeof(struct envelope) + request->header_length;
	if ((request->flags & UCX1_AT_ONCE) && ((flags & (WIRE_SYNC | WIRE_RENDEZVOUS)) ||
						prefix + length > UCX1_SHORT_MAX || request->mem))
		return -EAGAIN;
	err = flags || stream || prefix + length > room ? peer_prepare(ep) : ep_await_ready(ep);
	if (!err && (flags & (WIRE_SYNC | WIRE_RENDEZVOUS)))
		err = request_take_id(request);
	if (err)
		return err;
	request->end = length;
	/* What shares its one message with a long header is copied anyway. */
	if (!(flags & WIRE_RENDEZVOUS) && (prefix <= UCX1_INLINE_MAX || prefix + length > room))
		pin_for_eager(request);
	if (!flags && stream)
		return send_more(request);
	if (!flags && !prefix && length <= room)
		return send_whole(request, flags);
	return send_first(request, flags) ?: send_more(request);
}

/* Until it has begun, each attempt chooses anew: the receiver may have filled up meanwhile. */
static FLATTEN int send_step(struct ucx1_request *request)
{
	struct conn *conn = request->ep->conn;
	uint16_t flags = wire_flags(request);
	uint32_t cost = 0;
	int err = 0;

	if (request->phase != PHASE_UNSENT)
		return send_more(request);
	/* The peer's segment size is not known yet. */
	if (conn->state == CONN_DIALLING)
		return conn_refuse(conn, NULL);
	if (request->data.length || request->kind != REQUEST_STREAM_SEND)
		err = fit_allowance(request, &flags, &cost);
	err = err ?: send_eager_or_offer(request, flags);
	if (request->phase == PHASE_UNSENT)
		return err;
	conn->allowance -= cost;
	if ((flags & WIRE_SYNC) && !(request->flags & (UCX1_SYNC | UCX1_EAGER)))
		request->protocol = PROTOCOL_RENDEZVOUS;
	return err;
}

/* What a call that sends was given, beyond its struct call. */
struct label {
	uint64_t tag;
	const struct ucx1_am *am;
};

/* Starts the message that carries all of a send, if it needs neither an answer nor a greeting. */
static HOT_INLINE bool describe_whole(const struct ucx1_ep *ep, struct call call,
				      struct label label, struct send *send)
{
	uint32_t flags = call.options && call.kind != REQUEST_TAG_SEND ? call.options->flags : 0;

	if (!options_are_plain(call.options, call.flags & (UCX1_REPLY | UCX1_EAGER)) ||
	    (!call.buffer && call.length) ||
	    ((call.kind == REQUEST_STREAM_SEND || (flags & UCX1_REPLY)) && !peer_is_greeted(ep)))
		return false;
	if (label.am) {
		send->id = WIRE_ACTIVE;
		send->header = ACTIVE_HEADER(label.am->id, label.am->header_length,
					     flags & UCX1_REPLY ? WIRE_REPLY : 0);
		send->prefix = label.am->header;
		send->prefix_length = label.am->header_length;
	} else {
		send->id = call.kind == REQUEST_STREAM_SEND ? WIRE_STREAM : WIRE_TAG;
		send->header = label.tag;
	}
	/* A quick transport matches no tags. */
	if (send->quick && call.kind == REQUEST_TAG_SEND)
		return call.length < ep->conn->rail->eager_tags;
	if (is_matchable(ep, call.kind))
		send->id = MESSAGE_TAGGED;
	return !wants_rendezvous(ep, call.kind, flags, call.length);
}

/* A message that is copied in one piece has ended when it is posted, and needs no request. */
static HOT_INLINE bool send_copy(struct conn *conn, struct call call, struct send send)
{
	uint32_t cost = call.kind == REQUEST_AM_SEND ? 0 : call.length + MESSAGE_COST;

	if (call.kind == REQUEST_STREAM_SEND && !call.length)
		return true;
	send.data = call.buffer;
	send.length = call.length;
	if (unlikely(cost > conn->allowance) || conn_send(conn, &send))
		return false;
	conn->allowance -= cost;
	return true;
}

/* Likewise from the program's buffer, if that can be pinned. Its request is new. */
static HOT_INLINE bool send_in_place(struct ucx1_request *request, struct send send)
{
	struct sge entry = { request->data.buffer, request->data.length, 0 };
	uint32_t cost = request->kind == REQUEST_AM_SEND ? 0 : entry.length + MESSAGE_COST;
	struct conn *conn = request->ep->conn;

	if (unlikely(cost > conn->allowance || !request_pin_whole(request, &entry, CACHE_SOURCE) ||
		     send_pinned(request, send, &entry) < 0))
		return false;
	conn->allowance -= cost;
	return true;
}

/* What goes in one message here is what send_step() would send, apart from WIRE_ACTIVE. */
static HOT_INLINE int send_message(struct ucx1_ep *ep, struct call call, struct label label,
				   struct ucx1_request **result)
{
	WORKER_GUARD(ep_worker(ep));
	bool whole, in_place = false;
	struct ucx1_request *request;
	struct send send = {};
	struct conn *conn;
	int err = ep_check(ep);

	if (likely(!err) && call.kind == REQUEST_STREAM_SEND && ep->stream_refused)
		err = fail_because(UCX1_FAILURE_ENDPOINT_CLOSED);
	if (unlikely(err))
		return err;
	conn = ep->conn;
	whole = ep->direct && conn->state == CONN_READY && call.length <= WIRE_EAGER_MAX &&
		describe_whole(ep, call, label, &send) &&
		send.prefix_length + call.length <= piece_limit(conn, call.length);
	if (whole) {
		send.form = send.prefix_length + call.length <= UCX1_SHORT_MAX ? FORM_SHORT :
										 FORM_COPY;
		in_place = call.length >= ep->worker->group.options.zcopy_threshold &&
			   call.length > UCX1_SHORT_MAX && !conn->rail->local &&
			   send.prefix_length <= UCX1_INLINE_MAX;
		if (!in_place && likely(send_copy(conn, call, send)))
			return 0;
	}

	err = request_create(ep->worker, call, &request);
	if (unlikely(err))
		return err;
	request_bind(request, ep, send_step);
	request->match.tag = label.tag;
	if (in_place && likely(send_in_place(request, send)))
		return request_await_adapter(request, PROTOCOL_ZCOPY, result);
	if (label.am) {
		request->header_length = label.am->header_length;
		copy_short(request->header, label.am->header, label.am->header_length);
	}
	return request_start(request, result);
}

/* False, with nothing sent, if the message takes more than straight code. */
static HOT_INLINE bool send_quickly(struct ucx1_ep *ep, struct call call, struct label label)
{
	size_t room = UCX1_SHORT_MAX - (label.am ? label.am->header_length : 0);
	struct send send = { FORM_SHORT, .quick = true };

	return call.length <= room && likely(ep && ep->quick) &&
	       (call.kind != REQUEST_STREAM_SEND || !ep->stream_refused) &&
	       likely(describe_whole(ep, call, label, &send) && send_copy(ep->conn, call, send));
}

#define TAG_CALL(buffer, length, options) \
	((struct call) { buffer, length, options, REQUEST_TAG_SEND, SEND_FLAGS | UCX1_SYNC })
#define AM_CALL(buffer, length, options) \
	((struct call) { buffer, length, options, REQUEST_AM_SEND, AM_FLAGS })
#define STREAM_CALL(buffer, length, options) \
	((struct call) { buffer, length, options, REQUEST_STREAM_SEND, SEND_FLAGS | UCX1_EAGER })

static OUT_OF_LINE FLATTEN int send_tagged(struct ucx1_ep *ep, const void *buffer, size_t length,
					   uint64_t tag, const struct ucx1_request_options *options,
					   struct ucx1_request **request)
{
	return send_message(ep, TAG_CALL(buffer, length, options), (struct label) { tag, NULL },
			    request);
}

EXPORT FLATTEN int ucx1_tag_send(struct ucx1_ep *ep, const void *buffer, size_t length,
				 uint64_t tag, const struct ucx1_request_options *options,
				 struct ucx1_request **request)
{
	if (send_quickly(ep, TAG_CALL(buffer, length, options), (struct label) { tag, NULL }))
		return 0;
	return send_tagged(ep, buffer, length, tag, options, request);
}

int send_check_id(unsigned int id)
{
	if (id >= UCX1_RECEIVER_IDS)
		return fail(-EINVAL, "id %u is not below UCX1_RECEIVER_IDS (%d)", id,
			    UCX1_RECEIVER_IDS);
	return 0;
}

int send_check_am(const struct ucx1_am *am)
{
	if (!am || (!am->header && am->header_length))
		return fail_null(am ? "the header" : "am");
	if (am->header_length > UCX1_AM_HEADER_MAX)
		return fail(-EMSGSIZE, "a header of %u bytes is more than UCX1_AM_HEADER_MAX (%d)",
			    am->header_length, UCX1_AM_HEADER_MAX);
	return send_check_id(am->id);
}

static OUT_OF_LINE FLATTEN int send_active(struct ucx1_ep *ep, const void *buffer, size_t length,
					   const struct ucx1_am *am,
					   const struct ucx1_request_options *options,
					   struct ucx1_request **request)
{
	return send_check_am(am) ?:
				   send_message(ep, AM_CALL(buffer, length, options),
						(struct label) { am->id, am }, request);
}

EXPORT FLATTEN int ucx1_am_send(struct ucx1_ep *ep, const void *buffer, size_t length,
				const struct ucx1_am *am,
				const struct ucx1_request_options *options,
				struct ucx1_request **request)
{
	if (likely(am && am->id < UCX1_RECEIVER_IDS && am->header_length <= UCX1_AM_HEADER_MAX &&
		   (am->header || !am->header_length)) &&
	    send_quickly(ep, AM_CALL(buffer, length, options), (struct label) { am->id, am }))
		return 0;
	return send_active(ep, buffer, length, am, options, request);
}

static OUT_OF_LINE FLATTEN int send_stream(struct ucx1_ep *ep, const void *buffer, size_t length,
					   const struct ucx1_request_options *options,
					   struct ucx1_request **request)
{
	return send_message(ep, STREAM_CALL(buffer, length, options), (struct label) {}, request);
}

EXPORT FLATTEN int ucx1_stream_send(struct ucx1_ep *ep, const void *buffer, size_t length,
				    const struct ucx1_request_options *options,
				    struct ucx1_request **request)
{
	if (length && send_quickly(ep, STREAM_CALL(buffer, length, options), (struct label) {}))
		return 0;
	return send_stream(ep, buffer, length, options, request);
}

/* NULL if the send has ended since, which is no fault of the peer's. */
static struct ucx1_request *find_send(void *worker, const struct ucx1_message *message)
{
	struct ucx1_request *request;

	if (!peer_of_message(worker, message))
		return NULL;
	request = request_find(message->ep, message->header & ~WIRE_CANCELLED);
	return request && request->kind <= REQUEST_STREAM_SEND ? request : NULL;
}

static void end_as_told(struct ucx1_request *request, int error)
{
	if (request->protocol == PROTOCOL_RENDEZVOUS) {
		request->offset = error ? 0 : request->data.length;
		request->end = request->offset;
	}
	request_stop(request, error);
}

FLATTEN void send_receive_done(void *worker, const struct ucx1_message *message)
{
	struct ucx1_request *request = find_send(worker, message);

	if (!request)
		return;
	if (!(message->header & WIRE_CANCELLED)) {
		end_as_told(request, 0);
	} else if (request->kind == REQUEST_STREAM_SEND) {
		/* The endpoint goes on, as the peer's close may be waiting for our receives. */
		message->ep->stream_refused = true;
		request_blame(request, UCX1_FAILURE_ENDPOINT_CLOSED, false);
		end_as_told(request, -ESHUTDOWN);
	} else if (request->cancelling) {
		end_as_told(request, -ECANCELED);
	} else {
		peer_reject(worker, message);
	}
}

/* It names no endpoint, so the window that it echoes has to vouch for it. */
void send_receive_fetched(struct ucx1_worker *worker, const struct tag_message *message)
{
	const struct proto *proto = worker->proto;
	struct ucx1_request *request = NULL;

	if (message->context < proto->id_count)
		request = proto->ids[message->context].request;
	if (request && request->offer == OFFER_TO_ADAPTER && request->phase == PHASE_AWAITING &&
	    message->window.address == request->address &&
	    message->window.keys[0] == offer_window(request).keys[0])
		end_as_told(request, 0);
	else
		worker_stats(worker)->dropped++;
}

static int answer_with_copies(struct ucx1_request *request)
{
	return send_rest(request, WIRE_DATA);
}

/* Shows the receiver where to read. What cannot be registered is sent in copies instead. */
static int answer_with_window(struct ucx1_request *request)
{
	struct window window = {};

	if (request->offset < request->end &&
	    open_window(request, request->end - request->offset, &window))
		return -EAGAIN;
	if (!window.length) {
		request->step = answer_with_copies;
		return answer_with_copies(request);
	}
	return peer_send(request->ep, WIRE_WINDOW, request->peer_id, &window, sizeof(window));
}

/* The last window's pages stay pinned until it has been revoked. */
static int answer(struct ucx1_request *request, int (*step)(struct ucx1_request *request))
{
	offer_revoke(request);
	if (request->completion.count)
		return conn_refuse(request->ep->conn, NULL);
	request_unpin(request);
	request->step = step;
	return step(request);
}

static int answer_pull_for_window(struct ucx1_request *request)
{
	return answer(request, answer_with_window);
}

static int answer_pull_for_copies(struct ucx1_request *request)
{
	return answer(request, answer_with_copies);
}

void send_receive_pull(void *worker, const struct ucx1_message *message)
{
	struct ucx1_request *request = find_send(worker, message);
	struct wire_pull pull = {};

	if (!request)
		return;
	if (message->length == sizeof(pull))
		memcpy(&pull, message->data, sizeof(pull));
	if (!pull.length || !range_holds(0, request->data.length, pull.offset, pull.length) ||
	    request->protocol != PROTOCOL_RENDEZVOUS || request->state == REQUEST_RUNNING) {
		peer_reject(worker, message);
		return;
	}
	request->peer_id = pull.receive_id;
	request->offset = pull.offset;
	request->end = pull.offset + pull.length;
	request->offer = OFFER_PART;
	request->step = pull.takes_window ? answer_pull_for_window : answer_pull_for_copies;
	request_run(request);
}
