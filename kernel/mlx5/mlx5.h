/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine for ConnectX, which reads the rings itself. */
#ifndef UCX1_MLX5_MLX5_H
#define UCX1_MLX5_MLX5_H

#include "core/engine.h"

extern const struct ucx1_engine ucx1_mlx5_engine;

#endif
