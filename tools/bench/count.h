/* SPDX-License-Identifier: BSD-2-Clause */
/* Counting the instructions of a call, in a guest whose time stamp counter counts them. */
#ifndef BENCH_COUNT_H
#define BENCH_COUNT_H

#include "ticks.h"

#define SAMPLES 1001

/* Numbers of endpoints that send in turn. */
#define FEW 10
#define MANY 100000
#define MANY_RC 256
/* A prime, so that the samples are spread over all endpoints. */
#define STRIDE 7919

/*
 * @sample returns the difference of two ticks(). Gives the median of SAMPLES
 * of those, less that of an empty bracket.
 */
int count_instructions(uint32_t (*sample)(void));
/* Likewise, and makes sure that the samples' WQEs went by BlueFlame. */
int count_send(uint32_t (*sample)(void));
/* The mean cost of a message, in all processes and the kernel, if they go @count at a time. */
double count_messages(void (*deliver)(unsigned int count), unsigned int count);

#define BATCH 16

#endif
