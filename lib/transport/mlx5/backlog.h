/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeping a connection's backlog for as long as it has anything in it. */
#ifndef UCX1_MLX5_BACKLOG_H
#define UCX1_MLX5_BACKLOG_H

#include "transport/mlx5/types.h"

struct backlog *backlog_get(struct mlx5_conn *conn);
void backlog_trim(struct mlx5_conn *conn);
void backlog_park(struct mlx5_conn *conn, struct parked *parked, bool first);
void backlog_unpark(struct mlx5_conn *conn, struct parked *parked);
void backlog_free(struct mlx5_conn *conn);

#endif
