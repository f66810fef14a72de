// SPDX-License-Identifier: GPL-2.0-only
/* Doorbells, rings, completion queues and their events. */
#include <endian.h>
#include <kselftest_harness.h>

#include "ring.h"

#define NO_EVENT_MS 20
#define EVENT_MS 5000

FIXTURE(doorbell)
{
	struct pair pair;
	struct ring ring;
	uint64_t refusals;
};

FIXTURE_SETUP(doorbell)
{
	struct pair_options options = { .transport = RC };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
	ASSERT_EQ(0, ring_open(&self->ring, &self->pair));
	self->refusals = pair_count(&self->pair, "refusals");
}

FIXTURE_TEARDOWN(doorbell)
{
	pair_close(&self->pair);
}

TEST_F(doorbell, covers_several_wqes)
{
	for (int i = 1; i <= 3; i++) {
		ring_build_write(&self->ring, 8 * i);
		ring_store(&self->ring);
	}
	ring_record(&self->ring);
	ring_doorbell(&self->ring);
	for (int i = 1; i <= 3; i++)
		ASSERT_EQ(0, end_status(&self->pair.sender));
	EXPECT_TRUE(pair_buffers_match(&self->pair, 24));
}

/* Three blocks each, so that WQEs straddle the end of the ring. */
TEST_F(doorbell, index_wraps)
{
	const uint8_t padding[2 * MLX5_SEND_WQE_BB] = {};

	for (int i = 0; i < 0x10100 / 3; i++) {
		ring_begin(&self->ring, MLX5_OPCODE_NOP, 0);
		ring_add(&self->ring, padding, sizeof(padding));
		ring_store(&self->ring);
		ring_record(&self->ring);
		ring_blueflame(&self->ring);
		ASSERT_EQ(0, end_status(&self->pair.sender));
	}
	EXPECT_EQ(self->refusals, pair_count(&self->pair, "refusals"));
}

TEST_F(doorbell, before_the_record)
{
	ring_build_write(&self->ring, 8);
	ring_store(&self->ring);
	ring_doorbell(&self->ring);
	EXPECT_EQ(IBV_EVENT_QP_FATAL, pair_async_event(&self->pair));
	EXPECT_EQ(0, self->pair.target.buffer[0]);
}

TEST_F(doorbell, on_another_uar)
{
	struct mlx5dv_devx_uar *uar;
	struct ring stranger;

	uar = mlx5dv_devx_alloc_uar(self->pair.context, MLX5DV_UAR_ALLOC_TYPE_BF);
	ASSERT_NE(NULL, uar);
	ring_build_write(&self->ring, 8);
	ring_store(&self->ring);
	ring_record(&self->ring);
	stranger = self->ring;
	stranger.qp.bf.reg = uar->reg_addr;
	ring_doorbell(&stranger);
	EXPECT_TRUE(end_stays_quiet(&self->pair.sender));
	EXPECT_EQ(self->refusals + 1, pair_count(&self->pair, "refusals"));

	ring_doorbell(&self->ring);
	EXPECT_EQ(0, end_status(&self->pair.sender));
}

TEST_F(doorbell, blueflame_differs_from_ring)
{
	ring_build_write(&self->ring, 8);
	ring_store(&self->ring);
	ring_record(&self->ring);
	self->ring.wqe[self->ring.size - 1] ^= 1;
	ring_blueflame(&self->ring);
	EXPECT_EQ(IBV_EVENT_QP_FATAL, pair_async_event(&self->pair));
}

TEST_F(doorbell, blueflame_keeps_to_one_half)
{
	for (int i = 0; i < 2; i++) {
		ring_build_write(&self->ring, 8);
		ring_store(&self->ring);
		ring_record(&self->ring);
		self->ring.half = 0;
		ring_blueflame(&self->ring);
	}
	EXPECT_EQ(IBV_EVENT_QP_FATAL, pair_async_event(&self->pair));
}

TEST_F(doorbell, send_queue_overrun)
{
	unsigned int blocks = self->ring.qp.sq.wqe_cnt;

	ASSERT_EQ(0, lab_set(self->pair.lab, "completion_delay_us", HOLD_US));
	for (unsigned int i = 0; i <= blocks; i++) {
		ASSERT_EQ(self->refusals, pair_count(&self->pair, "refusals"));
		ring_build_write(&self->ring, 8);
		ring_post(&self->ring);
	}
	EXPECT_EQ(IBV_EVENT_QP_FATAL, pair_async_event(&self->pair));
}

TEST_F(doorbell, receive_queue_overrun)
{
	struct mlx5dv_qp qp = {};
	struct mlx5dv_obj object = { .qp = { self->pair.target.qp, &qp } };

	ASSERT_EQ(0, mlx5dv_init_obj(&object, MLX5DV_OBJ_QP));
	ASSERT_EQ(0, pair_receive(&self->pair, 0, 8));
	qp.dbrec[MLX5_RCV_DBR] = htobe32(qp.rq.wqe_cnt + 1);
	EXPECT_EQ(IBV_WC_REM_OP_ERR, pair_do(&self->pair, IBV_WR_SEND, 8));
}

