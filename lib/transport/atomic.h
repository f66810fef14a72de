/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_TRANSPORT_ATOMIC_H
#define UCX1_TRANSPORT_ATOMIC_H

#include "transport/types.h"

int atomic_check(const struct ucx1_ep *ep, const struct ucx1_atomic *atomic, uint64_t address,
		 const struct ucx1_rkey *rkey);
bool atomic_can_fetch(const struct ucx1_ep *ep, const struct ucx1_atomic *atomic,
		      struct ucx1_remote at);
void atomic_post_fetch(struct ucx1_ep *ep, const struct ucx1_atomic *atomic, struct ucx1_remote at,
		       struct ucx1_completion *completion);

#endif
