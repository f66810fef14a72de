// SPDX-License-Identifier: BSD-2-Clause
#include "proto/peer.h"
#include "proto/send.h"
#include "proto/stripe.h"
#include "transport/am.h"
#include "transport/endpoint.h"
#include "transport/memory.h"
#include "transport/schedule.h"

#define MAX_PREFIX (sizeof(struct wire_envelope) + sizeof(struct wire_window) + UCX1_AM_HEADER_MAX)

/* One message: a prefix, then as much of the request's data as fits. */
struct piece {
	struct ucx1_request *request;
	struct head head;
	const void *prefix;
	size_t prefix_length;
	size_t length;
};

static size_t pack_piece(void *to, size_t room, void *arg)
{
	const struct piece *piece = arg;

	(void)room;
	if (piece->prefix_length)
		memcpy(to, piece->prefix, piece->prefix_length);
	data_read(&piece->request->data, piece->request->offset,
		  (uint8_t *)to + piece->prefix_length, piece->length);
	return piece->prefix_length + piece->length;
}

/* Returns the protocol that it used, or an error. */
static int post_piece(struct piece *piece)
{
	struct ucx1_request *request = piece->request;
	struct ucx1_iov iov[] = { { (void *)piece->prefix, piece->prefix_length, NULL },
				  { .length = piece->length } };
	bool readable = request->data.type != DATA_DMABUF || !piece->length;
	uint8_t small[UCX1_SHORT_MAX];
	int err;

	if (readable && piece->prefix_length + piece->length <= sizeof(small)) {
		/* A packer is asked for each byte once, so only when the send will go. */
		err = am_probe(request->ep);
		if (!err)
			err = am_short(request->ep, piece->head, small,
				       pack_piece(small, sizeof(small), piece));
		return err ?: PROTOCOL_INLINE;
	}
	if (readable && (piece->prefix_length > UCX1_INLINE_MAX || !request->pinned))
		return am_copy(request->ep, piece->head, pack_piece, piece) ?: PROTOCOL_COPIED;

	iov[1].buffer = (uint8_t *)request->data.buffer + request->offset;
	iov[1].mem = request->mem ?: request->pinned->mem;
	err = am_zcopy(request->ep, piece->head, iov, 2, &request->completion);
	return err < 0 ? err : PROTOCOL_ZCOPY;
}

static int send_piece(struct piece piece)
{
	struct ucx1_request *request = piece.request;
	int protocol;

	piece.length = smaller(request->end - request->offset,
			       request->ep->max_message - piece.prefix_length);
	protocol = post_piece(&piece);
	if (protocol < 0)
		return protocol;
	request->offset += piece.length;
	request->protocol = larger(request->protocol, protocol);
	request->flags |= REQUEST_BEGUN;
	return 0;
}

static int send_rest(struct ucx1_request *request, enum wire_id id)
{
	int err = 0;

	while (!err && request->offset < request->end)
		err = send_piece((struct piece) {
			.request = request,
			.head.id = id,
			.head.header = id == WIRE_DATA ? request->peer_id : request->offset,
		});
	return err;
}

static int send_more(struct ucx1_request *request)
{
	return send_rest(request, request->kind == REQUEST_STREAM_SEND ? WIRE_STREAM : WIRE_MORE);
}

/* Pins what lies in a row at the request's offset, if that is worth it. Returns how much. */
static size_t pin(struct ucx1_request *request, size_t limit, uint8_t **start)
{
	struct ucx1_worker *worker = request->worker;
	size_t length = smaller(data_span(&request->data, request->offset, start), limit);

	if (!request->pinned && (length >= worker->options.zcopy_threshold || request->mem))
		request_pin(request, *start, length, CACHE_SOURCE);
	return smaller(cache_reach(request->pinned, *start), length);
}

static struct wire_window open_window(struct ucx1_request *request, size_t limit)
{
	struct ucx1_ep *ep = request->ep;
	struct wire_window window = {};
	struct ucx1_mem *mem;
	uint8_t *start;
	size_t length = pin(request, smaller(limit, UCX1_ZCOPY_MAX), &start);

