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

static enum ucx1_wqe_verdict parse_buffers(struct cursor *cursor, struct ucx1_wqe *wqe)
{
	u64 total = wqe->inline_length;
	const __be32 *words;

	if (cursor->segments > UCX1_WQE_MAX_BUFFERS)
		return UCX1_WQE_MALFORMED;

	while ((words = take_segments(cursor, 1))) {
		struct ucx1_wqe_buffer *buffer = &wqe->buffers[wqe->buffer_count++];

		buffer->length = be32_to_cpu(words[0]);
		buffer->key = be32_to_cpu(words[1]);
		buffer->address = double_word(words + 2);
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

/*
 * Reads only the blocks that ucx1_wqe_blocks() has named. A WQE has to carry its own
 * @index and @qpn, so that a false producer index cannot run an old one again.
 */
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

	if (!ucx1_wqe_blocks(copy) || (u16)(head >> 8) != index ||
	    be32_to_cpu(copy->words[1]) >> 8 != qpn)
		return UCX1_WQE_MALFORMED;
	take_segments(&cursor, 1);
	if (!parse_operation(&cursor, head >> 24, wqe))
		return UCX1_WQE_MALFORMED;
	return parse_buffers(&cursor, wqe);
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
