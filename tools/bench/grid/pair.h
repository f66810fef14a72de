/* SPDX-License-Identifier: BSD-2-Clause */
/* Two workers of one process, with endpoints from the sender to the receiver. */
#ifndef GRID_PAIR_H
#define GRID_PAIR_H

#include <ucp/api/ucp.h>

#include "cells.h"

struct side {
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_mem_h local_memory; /* only with setup.handles */
};

struct connection {
	ucp_ep_h ep;
	ucp_ep_h other_end; /* only with setup.streams */
	ucp_rkey_h rkey; /* to remote_buffers; only without setup.streams */
};

struct pair {
	struct setup setup;
	struct side sender, receiver;
	ucp_mem_h remote_memory;
	struct connection connections[MOST_ENDPOINTS];
};

extern struct pair pair;

/* Ends the process if @status is an error. */
void check(ucs_status_t status, const char *what);
/* Whether the library was built with multi-threaded workers. */
bool library_has_threads(void);
void pair_open(const struct setup *setup);
void pair_close(void);

#endif
