// SPDX-License-Identifier: GPL-2.0-only
#include <asm/byteorder.h>
#include <linux/stddef.h>

#include "verbs/wqe.h"

#define SEGMENT_WORDS 4
#define SEGMENT_SIZE 16
#define BLOCK_SEGMENTS (UCX1_SEND_BLOCK / SEGMENT_SIZE)
#define SEGMENT_COUNT_MASK 0x3f
#define FLAG_SIGNALLED 0x08
#define FLAG_FENCED 0x80
#define INLINE_SEGMENT 0x80000000U
#define MODIFIER_4_BYTES 8
#define MODIFIER_8_BYTES 9

/* A UMR, by the words of the WQE. */
enum {
	UMR_FLAGS = 4,
	UMR_LIST = 5, /* its size in segments, and its offset */
	UMR_CHANGES = 6,
	UMR_STATE = 16, /* whether the key is free, and its rights */
	UMR_QPN_TAG = 17,
	UMR_START = 20,
	UMR_LENGTH = 22,
	UMR_ENTRY = 32,
};

#define UMR_INLINE_AT_OFFSET 0x90000000U
#define UMR_FREE 0x40000000U
#define UMR_LOCAL_READ 0x400
#define UMR_REMOTE_READ 0x1000
#define UMR_ANY_QP 0xffffff
#define REVOKE_SEGMENTS 8
#define REVOKE_CHANGES 0x20002000 /* free, tag */
#define BIND_SEGMENTS (REVOKE_SEGMENTS + BLOCK_SEGMENTS)
#define BIND_CHANGES (REVOKE_CHANGES | 0x3c0041) /* four rights, start, length */

struct cursor {
	const __be32 *at;
	u32 segments; /* left */
};

static u64 double_word(const __be32 *words)
{
	return (u64)be32_to_cpu(words[0]) << 32 | be32_to_cpu(words[1]);
}

/* NULL if the WQE ends before them. */
static const __be32 *take_segments(struct cursor *cursor, u32 count)
{
	const __be32 *first = cursor->at;

	if (count > cursor->segments)
		return NULL;
	cursor->at += count * SEGMENT_WORDS;
	cursor->segments -= count;
	return first;
}

static u32 segment_count(const union ucx1_wqe_copy *copy)
{
	return be32_to_cpu(copy->words[1]) & SEGMENT_COUNT_MASK;
}

/* Needs the first block only. Returns 0 for a size that no WQE may have. */
unsigned int ucx1_wqe_blocks(const union ucx1_wqe_copy *copy)
{
	u32 blocks = (segment_count(copy) + BLOCK_SEGMENTS - 1) / BLOCK_SEGMENTS;

	return blocks <= UCX1_WQE_MAX_BLOCKS ? blocks : 0;
}

static bool parse_remote(struct cursor *cursor, struct ucx1_wqe *wqe)
{
	const __be32 *words = take_segments(cursor, 1);

	if (!words)
		return false;
	wqe->remote_address = double_word(words);
	wqe->remote_key = be32_to_cpu(words[2]);
	return true;
}

static u64 operand(const __be32 *words, u8 width, size_t index)
{
	return width == sizeof(u32) ? be32_to_cpu(words[index]) : double_word(words + 2 * index);
}

static bool parse_atomic(struct cursor *cursor, u8 modifier, struct ucx1_wqe *wqe)
{
	bool masked = ucx1_wqe_is_masked(wqe->opcode);
	struct ucx1_wqe_atomic *atomic = &wqe->atomic;
	const __be32 *words;
	u8 width;

	if (masked && modifier != MODIFIER_4_BYTES && modifier != MODIFIER_8_BYTES)
		return false;
	width = modifier == MODIFIER_4_BYTES ? sizeof(u32) : sizeof(u64);
	atomic->width = width;
	atomic->adds = wqe->opcode == UCX1_WQE_FETCH_ADD ||
		       wqe->opcode == UCX1_WQE_MASKED_FETCH_ADD;

	words = take_segments(cursor, masked && !atomic->adds && width == sizeof(u64) ? 2 : 1);
	if (!words || (wqe->remote_address & (width - 1)))
		return false;
	atomic->value = operand(words, width, 0);
	if (atomic->adds) {
		atomic->mask = operand(words, width, 1);
		return true;
	}
	atomic->compare = operand(words, width, 1);
	if (masked) {
		atomic->mask = operand(words, width, 2);
		atomic->compare_mask = operand(words, width, 3);
	}
	return true;
}

