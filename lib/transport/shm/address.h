/* SPDX-License-Identifier: BSD-2-Clause */
/* The record of a worker's address that leads to its shared memory. */
#ifndef UCX1_SHM_ADDRESS_H
#define UCX1_SHM_ADDRESS_H

#include "transport/shm/types.h"

#define SHM_ADDRESS_KIND 'S'

struct peer_mailbox {
	struct ucx1_ioc_name name;
	uint64_t host;
	pid_t pid;
	uint16_t segment_size;
};

int shm_address_pack(struct rail *base, unsigned int following, uint8_t *record);
int shm_address_unpack(const void *buffer, size_t length, struct address *address);
int shm_address_reach(struct rail *base, const struct address *address, uint32_t *distance);
struct peer_mailbox shm_address_mailbox(const struct address *address);

#endif