	if (!length)
		return window;
	mem = request->pinned->mem;
	for (uint32_t i = 0; stripe_suits(ep, length) && i < ep_lanes(ep)->count; i++)
		memory_extend(mem, ep_lanes(ep)->lanes[i].rail);
	request->exposure.endpoint = cache_name(ep);
	cache_show(request->pinned, cache_name(ep));

	window.address = htole64((uintptr_t)start);
	window.length = htole64(length);
	for (size_t i = 0; i < ARRAY_SIZE(window.keys); i++)
		window.keys[i] = htole32(mem->keys[i]);
	return window;
}

static void pin_for_eager(struct ucx1_request *request)
{
	size_t length = request->data.length;
	uint8_t *start;

	if (request->data.type != UCX1_CONTIGUOUS || length <= UCX1_SHORT_MAX ||
	    pin(request, length, &start) < length)
		request_unpin(request);
}

static bool is_matchable(const struct ucx1_request *request)
{
	return request->kind == REQUEST_TAG_SEND && worker_frames(request->worker);
}

/* Has the peer's adapter read the whole of the data, if it finds a receive for it. */
static int send_to_adapter(struct ucx1_request *request, const struct wire_window *window)
{
	struct head head = { MESSAGE_RENDEZVOUS, request->id, request->match.tag };
	struct ucx1_ep *ep = request->ep;
	struct wire_rendezvous wire = {
		.window.va = to_be64(le64toh(window->address)),
		.window.rkey = to_be32(le32toh(window->keys[0])),
		.window.len = to_be32(request->data.length),
		.dc_target = htobe32(ep->worker->address.out_dc_target),
		.dc_key = htobe64(ep->worker->address.out_dc_key),
		.handle = htobe32(ep_peer_tag(ep) >> 8),
	};
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(wire.later_keys); i++)
		wire.later_keys[i] = htobe32(le32toh(window->keys[i + 1]));
	err = am_short(ep, head, &wire, sizeof(wire));
	if (!err)
		request->flags |= REQUEST_BEGUN | REQUEST_OFFLOADED;
	return err;
}

static int send_envelope(struct ucx1_request *request, uint16_t flags,
			 const struct wire_window *window)
{
	struct wire_envelope envelope = {
		.length = htole64(request->data.length),
		.send_id = htole64(request->id),
		.header_length = htole32(request->header_length),
		.kind = htole16(request->kind),
		.flags = htole16(flags),
	};
	unsigned int id = is_matchable(request) ? MESSAGE_TAGGED_ENVELOPE : WIRE_FIRST;
	uint8_t prefix[MAX_PREFIX], *at = mempcpy(prefix, &envelope, sizeof(envelope));

	if (window)
		at = mempcpy(at, window, sizeof(*window));
	at = mempcpy(at, request->header, request->header_length);
	return send_piece((struct piece) { request, plain_head(id, request->match.tag), prefix,
					   at - prefix, 0 });
}

/* An adapter puts all that follows the frame in the receive, so a send's id goes in the frame. */
static int send_whole(struct ucx1_request *request)
{
	struct head head = { is_matchable(request) ? MESSAGE_TAGGED : WIRE_TAG,
			     request->flags & UCX1_SYNC ? request->id : 0, request->match.tag };

	return send_piece((struct piece) { .request = request, .head = head });
}

static int send_rendezvous(struct ucx1_request *request, uint16_t flags)
{
	struct wire_window window = open_window(request, request->data.length);
	int err;

	request->end = 0;
	if (is_matchable(request) && request->ep->peer_fetches &&
	    le64toh(window.length) == request->data.length)
		err = send_to_adapter(request, &window);
	else
		err = send_envelope(request, flags, &window);
	if (err)
		return err;
	request->protocol = PROTOCOL_RENDEZVOUS;
	request->flags |= request->pinned ? REQUEST_EXPOSED : 0;
	request->flags |= le64toh(window.length) == request->data.length ? REQUEST_ALL_OFFERED : 0;
	return 0;
}

