/* SPDX-License-Identifier: BSD-2-Clause */
/* Timing. @work does @count steps, and the result is the nanoseconds for one. */
#ifndef BENCH_LOCAL_BATCH_H
#define BENCH_LOCAL_BATCH_H

#include <stdint.h>

/* The best of @batches batches that were long enough. */
double time_alone(void (*work)(uint64_t count), unsigned int batches);
/* Both members do @work, and call @meanwhile while they wait. The leader gets the result. */
double time_pair(void (*work)(uint64_t count), void (*meanwhile)(void));

#endif
