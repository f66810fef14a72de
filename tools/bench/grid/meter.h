/* SPDX-License-Identifier: BSD-2-Clause */
/* What chosen parts of the program cost, in a guest that counts instructions. */
#ifndef GRID_METER_H
#define GRID_METER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reading {
	uint64_t instructions; /* meaningless when stepping */
	uint64_t doorbells, dma_reads;
	uint64_t fences, locked; /* only when stepping */
	/* It may include the cost of an interrupt, another thread, or something's first use. */
	bool disturbed;
};

/* Ends the process unless known code is counted right. */
void meter_init(void);
/* Stepping finds fences and locked instructions, and is thousands of times slower. */
void meter_start(bool stepping);
/* Counts the instructions of @part. */
void meter_run(void (*part)(void));
/* A memcpy() within such a part that is left out of the count. */
void meter_copy_uncounted(void *to, const void *from, size_t size);
struct reading meter_stop(void);

#endif
