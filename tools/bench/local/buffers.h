/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_LOCAL_BUFFERS_H
#define BENCH_LOCAL_BUFFERS_H

#include <stddef.h>
#include <stdint.h>

#define WINDOW_MAX 64

/* How many messages or puts of @bytes are in flight at once. */
unsigned int window_for(size_t bytes);

/* From malloc(), with every page touched. It holds no seed's pattern. */
void *buffer_create(size_t bytes);
/* The pattern differs with the offset and with @seed. A mismatch ends the process. */
void buffer_fill(void *buffer, size_t bytes, uint64_t seed);
void buffer_check(const void *buffer, size_t bytes, uint64_t seed);

#endif
