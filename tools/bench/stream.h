/* SPDX-License-Identifier: BSD-2-Clause */
/* Whole operations between two workers of one process, on one schedule for either library. */
#ifndef BENCH_STREAM_H
#define BENCH_STREAM_H

#include "bench.h"

#define STREAM_LARGEST (1 << 20)

/* stream.c */
extern uint8_t stream_source[STREAM_LARGEST], stream_sink[STREAM_LARGEST];
extern uint64_t stream_word; /* the receiver's, which gets and atomics reach */
void measure_streams(void);
void measure_side_costs(void);

/* Each library's folder provides the rest. */

/* Registers stream_word. */
void duet_open(void);
/* These start an operation. A result goes to stream_sink. */
void duet_tagged(size_t length);
void duet_get(size_t length);
void duet_fetch_add(size_t length);
void duet_put(size_t length);
/* One progress call on the receiver, and then one on the sender. */
void duet_progress(size_t length);
/* Releases the requests that have ended, and sets duet_busy if one has not. */
void duet_collect(size_t length);
extern bool duet_busy;

#endif
