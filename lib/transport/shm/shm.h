/* SPDX-License-Identifier: BSD-2-Clause */
/* All that is seen of the shared-memory transport from outside its folder. */
#ifndef UCX1_SHM_SHM_H
#define UCX1_SHM_SHM_H

#include "transport/transport.h"

extern const struct transport shm_transport;

int shm_send(struct conn *base, const struct send *send);
int shm_poll(struct rail *base);

#endif
