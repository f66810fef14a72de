/* SPDX-License-Identifier: BSD-2-Clause */
/* A 16-byte segment of a WQE as a value, which stays in a register where there is SIMD. */
#ifndef UCX1_QUEUE_SEGMENT_H
#define UCX1_QUEUE_SEGMENT_H

#include "queue/simd.h"

/* For segment_pick(): a byte that is to be zero. */
#define NIL 0x80

struct segment_bytes {
	uint8_t at[16];
} __attribute__((aligned(16)));

#if defined(__SSE4_2__)
struct segment {
	__m128i value;
};

static HOT_INLINE struct segment segment_load(const void *from)
{
	return (struct segment) { _mm_loadu_si128(from) };
}

static HOT_INLINE void segment_store(void *to, struct segment segment)
{
	_mm_store_si128(to, segment.value);
}

/* Both little-endian. */
static HOT_INLINE struct segment segment_join(uint64_t first, uint64_t second)
{
	return (struct segment) { _mm_set_epi64x((int64_t)second, (int64_t)first) };
}

/* Replaces the last four bytes. */
static HOT_INLINE struct segment segment_end_with(struct segment segment, uint32_t last)
{
	return (struct segment) { _mm_insert_epi32(segment.value, (int)last, 3) };
}

/* Each byte of @order says which of the segment's goes in its place. */
static HOT_INLINE struct segment segment_pick(struct segment segment, struct segment_bytes order)
{
	return (struct segment) { _mm_shuffle_epi8(segment.value, segment_load(&order).value) };
}

static HOT_INLINE struct segment segment_or(struct segment segment, struct segment_bytes bits)
{
	return (struct segment) { _mm_or_si128(segment.value, segment_load(&bits).value) };
}

#elif defined(SIMD_VECTOR)
struct segment {
	uint8x16_t value;
};

static HOT_INLINE struct segment segment_load(const void *from)
{
	return (struct segment) { vld1q_u8(from) };
}

static HOT_INLINE void segment_store(void *to, struct segment segment)
{
	vst1q_u8(to, segment.value);
}

static HOT_INLINE struct segment segment_join(uint64_t first, uint64_t second)
{
	return (struct segment) { vreinterpretq_u8_u64((uint64x2_t) { first, second }) };
}

static HOT_INLINE struct segment segment_end_with(struct segment segment, uint32_t last)
{
	uint32x4_t words = vsetq_lane_u32(last, vreinterpretq_u32_u8(segment.value), 3);

	return (struct segment) { vreinterpretq_u8_u32(words) };
}

static HOT_INLINE struct segment segment_pick(struct segment segment, struct segment_bytes order)
{
	return (struct segment) { vqtbl1q_u8(segment.value, vld1q_u8(order.at)) };
}

static HOT_INLINE struct segment segment_or(struct segment segment, struct segment_bytes bits)
{
	return (struct segment) { vorrq_u8(segment.value, vld1q_u8(bits.at)) };
}

#else
/* Correct on a little-endian host, but slower than the builders of wqe.h. */
struct segment {
	uint8_t value[16];
};

static inline struct segment segment_load(const void *from)
{
	struct segment segment;

	memcpy(&segment, from, sizeof(segment));
	return segment;
}

static inline void segment_store(void *to, struct segment segment)
{
	memcpy(to, &segment, sizeof(segment));
}

static inline struct segment segment_join(uint64_t first, uint64_t second)
{
	return segment_load((uint64_t[]) { first, second });
}

static inline struct segment segment_end_with(struct segment segment, uint32_t last)
{
	memcpy(segment.value + sizeof(segment) - sizeof(last), &last, sizeof(last));
	return segment;
}

static inline struct segment segment_pick(struct segment segment, struct segment_bytes order)
{
	struct segment picked;

	for (size_t i = 0; i < sizeof(picked); i++)
		picked.value[i] = order.at[i] == NIL ? 0 : segment.value[order.at[i]];
	return picked;
}

static inline struct segment segment_or(struct segment segment, struct segment_bytes bits)
{
	for (size_t i = 0; i < sizeof(segment); i++)
		segment.value[i] |= bits.at[i];
	return segment;
}
#endif

#endif
