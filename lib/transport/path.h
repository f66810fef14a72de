/* SPDX-License-Identifier: BSD-2-Clause */
/* Paths to other ports, as the kernel has resolved them. */
#ifndef UCX1_TRANSPORT_PATH_H
#define UCX1_TRANSPORT_PATH_H

#include "transport/types.h"

/* A DC target. */
struct target {
	struct ucx1_ioc_location location;
	uint32_t number;
	uint64_t key;
};

int ep_aim(struct ucx1_ep *ep, const struct target *target);
int ep_resolve(struct ucx1_ep *ep);
void ep_doubt_path(struct ucx1_ep *ep);
int failure_of_route(int err);
void path_release_all(struct ucx1_worker *worker);

#endif
