/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Resetting a DCI, and what becomes of the work in it.
 *
 * A receiver that is not ready has taken nothing from the refused WQE on, and a
 * DCI works in order. So that work, and only that, can safely be sent again.
 */
#ifndef UCX1_MLX5_RECOVERY_H
#define UCX1_MLX5_RECOVERY_H

#include "transport/mlx5/types.h"

void recovery_watch_shared(struct mlx5_rail *rail);
bool recovery_reset(struct mlx5_rail *rail, struct channel *dci);

#endif