#define RESERVED_FLAG 0x10

TEST_F(doorbell, malformed_wqes)
{
	const uint32_t long_inline = htobe32(MLX5_INLINE_SEG | 13);
	struct mlx5_wqe_ctrl_seg *control = (void *)self->ring.wqe;
	struct ring *ring = &self->ring;

	ring_build_write(ring, 8);
	control->fm_ce_se |= RESERVED_FLAG;
	EXPECT_EQ(IBV_WC_LOC_QP_OP_ERR, ring_post_and_reset(ring));

	ring_begin(ring, MLX5_OPCODE_TSO, 0);
	EXPECT_EQ(IBV_WC_LOC_QP_OP_ERR, ring_post_and_reset(ring));

	ring_begin(ring, MLX5_OPCODE_RDMA_WRITE, 0);
	ring_add(ring, &long_inline, sizeof(long_inline));
	EXPECT_EQ(IBV_WC_LOC_QP_OP_ERR, ring_post_and_reset(ring));

	ring_build_write(ring, 0);
	EXPECT_EQ(IBV_WC_LOC_LEN_ERR, ring_post_and_reset(ring));
	EXPECT_EQ(0, self->pair.target.buffer[0]);
}

TEST_F(doorbell, reserved_lkey_needs_privilege)
{
	struct work work = pair_work(&self->pair, IBV_WR_RDMA_WRITE, 8);

	work.local.lkey = RESERVED_LKEY;
	work.local.addr = 0x100000;
	EXPECT_EQ(IBV_WC_LOC_PROT_ERR, pair_run(&self->pair, &work));
}

TEST_F(doorbell, umr_needs_privilege)
{
	struct mlx5_wqe_ctrl_seg *control = (void *)self->ring.wqe;
	struct mlx5_wqe_mkey_context_seg context = { .len = htobe64(1) };
	struct mlx5_wqe_umr_ctrl_seg umr = {
		.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE,
		.mkey_mask = htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN),
	};

	ring_begin(&self->ring, MLX5_OPCODE_UMR, 0);
	control->imm = htobe32(self->pair.sender.mr->lkey);
	ring_add(&self->ring, &umr, sizeof(umr));
	ring_add(&self->ring, &context, sizeof(context));
	EXPECT_EQ(IBV_WC_MW_BIND_ERR, ring_post_and_reset(&self->ring));
}

FIXTURE(completion)
{
	struct pair pair;
};

FIXTURE_SETUP(completion)
{
}

FIXTURE_TEARDOWN(completion)
{
	pair_close(&self->pair);
}

TEST_F(completion, overrun)
{
	struct pair_options options = { .cq_entries = 3 };
	struct pair *pair = &self->pair;
	struct work work;

	ASSERT_EQ(0, pair_open(pair, &options));
	work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	for (int i = 0; i < 10; i++)
		ASSERT_EQ(0, pair_run(pair, &work));
	for (int i = 0; i < 5; i++)
		ASSERT_EQ(0, pair_post(pair, &work));
	EXPECT_EQ(IBV_EVENT_CQ_ERR, pair_async_event(pair));
}

TEST_F(completion, one_event_for_each_arming)
{
	struct pair_options options = { .transport = RC };
	struct pair *pair = &self->pair;
	struct work work;

	ASSERT_EQ(0, pair_open(pair, &options));
	work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	for (int i = 0; i < 6; i++) {
		ASSERT_EQ(0, ibv_req_notify_cq(pair->sender.cq, 0));
		ASSERT_EQ(0, pair_run(pair, &work));
		ASSERT_EQ(0, pair_run(pair, &work));
		ASSERT_TRUE(pair_cq_event(pair, EVENT_MS));
		ASSERT_FALSE(pair_cq_event(pair, NO_EVENT_MS));
	}

	/* A CQE that came before the arming is not missed. */
	ASSERT_EQ(0, pair_post(pair, &work));
	ASSERT_EQ(0, ibv_req_notify_cq(pair->sender.cq, 0));
	EXPECT_TRUE(pair_cq_event(pair, EVENT_MS));
}

TEST_F(completion, solicited_only)
{
	struct pair_options options = { .transport = RC };
	struct pair *pair = &self->pair;
	struct work work;

	ASSERT_EQ(0, pair_open(pair, &options));
	work = pair_work(pair, IBV_WR_SEND, 8);
	ASSERT_EQ(0, pair_receive(pair, 0, 8));
	ASSERT_EQ(0, pair_receive(pair, 0, 8));
	ASSERT_EQ(0, ibv_req_notify_cq(pair->target.cq, 1));
	ASSERT_EQ(0, pair_run(pair, &work));
	ASSERT_EQ(0, ibv_req_notify_cq(pair->target.cq, 1));
	EXPECT_FALSE(pair_cq_event(pair, NO_EVENT_MS));
	work.flags |= IBV_SEND_SOLICITED;
	ASSERT_EQ(0, pair_run(pair, &work));
	EXPECT_TRUE(pair_cq_event(pair, EVENT_MS));
}

