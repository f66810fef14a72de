/* SPDX-License-Identifier: BSD-2-Clause */
/* A set of small numbers, in memory that the owner supplies. */
#ifndef UCX1_BASE_BITMAP_H
#define UCX1_BASE_BITMAP_H

#include "base/compiler.h"

struct bitmap {
	uint64_t *words;
	uint32_t count; /* of members */
	uint32_t end; /* above every member */
};

static inline size_t bitmap_bytes(size_t bits)
{
	return (bits + 63) / 64 * sizeof(uint64_t);
}

static inline bool bitmap_has(const struct bitmap *set, uint32_t bit)
{
	return set->words[bit / 64] >> (bit % 64) & 1;
}

static inline void bitmap_add(struct bitmap *set, uint32_t bit)
{
	if (bitmap_has(set, bit))
		return;
	set->words[bit / 64] |= 1ULL << (bit % 64);
	set->count++;
	if (bit >= set->end)
		set->end = bit + 1;
}

static inline void bitmap_remove(struct bitmap *set, uint32_t bit)
{
	if (!bitmap_has(set, bit))
		return;
	set->words[bit / 64] &= ~(1ULL << (bit % 64));
	if (!--set->count)
		set->end = 0;
}

/* Advances *@bit to the first member that is not below it. The set may change meanwhile. */
static inline bool bitmap_next(const struct bitmap *set, uint32_t *bit)
{
	while (*bit < set->end) {
		uint64_t rest = set->words[*bit / 64] >> (*bit % 64);

		if (rest) {
			*bit += __builtin_ctzll(rest);
			return true;
		}
		*bit = (*bit | 63) + 1;
	}
	return false;
}

#endif
