/* SPDX-License-Identifier: BSD-2-Clause */
/* Paths to other ports, as the kernel has resolved them. */
#ifndef UCX1_MLX5_PATH_H
#define UCX1_MLX5_PATH_H

#include "transport/mlx5/types.h"

/* A DC target. */
struct target {
	struct ucx1_ioc_location location;
	uint32_t number;
	uint64_t key;
};

int path_find(struct mlx5_rail *rail, const struct ucx1_ioc_location *location, struct path **path);
void path_aim(struct mlx5_conn *conn, struct path *path, const struct target *target);
unsigned int path_resolve(struct mlx5_conn *conn);
unsigned int failure_of_route(int err);
void path_release_all(struct mlx5_rail *rail);

#endif
