/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's address, as users carry it and as the library uses it. */
#ifndef UCX1_TRANSPORT_ADDRESS_H
#define UCX1_TRANSPORT_ADDRESS_H

#include "transport/path.h"

#define WIRE_VERSION 2

enum {
	ADDRESS_FRAMES = 1 << 0, /* tag_offload is on */
	ADDRESS_MATCHES = 1 << 1, /* and the rail's adapter does match */
};

/* Of one rail. */
struct address {
	struct ucx1_ioc_identity identity;
	struct target target; /* its number is 0 without DC */
	uint32_t flush_key;
	uint32_t segment_size;
	uint32_t speed; /* in Mbit/s */
	uint16_t pkey;
	uint16_t mtu;
	uint16_t flags;
	uint8_t rail;
	uint8_t version;
};

struct addresses {
	unsigned int count;
	struct address rails[UCX1_RAILS_MAX];
};

int address_refresh(struct ucx1_worker *worker);
void address_follow(struct ucx1_worker *worker);
int address_pack_rail(struct ucx1_worker *rail, void *buffer, size_t size);
int address_unpack(const void *buffer, size_t length, struct addresses *addresses);
int address_check_version(const struct address *address);
int address_check_fabric(struct ucx1_worker *worker, const struct address *address);
int address_choose_transport(struct ucx1_worker *worker, const struct address *address);

#endif
