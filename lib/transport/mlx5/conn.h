/* SPDX-License-Identifier: BSD-2-Clause */
/* Making connections, and taking in what the kernel says of them. */
#ifndef UCX1_MLX5_CONN_H
#define UCX1_MLX5_CONN_H

#include "transport/mlx5/types.h"

int conn_connect(struct rail *base, struct connect *connect);
unsigned int conn_set_peer(struct conn *base, const struct address *address, uint32_t number);
int conn_start(struct conn *base, bool pair);
void conn_sync(struct conn *base);
void conn_ask_to_move(struct mlx5_conn *conn);
void conn_use_rc(struct mlx5_conn *conn);
bool conn_end_in_kernel(struct mlx5_conn *conn, enum ucx1_ioc_ending how);
void conn_update(struct mlx5_rail *rail, const struct ucx1_ioc_endpoint *state, bool map_queue);
void conn_read_events(struct rail *base);

/* Gives a connection the credits that it starts with: the first half of its window. */
static inline void conn_reset_credits(struct mlx5_conn *conn)
{
	uint32_t window = rail_of(conn)->options.window;

	conn->base.stats->credits = window ? (int32_t)(window - window / 2) : INT32_MAX;
}

#endif
