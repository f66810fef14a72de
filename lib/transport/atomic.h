/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_TRANSPORT_ATOMIC_H
#define UCX1_TRANSPORT_ATOMIC_H

#include "transport/types.h"

int atomic_check(const struct ucx1_ep *ep, const struct ucx1_atomic *atomic, uint64_t address,
		 const struct ucx1_rkey *rkey);

#endif
