/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's list of tagged buffers, and the completions of a rail that frames. */
#ifndef UCX1_MLX5_TAGLIST_H
#define UCX1_MLX5_TAGLIST_H

#include "transport/mlx5/message.h"

int taglist_create(struct mlx5_rail *rail);
void taglist_destroy(struct mlx5_rail *rail);
void taglist_complete(struct mlx5_rail *rail, const struct mlx5_cqe64 *cqe);
void taglist_end(struct mlx5_rail *rail, int error);

#endif