static bool parse_inline(struct cursor *cursor, struct ucx1_wqe *wqe)
{
	const __be32 *words;
	u32 length;

	if (!cursor->segments || !(be32_to_cpu(*cursor->at) & INLINE_SEGMENT))
		return true;

	length = be32_to_cpu(*cursor->at) & ~INLINE_SEGMENT;
	words = take_segments(cursor, (sizeof(*words) + length + SEGMENT_SIZE - 1) / SEGMENT_SIZE);
	if (!words)
		return false;
	wqe->inline_data = (const u8 *)(words + 1);
	wqe->inline_length = length;
	return true;
}

static struct ucx1_wqe_buffer buffer_at(const __be32 *words)
{
	return (struct ucx1_wqe_buffer) {
		.length = be32_to_cpu(words[0]),
		.key = be32_to_cpu(words[1]),
		.address = double_word(words + 2),
	};
}

static enum ucx1_wqe_verdict parse_buffers(struct cursor *cursor, struct ucx1_wqe *wqe)
{
	u64 total = wqe->inline_length;
	const __be32 *words;

	if (cursor->segments > UCX1_WQE_MAX_BUFFERS)
		return UCX1_WQE_MALFORMED;

	while ((words = take_segments(cursor, 1))) {
		struct ucx1_wqe_buffer *buffer = &wqe->buffers[wqe->buffer_count++];

		*buffer = buffer_at(words);
		total += buffer->length;
		/* A length of 0 stands for 2 GiB, and a late inline segment looks longer still. */
		if (!buffer->length || total > UCX1_WQE_MAX_LENGTH)
			return UCX1_WQE_BAD_LENGTH;
	}
	if (wqe->atomic.width && (wqe->buffer_count != 1 || total != wqe->atomic.width))
		return UCX1_WQE_BAD_LENGTH;
	return UCX1_WQE_VALID;
}

/* Everything before the buffers. */
static bool parse_operation(struct cursor *cursor, u8 modifier, struct ucx1_wqe *wqe)
{
	if (modifier && !ucx1_wqe_is_masked(wqe->opcode))
		return false;

	switch (wqe->opcode) {
	case UCX1_WQE_NOP:
		return !cursor->segments;
	case UCX1_WQE_SEND:
	case UCX1_WQE_SEND_IMM:
		return parse_inline(cursor, wqe);
	case UCX1_WQE_WRITE:
		return parse_remote(cursor, wqe) && parse_inline(cursor, wqe);
	case UCX1_WQE_READ:
		return parse_remote(cursor, wqe);
	case UCX1_WQE_COMPARE_SWAP:
	case UCX1_WQE_FETCH_ADD:
	case UCX1_WQE_MASKED_COMPARE_SWAP:
	case UCX1_WQE_MASKED_FETCH_ADD:
		return parse_remote(cursor, wqe) && parse_atomic(cursor, modifier, wqe);
	default:
		return false;
	}
}

/* A WQE has to carry its own index and QP, so that a false doorbell cannot run an old one again. */
static bool is_expected(const union ucx1_wqe_copy *copy, u16 index, u32 qpn)
{
	return ucx1_wqe_blocks(copy) && (u16)(be32_to_cpu(copy->words[0]) >> 8) == index &&
	       be32_to_cpu(copy->words[1]) >> 8 == qpn;
}

/* Reads only the blocks that ucx1_wqe_blocks() has named. */
enum ucx1_wqe_verdict ucx1_wqe_parse(const union ucx1_wqe_copy *copy, u16 index, u32 qpn,
				     struct ucx1_wqe *wqe)
{
	struct cursor cursor = { copy->words, segment_count(copy) };
	u32 head = be32_to_cpu(copy->words[0]), flags = be32_to_cpu(copy->words[2]);