static int send_first(struct ucx1_request *request, uint16_t flags)
{
	int err;

	if (flags & WIRE_RENDEZVOUS)
		err = send_rendezvous(request, flags);
	else
		err = is_matchable(request) ? send_whole(request) :
					      send_envelope(request, flags, NULL);
	if (!err && (flags & (WIRE_SYNC | WIRE_RENDEZVOUS))) {
		request->flags |= REQUEST_AWAITING;
		list_move_last(&(*peer_slot(request->ep))->waiting, &request->entry);
	}
	return err;
}

static bool wants_rendezvous(const struct ucx1_request *request)
{
	size_t length = request->data.length;

	/* What asks for a rendezvous may land in the receive, so the data has to cover it. */
	if (is_matchable(request) && length <= ALWAYS_EAGER)
		return false;
	if (request->data.type == DATA_DMABUF ||
	    (is_matchable(request) && length > request->ep->max_message))
		return length;
	if (request->flags & (UCX1_EAGER | UCX1_RENDEZVOUS))
		return !(request->flags & UCX1_EAGER) && length;
	/* Its handler counts on the data, and only what that keeps fills the receiver. */
	if (request->kind == REQUEST_AM_SEND)
		return length >= request->worker->options.rendezvous_threshold;
	return send_needs_rendezvous(request->ep, length);
}

/* Until it has begun, each attempt chooses anew: the receiver may have filled up meanwhile. */
static int send_step(struct ucx1_request *request)
{
	struct ucx1_ep *ep = request->ep;
	size_t length = request->data.length, prefix = 0;
	uint16_t flags = (request->flags & UCX1_SYNC ? WIRE_SYNC : 0) |
			 (request->flags & UCX1_REPLY ? WIRE_REPLY : 0) |
			 (wants_rendezvous(request) ? WIRE_RENDEZVOUS : 0);
	bool stream = request->kind == REQUEST_STREAM_SEND;
	int err;

	if (request->flags & REQUEST_BEGUN)
		return send_more(request);
	/* The peer's segment size is not known yet. */
	if (ep->flags & EP_DIALLING)
		return ep_refuse(ep, NULL);

	if (request->kind == REQUEST_AM_SEND)
		prefix = sizeof(struct wire_envelope) + request->header_length;
	if ((request->flags & UCX1_AT_ONCE) && ((flags & (WIRE_SYNC | WIRE_RENDEZVOUS)) ||
						prefix + length > UCX1_SHORT_MAX || request->mem))
		return -EAGAIN;
	if (flags || stream || prefix + length > ep->max_message)
		err = peer_prepare(ep);
	else
		err = ep_await_ready(ep);
	if (!err && (flags & (WIRE_SYNC | WIRE_RENDEZVOUS)))
		err = request_take_id(request);
	if (err)
		return err;

	request->end = length;
	/* What shares its one message with a long header is copied anyway. */
	if (!(flags & WIRE_RENDEZVOUS) &&
	    (prefix <= UCX1_INLINE_MAX || prefix + length > ep->max_message))
		pin_for_eager(request);
	if (!flags && stream)
		return send_more(request);
	if (!flags && !prefix && length <= ep->max_message)
		return send_whole(request);
	return send_first(request, flags) ?: send_more(request);
}

int send_create(struct ucx1_ep *ep, struct call call, struct ucx1_request **request)
{
	int err = ep_check(ep) ?: request_create(ep->worker->root, call, request);

	if (err)
		return err;
	if ((*request)->data.type == DATA_DMABUF && ((*request)->flags & UCX1_EAGER)) {
		request_free(*request);
		return fail(-EINVAL, "a dma-buf cannot be sent with UCX1_EAGER");
	}
	if (call.options && call.options->datatype == UCX1_PACKED && !call.options->packer->pack) {
		request_free(*request);
		return fail_null("the packer's pack function");
	}
	(*request)->match.tag = 0;
	request_bind(*request, ep, send_step);
	return 0;
}

/* NULL if the send has ended since, which is no fault of the peer's. */
static struct ucx1_request *find_send(const struct ucx1_message *message)
{
	struct ucx1_request *request = request_find(message->ep, message->header & ~WIRE_CANCELLED);

