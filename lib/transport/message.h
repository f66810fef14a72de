/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A message is a send with immediate data. The immediate's low byte is the id
 * and the rest is the receiving endpoint's handle, or 0. The payload starts
 * with a 64-bit little-endian header.
 */
#ifndef UCX1_TRANSPORT_MESSAGE_H
#define UCX1_TRANSPORT_MESSAGE_H

#include "transport/types.h"

enum {
	MESSAGE_CREDIT_REQUEST = UCX1_AM_IDS,
	MESSAGE_GRANT,
	MESSAGE_PROTOCOLS, /* the first of the request layer's */
};

static HOT_INLINE struct wqe_control message_control(uint32_t immediate)
{
	return (struct wqe_control) { .opcode = MLX5_OPCODE_SEND_IMM, .immediate = immediate };
}

static HOT_INLINE void message_put_header(uint8_t *to, uint64_t header)
{
	header = htole64(header);
	memcpy(to, &header, sizeof(header));
}

/* The header and @length bytes as one inline segment. */
static HOT_INLINE uint8_t *message_add_inline(uint8_t *at, uint64_t header, const void *data,
					      size_t length)
{
	message_put_header(wqe_inline_data(at), header);
	copy_short(wqe_inline_data(at) + MESSAGE_HEADER, data, length);
	return wqe_add_inline(at, MESSAGE_HEADER + length);
}

#endif
