/* SPDX-License-Identifier: BSD-2-Clause */
/* Paths to other ports. The kernel resolves each once. */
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
void path_release_all(struct ucx1_worker *worker);

#endif
