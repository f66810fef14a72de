/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_UCX1_SUBJECT_H
#define BENCH_UCX1_SUBJECT_H

#include <ucx1.h>

#include "bench/bench.h"

/* node.c */
int check(int result);
struct ucx1_worker *open_worker(void);
/* Sends PAYLOAD and flushes. */
void greet(struct ucx1_worker *worker, struct ucx1_ep *ep);

void measure_calls(void);
void measure_scaling(void);
void measure_software(void);
void measure_tags(void);
void measure_growth(void);
void measure_lists(void);
void measure_protocols(void);
void measure_cache(void);
void measure_memory(void);
void measure_footprint(void);
void measure_liveness(void);

#endif
