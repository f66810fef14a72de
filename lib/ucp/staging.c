// SPDX-License-Identifier: BSD-2-Clause
/*
 * A pack callback may stop short, at the end of an element, and an unpack callback may take
 * only such pieces. So short data is packed and unpacked whole. Longer data goes a piece at a
 * time, which libucx1 keeps together, and is unpacked as it comes.
 */
#include "base/bytes.h"
#include "ucp/log.h"
#include "ucp/staging.h"

#define WHOLE_MAX (64 * 1024UL)
#define HELD_MAX (4UL << 20)
#define LONGEST_SCALAR 32 /* a complex long double */

struct staging {
	ucp_generic_dt_ops_t ops; /* a copy, because the datatype may be destroyed first */
	void *state;
	enum direction direction;
	ucs_status_t error;
	size_t length; /* of the packed form */
	/* The part of that which is held here. */
	uint8_t *bytes;
	size_t start, end, room;
	size_t unpack_at; /* once it is this long */
};

static bool make_room(struct staging *staging, size_t room)
{
	uint8_t *bytes = staging->bytes;

	if (room > staging->room) {
		room = smaller(larger(room, smaller(2 * staging->room, HELD_MAX)), staging->length);
		bytes = realloc(bytes, room);
		if (!bytes) {
			staging->error = refuse_memory();
			return false;
		}
		staging->bytes = bytes;
		staging->room = room;
	}
	return true;
}

/* 0 if no element fits. */
static size_t pack(struct staging *staging, size_t offset, void *to, size_t room)
{
	size_t part = staging->ops.pack(staging->state, offset, to, room);

	if (part <= room && (part || offset + room < staging->length))
		return part;
	staging->error = refuse(UCS_ERR_INVALID_PARAM,
				"a datatype packed %zu bytes where %zu were left", part, room);
	return 0;
}

/* For an element that is longer than a message. */
static void pack_ahead(struct staging *staging, size_t offset, size_t room)
{
	staging->start = offset;
	staging->end = offset;
	while (staging->end == offset && !staging->error) {
		room = smaller(2 * room, staging->length - offset);
		if (make_room(staging, room))
			staging->end += pack(staging, offset, staging->bytes, room);
	}
}

static size_t pack_piece(const void *buffer, size_t offset, void *to, size_t room)
{
	struct staging *staging = (struct staging *)buffer;

	if (offset >= staging->end) {
		size_t part = pack(staging, offset, to, room);

		if (part || staging->error)
			return part;
		pack_ahead(staging, offset, room);
	}
	room = smaller(room, staging->end - offset);
	copy_bytes(to, staging->bytes + (offset - staging->start), room);
	return room;
}

static ucs_status_t unpack_to(const struct staging *staging, size_t end)
{
	return staging->ops.unpack(staging->state, staging->start, staging->bytes,
				   end - staging->start);
}

/*
 * A sender of plain bytes knows nothing of the elements, and MPICH's callback says "truncated"
 * if they end within a scalar. It then gets them again with more or, when no more can be held,
 * with a few less. Any other error is final, as all are in UCX.
 */
static void unpack_held(struct staging *staging)
{
	size_t held = staging->end - staging->start, kept = 0;
	ucs_status_t status = unpack_to(staging, staging->end);

	if (status == UCS_ERR_MESSAGE_TRUNCATED && held < HELD_MAX) {
		staging->unpack_at = smaller(held + held / 16, HELD_MAX);
		return;
	}
	while (status == UCS_ERR_MESSAGE_TRUNCATED && ++kept < LONGEST_SCALAR)
		status = unpack_to(staging, staging->end - kept);
	staging->error = status;
	memmove(staging->bytes, staging->bytes + held - kept, kept);
	staging->start = staging->end - kept;
	staging->unpack_at = WHOLE_MAX;
}

static void gather(void *buffer, size_t offset, const void *from, size_t length)
{
	struct staging *staging = buffer;
	size_t held = offset + length - staging->start;

	if (staging->error || !make_room(staging, held))
		return;
	copy_bytes(staging->bytes + (offset - staging->start), from, length);
	staging->end = offset + length;
	if (held >= staging->unpack_at && staging->end < staging->length)
		unpack_held(staging);
}

const struct ucx1_packer staging_packer = { .unpack = gather, .pack_piece = pack_piece };

static void stage_whole(struct staging *staging)
{
	if (!make_room(staging, staging->length))
		return;
	while (staging->direction == SENDING && staging->end < staging->length && !staging->error)
		staging->end += pack(staging, staging->end, staging->bytes + staging->end,
				     staging->length - staging->end);
}

/* @buffer comes with the program's start and count. */
OUT_OF_LINE ucs_status_t staging_open(struct buffer *buffer, const ucp_generic_dt_ops_t *ops,
				      void *context, enum direction direction)
{
	struct staging *staging = malloc(sizeof(*staging));

	if (!staging)
		return refuse_memory();
	*staging = (struct staging) { *ops, .direction = direction, .unpack_at = WHOLE_MAX + 1 };
	staging->state = direction == SENDING ?
				 ops->start_pack(context, buffer->start, buffer->length) :
				 ops->start_unpack(context, buffer->start, buffer->length);
	staging->length = ops->packed_size(staging->state);
	if (staging->length > WHOLE_MAX) {
		*buffer = (struct buffer) { staging, staging->length, UCX1_PACKED, staging };
		return UCS_OK;
	}
	stage_whole(staging);
	if (staging->error)
		return staging_close(staging, 0);
	*buffer = (struct buffer) { staging->bytes, staging->length, UCX1_CONTIGUOUS, staging };
	return UCS_OK;
}

/* Unpacks what is left of the @received bytes, and frees @staging, which may be NULL. */
ucs_status_t staging_close(struct staging *staging, size_t received)
{
	ucs_status_t status;

	if (!staging)
		return UCS_OK;
	status = staging->error;
	if (!status && staging->direction == RECEIVING && received > staging->start)
		status = unpack_to(staging, received);
	staging->ops.finish(staging->state);
	free(staging->bytes);
	free(staging);
	return status;
}