	return request && request->kind <= REQUEST_STREAM_SEND ? request : NULL;
}

static void end_as_told(struct ucx1_request *request, int error)
{
	/* The receiver has said that it will not read, so the key may stay in the cache. */
	request->flags &= ~REQUEST_EXPOSED;
	if (request->protocol == PROTOCOL_RENDEZVOUS) {
		request->offset = error ? 0 : request->data.length;
		request->end = request->offset;
		request->flags &= ~REQUEST_WANTS_WINDOW;
	}
	request_stop(request, error);
}

void send_receive_done(void *worker, const struct ucx1_message *message)
{
	struct ucx1_request *request = peer_of_message(worker, message) ? find_send(message) : NULL;
	bool cancelled = message->header & WIRE_CANCELLED;

	if (!request)
		return;
	if (!cancelled) {
		end_as_told(request, 0);
	} else if (request->kind == REQUEST_STREAM_SEND) {
		/* The endpoint goes on, as the peer's close may be waiting for our receives. */
		ep_connection(message->ep)->unread = true;
		request_blame(request, UCX1_FAILURE_ENDPOINT_CLOSED, false);
		end_as_told(request, -ESHUTDOWN);
	} else if (request->flags & REQUEST_CANCELLING) {
		end_as_told(request, -ECANCELED);
	} else {
		peer_reject(worker, message);
	}
}

/* It names no endpoint, so the window that it echoes has to vouch for it. */
void send_receive_finished(void *arg, const struct ucx1_message *message)
{
	uint32_t id = container_of(message, struct framed_message, shown)->context;
	struct ucx1_worker *worker = arg;
	const struct proto *proto = worker->proto;
	struct ucx1_request *request = id < proto->id_count ? proto->ids[id].request : NULL;
	const uint32_t needed = REQUEST_OFFLOADED | REQUEST_AWAITING;
	struct ibv_rvh window = {};

	if (message->length >= sizeof(window))
		memcpy(&window, message->data, sizeof(window));
	if (request && request->kind == REQUEST_TAG_SEND && (request->flags & needed) == needed &&
	    from_be64(window.va) == (uintptr_t)request->data.buffer &&
	    from_be32(window.rkey) == request->pinned->mem->keys[0])
		end_as_told(request, 0);
	else
		worker->shown->dropped++;
}

/* Shows the receiver where to read. What cannot be registered is sent in copies instead. */
static int answer_pull(struct ucx1_request *request)
{
	if (request->flags & REQUEST_WANTS_WINDOW) {
		struct wire_window window = open_window(request, request->end - request->offset);

		if (window.length) {
			request->flags |= REQUEST_EXPOSED;
			return am_short(request->ep, plain_head(WIRE_WINDOW, request->peer_id),
					&window, sizeof(window));
		}
		request->flags &= ~REQUEST_WANTS_WINDOW;
	}
	return send_rest(request, WIRE_DATA);
}

void send_receive_pull(void *worker, const struct ucx1_message *message)
{
	struct ucx1_request *request = peer_of_message(worker, message) ? find_send(message) : NULL;
	struct wire_pull pull = {};
	uint64_t offset, length;

	if (!request)
		return;
	if (message->length == sizeof(pull))
		memcpy(&pull, message->data, sizeof(pull));
	offset = le64toh(pull.offset);
	length = le64toh(pull.length);
	if (!length || !range_holds(0, request->data.length, offset, length) ||
	    request->protocol != PROTOCOL_RENDEZVOUS || (request->flags & REQUEST_QUEUED)) {
		peer_reject(worker, message);
		return;
	}

	request_unpin(request);
	request->peer_id = le64toh(pull.receive_id);
	request->offset = offset;
	request->end = offset + length;
	request->flags &= ~(REQUEST_WANTS_WINDOW | REQUEST_OFFLOADED | REQUEST_ALL_OFFERED);
	request->flags |= pull.takes_window ? REQUEST_WANTS_WINDOW : 0;
	request->step = answer_pull;
	request_run(request);
}
