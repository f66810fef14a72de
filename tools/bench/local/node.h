/* SPDX-License-Identifier: BSD-2-Clause */
/* A member's UCP worker and its endpoints. Any error ends the process. */
#ifndef BENCH_LOCAL_NODE_H
#define BENCH_LOCAL_NODE_H

#include <ucp/api/ucp.h>

#include "team.h"

struct node {
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_ep_h eps[TEAM_MAX]; /* by rank */
};

extern struct node node;

void check(ucs_status_t status, const char *what);

/* All members call this together. */
void node_open(uint64_t features);
ucp_ep_h node_connect(unsigned int rank);
/* node_open() in a team of two. Returns the endpoint to the other member. */
ucp_ep_h node_open_pair(uint64_t features);

/* In a team of more than two, which shares cores, this sleeps a little if it finds nothing. */
void node_progress(void);

/* These return a request for node_wait(), which takes the result of any UCP operation. */
void *node_send(ucp_ep_h ep, const void *buffer, size_t bytes, ucp_tag_t tag);
void *node_receive(void *buffer, size_t bytes, ucp_tag_t tag);
void node_wait(void *request);

#endif
