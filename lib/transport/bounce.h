/* SPDX-License-Identifier: BSD-2-Clause */
/* Pools of registered buffers, which grow with the load. */
#ifndef UCX1_TRANSPORT_BOUNCE_H
#define UCX1_TRANSPORT_BOUNCE_H

#include "transport/types.h"

void bounce_pool_init(struct bounce_pool *pool, uint32_t size, uint32_t limit);
int bounce_get(struct ucx1_ep *ep, struct bounce_pool *pool, struct bounce **buffer);
void bounce_put(struct ucx1_worker *worker, struct bounce *buffer);

#endif
