/* SPDX-License-Identifier: GPL-2.0-only */
/* What the fuzzers share. Each NAME_fuzz.c is a libFuzzer program. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static inline void require_at(const char *file, int line, const char *what, int holds)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, what);
	abort();
}

#define REQUIRE(condition) require_at(__FILE__, __LINE__, #condition, !!(condition))

struct input {
	const uint8_t *bytes;
	size_t left;
};

/* Past the end of the input come zeros. */
static inline void input_read(struct input *input, void *to, size_t length)
{
	size_t there = length < input->left ? length : input->left;

	memset(to, 0, length);
	if (there)
		memcpy(to, input->bytes, there);
	input->bytes += there;
	input->left -= there;
}

/* Little-endian. */
static inline uint64_t input_number(struct input *input, size_t width)
{
	uint64_t number = 0;

	input_read(input, &number, width);
	return number;
}

/* The rest, in an allocation of just its size. */
static inline uint8_t *input_rest(struct input *input, size_t *length)
{
	uint8_t *copy = malloc(input->left ?: 1);

	*length = input->left;
	input_read(input, copy, *length);
	return copy;
}

#endif
