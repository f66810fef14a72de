// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "buffers.h"

#define WINDOW_BYTES (8 << 20)
#define WORD sizeof(uint64_t)

unsigned int window_for(size_t bytes)
{
	return larger(smaller(WINDOW_BYTES / bytes, WINDOW_MAX), 1);
}

void *buffer_create(size_t bytes)
{
	void *buffer = malloc(bytes);

	if (!buffer)
		err(1, "malloc");
	/* Zeros would let the compiler call calloc(), which touches nothing. */
	return memset(buffer, 0xff, bytes);
}

static uint64_t word_at(size_t offset, uint64_t seed)
{
	return ((offset << 20) + seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

void buffer_fill(void *buffer, size_t bytes, uint64_t seed)
{
	size_t offset;
	uint64_t word;

	for (offset = 0; offset + WORD <= bytes; offset += WORD) {
		word = word_at(offset, seed);
		memcpy(buffer + offset, &word, WORD);
	}
	word = word_at(offset, seed);
	memcpy(buffer + offset, &word, bytes - offset);
}

void buffer_check(const void *buffer, size_t bytes, uint64_t seed)
{
	size_t offset;
	uint64_t word;

	for (offset = 0; offset + WORD <= bytes; offset += WORD) {
		word = word_at(offset, seed);
		if (memcmp(buffer + offset, &word, WORD))
			break;
	}
	word = word_at(offset, seed);
	if (memcmp(buffer + offset, &word, smaller(bytes - offset, WORD)))
		errx(1, "%zu bytes arrived changed at offset %zu", bytes, offset);
}
