/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing WQEs and doorbells by hand, for what libibverbs would never send. */
#ifndef RING_H
#define RING_H

#include "pair.h"

#define RING_MAX_WQE 256
#define RESERVED_LKEY 0x200

struct ring {
	struct pair *pair;
	struct mlx5dv_qp qp;
	uint16_t index;
	unsigned int half;
	/* The WQE that is being built. */
	uint8_t wqe[RING_MAX_WQE];
	size_t size;
};

/* The sender's ring, which libibverbs must not post to from then on. */
int ring_open(struct ring *ring, struct pair *pair);

/* Starts a signalled WQE that addresses the start of the target's buffer. */
void ring_begin(struct ring *ring, uint8_t opcode, uint8_t modifier);
void ring_add(struct ring *ring, const void *segment, size_t size);
void ring_add_pointer(struct ring *ring, uint32_t length, uint32_t lkey);
/* A whole RDMA write from the sender's buffer. */
void ring_build_write(struct ring *ring, uint32_t length);

/* The steps of posting, and all three in order. */
void ring_store(struct ring *ring);
void ring_record(struct ring *ring);
void ring_doorbell(struct ring *ring);
void ring_post(struct ring *ring);
/* Instead of ring_doorbell(). */
void ring_blueflame(struct ring *ring);
/* Returns the completion's status, and leaves the sender as new. */
int ring_post_and_reset(struct ring *ring);

#endif /* RING_H */
