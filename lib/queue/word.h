/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A put or message of one 8-byte word: flags, counters and acknowledgements.
 * Its WQE is one block, made in registers and stored from there to the ring and
 * to BlueFlame, so that no load waits for the narrower stores before it.
 */
#ifndef UCX1_QUEUE_WORD_H
#define UCX1_QUEUE_WORD_H

#include "queue/segment.h"
#include "queue/sq.h"

#ifdef SIMD_VECTOR
#define WORD_PATH true
#else
#define WORD_PATH false
#endif

struct word_wqe {
	uint8_t opcode;
	uint32_t immediate;
	struct segment body[2];
};

static HOT_INLINE uint64_t word_at(const void *data)
{
	uint64_t word;

	memcpy(&word, data, sizeof(word));
	return word;
}

/* clang-format off */
#define AFTER_A_COUNT \
	((struct segment_bytes) {{ NIL, NIL, NIL, NIL, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 }})
#define WHAT_THAT_LEAVES \
	((struct segment_bytes) {{ 12, 13, 14, 15, NIL, NIL, NIL, NIL, \
				   NIL, NIL, NIL, NIL, NIL, NIL, NIL, NIL }})
#define ADDRESS_AND_KEY \
	((struct segment_bytes) {{ 7, 6, 5, 4, 3, 2, 1, 0, 11, 10, 9, 8, NIL, NIL, NIL, NIL }})
/* From the head, QP number and flags of a struct sq, and perhaps the immediate. */
#define CONTROL(last) \
	((struct segment_bytes) {{ NIL, 1, 0, NIL, 7, 6, 5, 4, 11, 10, 9, 8, \
				   15 | (last), 14 | (last), 13 | (last), 12 | (last) }})
/* clang-format on */

_Static_assert(offsetof(struct sq, flags) == offsetof(struct sq, head) + 8, "CONTROL() holds");

static HOT_INLINE struct segment word_inline(struct segment data, uint8_t length)
{
	struct segment_bytes count = { { MLX5_INLINE_SEG >> 24, 0, 0, length } };

	return segment_or(segment_pick(data, AFTER_A_COUNT), count);
}

static HOT_INLINE struct word_wqe word_put(uint64_t word, uint64_t address, uint32_t key)
{
	return (struct word_wqe) {
		.opcode = MLX5_OPCODE_RDMA_WRITE,
		.body = { segment_pick(segment_join(address, key), ADDRESS_AND_KEY),
			  word_inline(segment_join(word, 0), sizeof(word)) },
	};
}

static HOT_INLINE struct word_wqe word_message(uint32_t immediate, uint64_t header, uint64_t word)
{
	struct segment data = segment_join(header, word);

	return (struct word_wqe) {
		.opcode = MLX5_OPCODE_SEND_IMM,
		.immediate = immediate,
		.body = { word_inline(data, sizeof(data)), segment_pick(data, WHAT_THAT_LEAVES) },
	};
}

static HOT_INLINE struct segment word_control(const struct sq *sq, struct word_wqe wqe,
					      uint8_t segments)
{
	struct segment_bytes constant = { { [3] = wqe.opcode, [7] = segments } };
	struct segment queue = segment_load((const uint8_t *)sq + offsetof(struct sq, head));

	if (wqe.opcode == MLX5_OPCODE_SEND_IMM)
		queue = segment_pick(segment_end_with(queue, wqe.immediate), CONTROL(0));
	else
		queue = segment_pick(queue, CONTROL(NIL));
	return segment_or(queue, constant);
}

static HOT_INLINE void word_store(uint8_t *to, const struct segment *block, size_t count)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		keep_order();
		segment_store(to + i * WQE_SEGMENT, block[i]);
	}
}

/* BlueFlame takes the whole block, however many segments count. */
static HOT_INLINE void word_ring(struct sq *sq, struct doorbell *doorbell,
				 const struct segment *block, size_t count)
{
	uint32_t head = sq->head;
	uint8_t *wqe = sq_at(sq, head);

	sq->head = head + 1;
	word_store(wqe, block, count);
	word_store(sq_publish_at(sq, doorbell, head + 1), block, WQE_BLOCK / WQE_SEGMENT);
	flush_blueflame();
}

/* Posts it and rings by BlueFlame. */
static HOT_INLINE void word_send(struct sq *sq, struct doorbell *doorbell, struct word_wqe wqe)
{
	struct segment block[] = { word_control(sq, wqe, 3), wqe.body[0], wqe.body[1],
				   wqe.body[1] };

	word_ring(sq, doorbell, block, 3);
}

/* Likewise on a DCI. The address vector is a compact one. */
static HOT_INLINE void word_send_to(struct sq *sq, struct doorbell *doorbell, const void *vector,
				    struct word_wqe wqe)
{
	struct segment block[] = { word_control(sq, wqe, 4), segment_load(vector), wqe.body[0],
				   wqe.body[1] };

	word_ring(sq, doorbell, block, 4);
}

#endif
