/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_UCX_SUBJECT_H
#define BENCH_UCX_SUBJECT_H

#include <ucp/api/ucp.h>

#include "bench/bench.h"

/* node.c */
void check(ucs_status_t status, const char *what);
ucp_worker_h node_open_for_tags(void);
void complete(ucs_status_ptr_t request, const char *what);
void measure_progress(void);

/* generic.c */
void measure_generic(void);

/* calls.c */
void measure_software(void);
void measure_scaling(void);

#endif
