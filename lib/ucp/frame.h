/* SPDX-License-Identifier: BSD-2-Clause */
/* UCP passes addresses and keys without their lengths, so each carries its own. */
#ifndef UCX1_UCP_FRAME_H
#define UCX1_UCP_FRAME_H

#include "ucp/log.h"

#define FRAME_MARK 0xc1 /* UCX's own addresses and keys start otherwise */

enum frame_kind {
	FRAME_ADDRESS = 'A',
	FRAME_KEY = 'K',
	FRAME_EMPTY_KEY = 'E', /* for a mapping of no bytes */
};

struct frame {
	uint8_t mark;
	uint8_t kind;
	uint8_t length[2]; /* big-endian */
	uint8_t bytes[];
};

/* Returns the size of the whole. */
static inline size_t frame_seal(struct frame *frame, enum frame_kind kind, size_t length)
{
	*frame = (struct frame) { FRAME_MARK, kind, { length >> 8, length } };
	return sizeof(*frame) + length;
}

static inline bool frame_is(const struct frame *frame, enum frame_kind kind)
{
	return frame && frame->mark == FRAME_MARK && frame->kind == kind;
}

static inline size_t frame_length(const struct frame *frame)
{
	return frame->length[0] << 8 | frame->length[1];
}

static inline ucs_status_t refuse_foreign(const char *what)
{
	return refuse(UCS_ERR_INVALID_PARAM,
		      "the %s is garbled or from UCX; every process of a job must use ucx1", what);
}

#endif
