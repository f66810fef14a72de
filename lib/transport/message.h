/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A message is a send with immediate data. The immediate's low byte is the id
 * and the rest is the receiving endpoint's handle, or 0. The payload starts
 * with a 64-bit little-endian header.
 *
 * With tag_offload it is framed: it starts with the adapter's tag header instead,
 * whose tag is the message's header.
 *
 * With a handle, a 64-bit little-endian stamp comes next: the receiving endpoint's
 * token, and above it a count of the stamped messages before this one. Only a message
 * that an adapter may match has none, since all after its frame lands in a receive.
 */
#ifndef UCX1_TRANSPORT_MESSAGE_H
#define UCX1_TRANSPORT_MESSAGE_H

#include "transport/types.h"

enum {
	MESSAGE_CREDIT_REQUEST = UCX1_AM_IDS,
	MESSAGE_GRANT,
	/* Only framed. An adapter may match the first three. */
	MESSAGE_TAGGED,
	MESSAGE_TAGGED_ENVELOPE,
	/* No immediate data: the id is implied by the tag header's operation. */
	MESSAGE_RENDEZVOUS,
	MESSAGE_FINISHED, /* from an adapter that has carried out a rendezvous */
	MESSAGE_PROTOCOLS, /* the first of the request layer's */
};

#define STAMP_STEP (1ULL << UCX1_ENDPOINT_TOKEN_BITS)

struct head {
	uint32_t id;
	uint32_t context; /* goes only in a frame */
	uint64_t header;
};

/* What the handlers of the framed ids are given. */
struct framed_message {
	struct ucx1_message shown; /* without data if the adapter has fetched it */
	uint32_t context;
	uint8_t id;
};

static inline uint8_t message_operation(unsigned int id)
{
	if (id == MESSAGE_TAGGED || id == MESSAGE_TAGGED_ENVELOPE)
		return IBV_TMH_EAGER;
	if (id == MESSAGE_RENDEZVOUS)
		return IBV_TMH_RNDV;
	return id == MESSAGE_FINISHED ? IBV_TMH_FIN : IBV_TMH_NO_TAG;
}

static HOT_INLINE bool message_takes_stamp(unsigned int id)
{
	return id < MESSAGE_CREDIT_REQUEST || id >= MESSAGE_PROTOCOLS;
}

static HOT_INLINE bool message_has_stamp(const struct ucx1_ep *ep, unsigned int id)
{
	return ep->stamps && message_takes_stamp(id);
}

static HOT_INLINE struct wqe_control message_control(uint32_t immediate)
{
	return (struct wqe_control) { .opcode = MLX5_OPCODE_SEND_IMM, .immediate = immediate };
}

static HOT_INLINE void message_put_header(uint8_t *to, uint64_t header)
{
	header = htole64(header);
	memcpy(to, &header, sizeof(header));
}

/* Writes the worker's header_size bytes. */
static inline void message_put_head(const struct ucx1_worker *worker, uint8_t *to, struct head head)
{
	struct ibv_tmh frame = {
		.opcode = message_operation(head.id),
		.app_ctx = to_be32(head.context),
		.tag = to_be64(head.header),
	};

	if (worker_frames(worker))
		memcpy(to, &frame, sizeof(frame));
	else
		message_put_header(to, head.header);
}

/* Spends the next stamp. */
static HOT_INLINE void message_put_stamp(const struct ucx1_ep *ep, uint8_t *to)
{
	struct connection *connection = ep_connection(ep);

	message_put_header(to, connection->stamp);
	connection->stamp += STAMP_STEP;
}

/* The bytes before the payload. */
static inline size_t message_lead(const struct ucx1_ep *ep, unsigned int id)
{
	return ep->worker->header_size + (message_has_stamp(ep, id) ? MESSAGE_STAMP : 0);
}

/* The head and @length bytes as one inline segment, with a gap for any stamp. */
static inline uint8_t *message_add(const struct ucx1_worker *worker, uint8_t *at, struct head head,
				   size_t lead, const void *data, size_t length)
{
	message_put_head(worker, wqe_inline_data(at), head);
	copy_short(wqe_inline_data(at) + lead, data, length);
	return wqe_add_inline(at, lead + length);
}

/* The whole of it for the fast path, which a worker that frames never takes. */
static HOT_INLINE uint8_t *message_add_inline(const struct ucx1_ep *ep, uint8_t *at,
					      uint64_t header, const void *data, size_t length)
{
	size_t lead = MESSAGE_HEADER;

	message_put_header(wqe_inline_data(at), header);
	if (ep->stamps) {
		message_put_stamp(ep, wqe_inline_data(at) + lead);
		lead += MESSAGE_STAMP;
	}
	copy_short(wqe_inline_data(at) + lead, data, length);
	return wqe_add_inline(at, lead + length);
}

#endif
