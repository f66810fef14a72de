/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiver's side of a ring. */
#ifndef UCX1_SHM_RECEIVE_H
#define UCX1_SHM_RECEIVE_H

#include "transport/shm/types.h"

#define ALL_RECORDS (RING_BYTES / LINE) /* that a ring can hold */

int link_receive(struct link *link, uint32_t limit);

#endif
