/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving back what a burst has left in the request layer's pools. */
#ifndef UCX1_PROTO_SHRINK_H
#define UCX1_PROTO_SHRINK_H

#include "proto/types.h"

#define BURST_BYTES (4 << 20)

void shrink_after_burst(struct ucx1_worker *worker);
bool shrink_pools(struct ucx1_worker *worker);

static inline bool burst_has_passed(const struct proto *proto)
{
	return proto->most_held >= BURST_BYTES && proto->held_bytes <= proto->most_held / 64;
}

#endif
