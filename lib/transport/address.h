/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's address, as users carry it and as the library uses it. */
#ifndef UCX1_TRANSPORT_ADDRESS_H
#define UCX1_TRANSPORT_ADDRESS_H

#include "transport/path.h"

struct address {
	struct ucx1_ioc_identity identity;
	struct target target; /* its number is 0 without DC */
	uint32_t flush_key;
	uint32_t segment_size;
	uint16_t pkey;
	uint16_t mtu;
};

int address_refresh(struct ucx1_worker *worker);
void address_follow(struct ucx1_worker *worker);
int address_unpack(const void *buffer, size_t length, struct address *address);
int address_choose_transport(struct ucx1_worker *worker, const struct address *address);

#endif
