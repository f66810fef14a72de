/* SPDX-License-Identifier: BSD-2-Clause */
/* The segment builders in plain C: the reference for the SIMD ones, and their fallback. */
#ifndef UCX1_QUEUE_PLAIN_H
#define UCX1_QUEUE_PLAIN_H

#include <endian.h>
#include <string.h>

#include "base/compiler.h"

/* Each of these writes one 16-byte segment, big-endian. */
static HOT_INLINE void plain_store_32x4(void *to, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	uint32_t words[] = { htobe32(a), htobe32(b), htobe32(c), htobe32(d) };

	memcpy(to, words, sizeof(words));
}

static HOT_INLINE void plain_store_64x2(void *to, uint64_t a, uint64_t b)
{
	uint64_t words[] = { htobe64(a), htobe64(b) };

	memcpy(to, words, sizeof(words));
}

/* One 64-byte block to the adapter, in ascending order and never by memcpy(). */
static HOT_INLINE void plain_copy_block(void *to, const void *from)
{
	for (size_t i = 0; i < 8; i++) {
		uint64_t word;

		memcpy(&word, (const uint64_t *)from + i, sizeof(word));
		__atomic_store_n((uint64_t *)to + i, word, __ATOMIC_RELAXED);
	}
}

#endif
