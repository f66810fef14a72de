// SPDX-License-Identifier: GPL-2.0-only
/* Firmware commands that a process can make fail, and that so must not fill the log. */
#include "core/trace.h"
#include "mlx5/private.h"

/* Turns the result of mlx5_cmd_do() into one of the ioctl interface's errors. */
int ucx1_mlx5_status(struct mlx5_core_dev *mdev, int err, void *in, void *out)
{
	/* Every command starts as NOP does. */
	u8 status = MLX5_GET(nop_out, out, status);

	trace_ucx1_firmware_command(MLX5_GET(nop_in, in, opcode), status,
				    MLX5_GET(nop_out, out, syndrome), err);
	if (!err || err == -ENOMEM)
		return err;
	if (err != -EREMOTEIO)
		return err == -ENXIO ? -ENODEV : -EIO;
	if (status == MLX5_CMD_STAT_LIM_ERR || status == MLX5_CMD_STAT_NO_RES_ERR)
		return -ENOSPC;

	dev_warn_ratelimited(mdev->device, "ucx1: command %#x refused, status %#x, syndrome %#x\n",
			     MLX5_GET(nop_in, in, opcode), status,
			     MLX5_GET(nop_out, out, syndrome));
	return -EIO;
}

int ucx1_mlx5_command(struct mlx5_core_dev *mdev, void *in, int in_size, void *out, int out_size)
{
	return ucx1_mlx5_status(mdev, mlx5_cmd_do(mdev, in, in_size, out, out_size), in, out);
}

/* For the result of a command that mlx5_core has checked, and logged if it failed. */
int ucx1_mlx5_traced(u16 opcode, int err)
{
	trace_ucx1_firmware_command(opcode, 0, 0, err);
	return err;
}

/* Allocates a command of *@size bytes followed by the ring's pages; updates *@size. */
void *ucx1_mlx5_ring_command(struct ucx1_ring *ring, int *size)
{
	unsigned int i, count = ring->area.page_count;
	__be64 *pages;
	void *in;

	in = kvzalloc(*size + count * sizeof(*pages), GFP_KERNEL_ACCOUNT);
	if (!in)
		return NULL;

	pages = in + *size;
	for (i = 0; i < count; i++)
		pages[i] = cpu_to_be64(ring->dma[i]);
	*size += count * sizeof(*pages);
	return in;
}
