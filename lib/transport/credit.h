/* SPDX-License-Identifier: BSD-2-Clause */
/* Flow control: each message spends a credit of its endpoint's window. */
#ifndef UCX1_TRANSPORT_CREDIT_H
#define UCX1_TRANSPORT_CREDIT_H

#include "transport/types.h"

/* credit.c: the sender */
void credit_init(struct ucx1_ep *ep);
uint32_t credit_available(const struct ucx1_ep *ep);
int credit_obtain(struct ucx1_ep *ep);
void credit_repeat(struct timer *timer);
int credit_post_repeat(struct op *op);
void credit_receive_grant(struct ucx1_worker *worker, uint64_t header);

/* grant.c: the receiver */
void grant_receive_request(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
			   const struct ucx1_message *request);
void grant_pay(struct ucx1_worker *worker, struct channel *channel);
int grant_post(struct op *op);
void grant_finish(struct ucx1_ep *ep, int status);
void grant_cancel_all(struct ucx1_worker *worker);

/* The header of a request, which its grant echoes: version, round, endpoint. */
#define CREDIT_VERSION 1ULL
#define CREDIT_VERSION_SHIFT 56
#define CREDIT_FULL (1ULL << 48) /* added by the grant: use rendezvous */
#define CREDIT_ROUND_SHIFT 32

/* The rest of a request, little-endian: where a grant on DC goes. */
struct credit_return {
	uint64_t key;
	uint8_t gid[16];
	uint32_t target;
	uint16_t lid;
	uint16_t location_flags;
};

#endif
