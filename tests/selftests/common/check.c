// SPDX-License-Identifier: GPL-2.0-only
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "# %s:%d: ", file, line);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	lab_restore();
	_exit(EXIT_FAILURE);
}

int must_at(const char *file, int line, const char *call, int result)
{
	if (result < 0)
		fail_at(file, line, "%s: %s (last error: %s)", call, strerror(-result),
			ucx1_last_error());
	return result;
}

void *zalloc(size_t size)
{
	void *memory = calloc(1, size ?: 1);

	if (!memory)
		FAIL("no memory for %zu bytes", size);
	return memory;
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

static uint8_t pattern_byte(size_t offset, uint64_t seed)
{
	uint64_t mixed = (offset + 1 + (seed << 24)) * 0x9e3779b97f4a7c15ULL;

	return ((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9ULL) >> 56;
}

void pattern_fill(void *buffer, size_t length, uint64_t seed)
{
	uint8_t *bytes = buffer;

	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_byte(i, seed);
}

static bool mismatch(size_t offset, size_t length, uint8_t seen, uint8_t expected)
{
	fprintf(stderr, "# byte %zu of %zu is %#04x, not %#04x\n", offset, length, seen, expected);
	return false;
}

bool pattern_matches(const void *buffer, size_t length, uint64_t seed)
{
	const uint8_t *bytes = buffer;

	for (size_t i = 0; i < length; i++)
		if (bytes[i] != pattern_byte(i, seed))
			return mismatch(i, length, bytes[i], pattern_byte(i, seed));
	return true;
}

bool all_bytes_are(const void *buffer, size_t length, uint8_t value)
{
	const uint8_t *bytes = buffer;

	for (size_t i = 0; i < length; i++)
		if (bytes[i] != value)
			return mismatch(i, length, bytes[i], value);
	return true;
}
