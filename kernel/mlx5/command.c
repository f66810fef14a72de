// SPDX-License-Identifier: GPL-2.0-only
/* Running firmware commands. Those that a process can make fail must not fill the log. */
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

/*
 * For a command that gives something back, and whose failure would leak it. A passing
 * lack of memory is enough for that, so there is a second try, unless the first may yet
 * take effect: the object's number could by then be another's.
 * On a dead adapter mlx5_cmd_exec() reports success.
 */
int ucx1_mlx5_insist(struct mlx5_core_dev *mdev, void *in, int size)
{
	u32 out[MLX5_ST_SZ_DW(nop_out)];
	int err, tries = 2;

	do {
		memset(out, 0, sizeof(out));
		err = mlx5_cmd_exec(mdev, in, size, out, sizeof(out));
		trace_ucx1_firmware_command(MLX5_GET(nop_in, in, opcode),
					    MLX5_GET(nop_out, out, status),
					    MLX5_GET(nop_out, out, syndrome), err);
	} while (err && err != -ETIMEDOUT && --tries);
	return err;
}

/* The commands that take only an object's number all have the layout of DESTROY_QP. */
int ucx1_mlx5_give_back(struct mlx5_core_dev *mdev, u16 opcode, u32 number)
{
	u32 in[MLX5_ST_SZ_DW(destroy_qp_in)] = {};

	MLX5_SET(destroy_qp_in, in, opcode, opcode);
	MLX5_SET(destroy_qp_in, in, qpn, number);
	return ucx1_mlx5_insist(mdev, in, sizeof(in));
}

#define ASSERT_LAYOUT(command, field)                                                      \
	static_assert(MLX5_ST_SZ_BYTES(command##_in) == MLX5_ST_SZ_BYTES(destroy_qp_in) && \
		      __mlx5_bit_off(command##_in, field) == __mlx5_bit_off(destroy_qp_in, qpn))

ASSERT_LAYOUT(dealloc_pd, pd);
ASSERT_LAYOUT(dealloc_uar, uar);
ASSERT_LAYOUT(destroy_cq, cqn);
ASSERT_LAYOUT(destroy_dct, dctn);
ASSERT_LAYOUT(destroy_mkey, mkey_index);
ASSERT_LAYOUT(destroy_rmp, rmpn);
ASSERT_LAYOUT(destroy_xrq, xrqn);
ASSERT_LAYOUT(drain_dct, dctn);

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
