// SPDX-License-Identifier: GPL-2.0-only
#include "ring.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define SEGMENT 16

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

int ring_open(struct ring *ring, struct pair *pair)
{
	struct mlx5dv_obj object = { .qp = { pair->sender.qp, &ring->qp } };

	*ring = (struct ring) { .pair = pair };
	if (mlx5dv_init_obj(&object, MLX5DV_OBJ_QP))
		return EINVAL;
	return ring->qp.bf.size ? 0 : EOPNOTSUPP;
}

void ring_add(struct ring *ring, const void *segment, size_t size)
{
	struct mlx5_wqe_ctrl_seg *control = (void *)ring->wqe;

	memcpy(ring->wqe + ring->size, segment, size);
	ring->size += round_up(size, SEGMENT);
	control->qpn_ds = htobe32(ring->pair->sender.qp->qp_num << 8 | ring->size / SEGMENT);
}

void ring_begin(struct ring *ring, uint8_t opcode, uint8_t modifier)
{
	const struct pair *pair = ring->pair;
	struct mlx5_wqe_ctrl_seg control = {
		.opmod_idx_opcode = htobe32(modifier << 24 | ring->index << 8 | opcode),
		.fm_ce_se = MLX5_WQE_CTRL_CQ_UPDATE,
	};
	struct mlx5_wqe_av av = {
		.key.dc_key = htobe64(PAIR_KEY),
		.dqp_dct = htobe32(pair->target.qp->qp_num),
		.rlid = htobe16(pair->lid),
	};
	struct mlx5_wqe_raddr_seg remote = {
		.raddr = htobe64((uintptr_t)pair->target.buffer),
		.rkey = htobe32(pair->target.mr->rkey),
	};

	memset(ring->wqe, 0, sizeof(ring->wqe));
	ring->size = 0;
	ring_add(ring, &control, sizeof(control));
	if (opcode == MLX5_OPCODE_NOP || opcode == MLX5_OPCODE_UMR)
		return;
	/* The compact form is the first segment of the full one. */
	if (pair->options.transport == DC)
		ring_add(ring, &av, SEGMENT);
	ring_add(ring, &remote, sizeof(remote));
}

void ring_add_pointer(struct ring *ring, uint32_t length, uint32_t lkey)
{
	struct mlx5_wqe_data_seg pointer;

	mlx5dv_set_data_seg(&pointer, length, lkey, (uintptr_t)ring->pair->sender.buffer);
	ring_add(ring, &pointer, sizeof(pointer));
}

void ring_build_write(struct ring *ring, uint32_t length)
{
	ring_begin(ring, MLX5_OPCODE_RDMA_WRITE, 0);
	ring_add_pointer(ring, length, ring->pair->sender.mr->lkey);
}

void ring_store(struct ring *ring)
{
	for (size_t at = 0; at < ring->size; at += MLX5_SEND_WQE_BB) {
		size_t slot = ring->index++ % ring->qp.sq.wqe_cnt;

		memcpy((uint8_t *)ring->qp.sq.buf + slot * MLX5_SEND_WQE_BB, ring->wqe + at,
		       MLX5_SEND_WQE_BB);
	}
}

void ring_record(struct ring *ring)
{
	__atomic_store_n(&ring->qp.dbrec[MLX5_SND_DBR], htobe32(ring->index), __ATOMIC_SEQ_CST);
}

static void write_register(struct ring *ring, size_t size)
{
	uint8_t *half = (uint8_t *)ring->qp.bf.reg + ring->half * ring->qp.bf.size;

	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, ring->wqe + at, sizeof(word));
		__atomic_store_n((uint64_t *)(half + at), word, __ATOMIC_RELEASE);
	}
	ring->half ^= 1;
}

void ring_doorbell(struct ring *ring)
{
	write_register(ring, sizeof(uint64_t));
}

void ring_blueflame(struct ring *ring)
{
	write_register(ring, round_up(ring->size, MLX5_SEND_WQE_BB));
}

void ring_post(struct ring *ring)
{
	ring_store(ring);
	ring_record(ring);
	ring_doorbell(ring);
}

int ring_post_and_reset(struct ring *ring)
{
	struct pair *pair = ring->pair;
	int status;

	ring_post(ring);
	status = end_status(&pair->sender);
	ring->index = 0;
	if (end_set_state(&pair->sender, IBV_QPS_RESET) ||
	    pair_connect(pair, &pair->sender, IBV_QPS_RTS))
		return -1;
	return status;
}
