/* SPDX-License-Identifier: BSD-2-Clause */
/* Receive buffers, and what arrives in them. */
#ifndef UCX1_TRANSPORT_RECEIVE_H
#define UCX1_TRANSPORT_RECEIVE_H

#include "transport/types.h"

int receive_init(struct ucx1_worker *worker);
void receive_grow(struct ucx1_worker *worker);
void receive_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe);

#endif