/* libibverbs copies scattered data while it polls, and not before. */
TEST_F(completion, message_in_cqe)
{
	static const uint32_t lengths[] = { 1, 32, 33, 64, 65 };
	struct pair_options options = { .large_cqes = true };
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_open(pair, &options));
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint32_t length = lengths[i];

		memset(pair->target.buffer, 0, length);
		ASSERT_EQ(0, pair_receive(pair, 0, length));
		ASSERT_EQ(0, pair_do(pair, IBV_WR_SEND, length));
		EXPECT_EQ(length > 64, pair_buffers_match(pair, length));
		ASSERT_EQ(0, end_status(&pair->target));
		EXPECT_TRUE(pair_buffers_match(pair, length));
	}
}

TEST_F(completion, reply_in_cqe)
{
	struct pair_options options = { .signal_all = true };
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_open(pair, &options));
	for (uint32_t length = 32; length <= 33; length++) {
		struct work read = pair_work(pair, IBV_WR_RDMA_READ, length);

		memset(pair->target.buffer, length, length);
		ASSERT_EQ(0, pair_post(pair, &read));
		EXPECT_EQ(length > 32, pair_buffers_match(pair, length));
		ASSERT_EQ(0, end_status(&pair->sender));
		EXPECT_TRUE(pair_buffers_match(pair, length));
	}
}

/* rdma-core 44 copies from the wrong half of such a CQE, so look at it here. */
TEST_F(completion, reply_in_large_cqe)
{
	struct pair_options options = { .large_cqes = true, .signal_all = true };
	struct pair *pair = &self->pair;
	struct mlx5dv_obj object = {};
	struct mlx5dv_cq cq = {};
	struct mlx5_cqe64 *cqe;
	struct work read;

	ASSERT_EQ(0, pair_open(pair, &options));
	object.cq.in = pair->sender.cq;
	object.cq.out = &cq;
	ASSERT_EQ(0, mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ));
	memset(pair->target.buffer, 'x', 64);
	read = pair_work(pair, IBV_WR_RDMA_READ, 64);
	ASSERT_EQ(0, pair_post(pair, &read));
	cqe = (struct mlx5_cqe64 *)cq.buf + 1;
	EXPECT_EQ(MLX5_CQE_REQ << 4 | MLX5_INLINE_SCATTER_64, cqe->op_own);
	EXPECT_EQ(0, memcmp(cq.buf, pair->target.buffer, 64));
}

TEST_F(completion, receives_are_flushed)
{
	struct pair_options options = { .transport = RC };
	struct pair *pair = &self->pair;
	struct ibv_wc wc;

	ASSERT_EQ(0, pair_open(pair, &options));
	ASSERT_EQ(0, pair_receive(pair, 0, 8));
	ASSERT_EQ(0, end_set_state(&pair->target, IBV_QPS_ERR));
	EXPECT_EQ(IBV_WC_WR_FLUSH_ERR, end_status(&pair->target));
	ASSERT_TRUE(end_stays_quiet(&pair->target));
	ASSERT_EQ(0, pair_receive(pair, 8, 8));
	EXPECT_EQ(IBV_WC_WR_FLUSH_ERR, end_wait(&pair->target, &wc));
	EXPECT_EQ(8, wc.wr_id);
}

TEST_F(completion, shared_queue_events)
{
	struct pair_options options = { .shared_receives = true };
	struct ibv_srq_attr limit = { .srq_limit = 2 };
	struct pair *pair = &self->pair;
	struct ibv_wc wc;

	ASSERT_EQ(0, pair_open(pair, &options));
	/* Several laps, which shuffle the linked list. */
	for (size_t i = 0; i < 4 * PAIR_DEPTH; i++) {
		ASSERT_EQ(0, pair_receive(pair, i * 100, 100));
		if (i < 2)
			continue;
		ASSERT_EQ(0, pair_do(pair, IBV_WR_SEND, 100));
		ASSERT_EQ(0, end_wait(&pair->target, &wc));
		ASSERT_EQ((i - 2) * 100, wc.wr_id);
	}
	ASSERT_EQ(0, ibv_modify_srq(pair->target.srq, &limit, IBV_SRQ_LIMIT));
	ASSERT_EQ(0, pair_do(pair, IBV_WR_SEND, 100));
	EXPECT_EQ(IBV_EVENT_SRQ_LIMIT_REACHED, pair_async_event(pair));
	ASSERT_EQ(0, end_set_state(&pair->target, IBV_QPS_ERR));
	EXPECT_EQ(IBV_EVENT_QP_LAST_WQE_REACHED, pair_async_event(pair));
}

TEST_HARNESS_MAIN
