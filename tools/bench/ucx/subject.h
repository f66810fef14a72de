/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_UCX_SUBJECT_H
#define BENCH_UCX_SUBJECT_H

#include <ucp/api/ucp.h>

#include "bench/bench.h"

/* node.c */
void check(ucs_status_t status, const char *what);
void measure_progress(void);

/* calls.c */
void measure_software(void);
void measure_scaling(void);

#endif
