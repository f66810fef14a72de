/* SPDX-License-Identifier: BSD-2-Clause */
/* The time stamp counter, which counts instructions under tools/lab/run --count. */
#ifndef BENCH_TICKS_H
#define BENCH_TICKS_H

#include <stdint.h>

/* The memory clobber keeps the loading of a call's arguments between two of these. */
static inline uint32_t ticks(void)
{
	uint32_t low;

	__asm__ volatile("rdtsc" : "=a"(low) : : "rdx", "memory");
	return low;
}

#endif
