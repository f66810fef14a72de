/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranges of memory: checking, copying and mapping them. */
#ifndef UCX1_BASE_BYTES_H
#define UCX1_BASE_BYTES_H

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"

static HOT_INLINE bool range_holds(uint64_t start, uint64_t size, uint64_t address, uint64_t length)
{
	uint64_t end;

	return !__builtin_add_overflow(address - start, length, &end) && end <= size;
}

/* For short lengths, where a call to memcpy() would cost more than the copy. */
static HOT_INLINE void copy_short(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length > 16) {
		for (size_t done = 0; done < length - 16; done += 16) {
			keep_order();
			memcpy(to + done, from + done, 16);
		}
		memcpy(to + length - 16, from + length - 16, 16);
	} else if (length >= 8) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length >= 4) {
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	} else if (length) {
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

/* As memcpy(), but the pointers may be NULL if there is nothing to copy. */
static HOT_INLINE void copy_bytes(void *to, const void *from, size_t length)
{
	if (length <= 64)
		copy_short(to, from, length);
	else
		memcpy(to, from, length);
}

static inline size_t whole_pages(size_t size)
{
	return size + -size % getpagesize();
}

/* FNV-1a. */
static inline uint64_t hash_bytes(const void *bytes, size_t length)
{
	uint64_t hash = 0xcbf29ce484222325ULL;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
	return hash;
}

/* Zeros whose pages cost nothing until they are used, and that a forked child sees as zeros. */
static inline void *map_sparse(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_WIPEONFORK);
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* Takes the next @size bytes of a mapping that holds several tables. */
static inline void *carve(uint8_t **at, size_t size)
{
	*at += size;
	return *at - size;
}

#endif
