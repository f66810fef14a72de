/* SPDX-License-Identifier: BSD-2-Clause */
/* Running a call one instruction at a time, to count those that cost far more than one. */
#ifndef GRID_STEP_H
#define GRID_STEP_H

#include <stdint.h>

struct stepped {
	uint32_t fences, locked;
};

extern struct stepped stepped;

/* Ends the program unless a known sequence is counted right. */
void step_init(void);
/* Adds to stepped. */
void step_through(void (*call)(void));

#endif
