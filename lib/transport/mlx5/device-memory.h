/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending from memory on the adapter, which saves it a fetch over the bus. */
#ifndef UCX1_MLX5_DEVICE_MEMORY_H
#define UCX1_MLX5_DEVICE_MEMORY_H

#include "transport/mlx5/op.h"

void device_memory_init(struct mlx5_rail *rail);
void device_memory_release(struct mlx5_rail *rail);
bool device_memory_fill(struct mlx5_rail *rail, struct op *op, const void *data, size_t length);

/* Moves @data to a segment that replaces the op's bounce buffer, if one is free and suits. */
static HOT_INLINE bool device_memory_take(struct mlx5_rail *rail, struct op *op, const void *data,
					  size_t length)
{
	const struct device_memory *memory = &rail->device_memory;

	return (memory->pool.free || !memory->start) && length <= memory->pool.size &&
	       length > UCX1_SHORT_MAX && device_memory_fill(rail, op, data, length);
}

static HOT_INLINE uint8_t *device_memory_add(uint8_t *at, const struct op *op, size_t length)
{
	return wqe_add_buffer(at, (void *)(uintptr_t)op->buffer->offset, length, op->buffer->key);
}

#endif