	wqe->opcode = head;
	wqe->signalled = flags & FLAG_SIGNALLED;
	wqe->fenced = flags & FLAG_FENCED;
	wqe->immediate = copy->words[3];
	wqe->atomic.width = 0;
	wqe->inline_length = 0;
	wqe->buffer_count = 0;

	if (!is_expected(copy, index, qpn))
		return UCX1_WQE_MALFORMED;
	take_segments(&cursor, 1);
	if (!parse_operation(&cursor, head >> 24, wqe))
		return UCX1_WQE_MALFORMED;
	return parse_buffers(&cursor, wqe);
}

static bool is_revoke(const __be32 *words)
{
	return !(be32_to_cpu(words[UMR_FLAGS]) & ~UMR_INLINE_AT_OFFSET) && !words[UMR_LIST] &&
	       double_word(words + UMR_CHANGES) == REVOKE_CHANGES &&
	       (be32_to_cpu(words[UMR_STATE]) & UMR_FREE);
}

static bool parse_bind(const __be32 *words, struct ucx1_key_wqe *wqe)
{
	u32 qpn_tag = be32_to_cpu(words[UMR_QPN_TAG]);
	u64 length = double_word(words + UMR_LENGTH);

	wqe->tag = qpn_tag;
	wqe->start = double_word(words + UMR_START);
	wqe->range = buffer_at(words + UMR_ENTRY);

	if (be32_to_cpu(words[UMR_FLAGS]) != UMR_INLINE_AT_OFFSET ||
	    be32_to_cpu(words[UMR_LIST]) != BLOCK_SEGMENTS << 16 ||
	    double_word(words + UMR_CHANGES) != BIND_CHANGES ||
	    (be32_to_cpu(words[UMR_STATE]) & ~UMR_LOCAL_READ) != UMR_REMOTE_READ ||
	    qpn_tag >> 8 != UMR_ANY_QP)
		return false;
	return length == wqe->range.length && length <= UCX1_WQE_MAX_LENGTH &&
	       wqe->start + length > wqe->start && wqe->range.address + length > wqe->range.address;
}

/* As ucx1_wqe_parse(), for the key queue. False if the WQE is neither a NOP nor a UMR. */
bool ucx1_wqe_parse_key(const union ucx1_wqe_copy *copy, u16 index, u32 qpn,
			struct ucx1_key_wqe *wqe)
{
	u32 head = be32_to_cpu(copy->words[0]), segments = segment_count(copy);

	wqe->opcode = head;
	wqe->signalled = be32_to_cpu(copy->words[2]) & FLAG_SIGNALLED;
	wqe->window = be32_to_cpu(copy->words[3]);
	wqe->action = UCX1_KEY_NOTHING;

	if (!is_expected(copy, index, qpn) || head >> 24)
		return false;
	if (wqe->opcode == UCX1_WQE_NOP)
		return segments == 1;
	if (wqe->opcode != UCX1_WQE_UMR || segments < REVOKE_SEGMENTS)
		return false;

	if (segments == REVOKE_SEGMENTS && is_revoke(copy->words))
		wqe->action = UCX1_KEY_REVOKE;
	else if (segments == BIND_SEGMENTS && parse_bind(copy->words, wqe))
		wqe->action = UCX1_KEY_BIND;
	else
		wqe->action = UCX1_KEY_FORBIDDEN;
	return true;
}

/* What a masked atomic makes of @old. Bits beyond its width are undefined. */
u64 ucx1_wqe_apply_atomic(const struct ucx1_wqe_atomic *atomic, u64 old)
{
	u64 mask = atomic->mask;

	/* With both of its inputs clear, a bit can take a carry but not give one. */
	if (atomic->adds)
		return ((old & ~mask) + (atomic->value & ~mask)) ^ ((old ^ atomic->value) & mask);
	if ((old ^ atomic->compare) & atomic->compare_mask)
		return old;
	return (old & ~mask) | (atomic->value & mask);
}
