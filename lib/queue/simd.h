/* SPDX-License-Identifier: BSD-2-Clause */
/* The segment builders of plain.h in SSE4.2, AVX2 or NEON, whichever the build has. */
#ifndef UCX1_QUEUE_SIMD_H
#define UCX1_QUEUE_SIMD_H

#include "queue/plain.h"

/* Stops the compiler from reordering stores to the adapter, or making a memcpy() of them. */
static HOT_INLINE void keep_order(void)
{
	__asm__ volatile("" ::: "memory");
}

#if defined(__SSE4_2__)
#include <immintrin.h>

static HOT_INLINE void simd_store_32x4(void *to, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	const __m128i swap = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);

	_mm_store_si128(to, _mm_shuffle_epi8(_mm_setr_epi32((int)a, (int)b, (int)c, (int)d), swap));
}

static HOT_INLINE void simd_store_64x2(void *to, uint64_t a, uint64_t b)
{
	const __m128i swap = _mm_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8);

	_mm_store_si128(to, _mm_shuffle_epi8(_mm_set_epi64x((int64_t)b, (int64_t)a), swap));
}

#if defined(__AVX2__)
#define SIMD_NAME "AVX2"
#define SIMD_VECTOR __m256i
#else
#define SIMD_NAME "SSE4.2"
#define SIMD_VECTOR __m128i
#endif

#elif defined(__ARM_NEON) && __BYTE_ORDER == __LITTLE_ENDIAN
#include <arm_neon.h>

#define SIMD_NAME "NEON"
#define SIMD_VECTOR uint8x16_t

static HOT_INLINE void simd_store_32x4(void *to, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	vst1q_u8(to, vrev32q_u8(vreinterpretq_u8_u32((uint32x4_t) { a, b, c, d })));
}

static HOT_INLINE void simd_store_64x2(void *to, uint64_t a, uint64_t b)
{
	vst1q_u8(to, vrev64q_u8(vreinterpretq_u8_u64((uint64x2_t) { a, b })));
}

#endif

#ifdef SIMD_VECTOR
static HOT_INLINE void simd_copy_block(void *to, const void *from)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < 64 / sizeof(SIMD_VECTOR); i++) {
		keep_order();
		((SIMD_VECTOR *)to)[i] = ((const SIMD_VECTOR *)from)[i];
	}
}
#else
#define SIMD_NAME "none"
#define simd_store_32x4 plain_store_32x4
#define simd_store_64x2 plain_store_64x2
#define simd_copy_block plain_copy_block
#endif

#endif
