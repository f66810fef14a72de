/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_UCX_SUBJECT_H
#define BENCH_UCX_SUBJECT_H

#include <ucp/api/ucp.h>

#include "bench/bench.h"

/* node.c */
void check(ucs_status_t status, const char *what);
ucp_context_h open_context(uint64_t features);
ucp_worker_h open_worker(ucp_context_h context);
void measure_progress(void);

/* pair.c */
struct pair {
	ucp_worker_h sender, receiver;
	ucp_context_h receiving;
	ucp_ep_h ep;
	ucp_rkey_h rkey;
};

void pair_open(struct pair *pair, uint64_t features);
void pair_expose(struct pair *pair, uint64_t *word);
/* Waits for what a call has returned. */
void pair_finish(const struct pair *pair, void *request);

/* requests.c */
void measure_tags(void);
void measure_puts(void);

/* calls.c */
void measure_calls(void);
void measure_software(void);
void measure_scaling(void);

#endif
