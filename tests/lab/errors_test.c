// SPDX-License-Identifier: GPL-2.0-only
/* What RC and DC refuse, and the completion status that says so. */
#include <kselftest_harness.h>

#include "ring.h"

FIXTURE(errors)
{
	struct pair pair;
};

FIXTURE_VARIANT(errors)
{
	enum transport transport;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(errors, rc) { .transport = RC };
FIXTURE_VARIANT_ADD(errors, dc) { .transport = DC };
/* clang-format on */

FIXTURE_SETUP(errors)
{
	struct pair_options options = { .transport = variant->transport };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
}

FIXTURE_TEARDOWN(errors)
{
	pair_close(&self->pair);
}

static int reopen(struct pair *pair, struct pair_options options)
{
	options.transport = pair->options.transport;
	pair_close(pair);
	return pair_open(pair, &options);
}

static uint32_t key_for(struct ibv_pd *pd, void *buffer, unsigned int access)
{
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, buffer, 4096, access) : NULL;

	if (!mr)
		abort();
	return mr->lkey;
}

TEST_F(errors, wrong_lkey)
{
	struct work work = pair_work(&self->pair, IBV_WR_RDMA_WRITE, 8);
	uint64_t refusals = pair_count(&self->pair, "refusals");

	work.local.lkey ^= 1;
	EXPECT_EQ(IBV_WC_LOC_PROT_ERR, pair_run(&self->pair, &work));
	EXPECT_EQ(IBV_QPS_ERR, end_state(&self->pair.sender));
	EXPECT_EQ(refusals + 1, pair_count(&self->pair, "refusals"));
}

TEST_F(errors, wrong_rkey)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);

	work.rkey ^= 1;
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_run(pair, &work));
	EXPECT_EQ(0, pair->target.buffer[0]);
	if (variant->transport == RC)
		EXPECT_EQ(IBV_EVENT_QP_ACCESS_ERR, pair_async_event(pair));

	ASSERT_EQ(0, pair_reconnect(pair));
	EXPECT_EQ(0, pair_do(pair, IBV_WR_RDMA_WRITE, 8));
}

TEST_F(errors, deregistered_rkey)
{
	struct work work = pair_work(&self->pair, IBV_WR_RDMA_READ, 8);

	ASSERT_EQ(0, ibv_dereg_mr(self->pair.target.mr));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_run(&self->pair, &work));
}

TEST_F(errors, wrong_pd)
{
	struct pair *pair = &self->pair;
	struct ibv_pd *other = ibv_alloc_pd(pair->context);
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);

	work.local.lkey = key_for(other, pair->sender.buffer, ALL_ACCESS);
	EXPECT_EQ(IBV_WC_LOC_PROT_ERR, pair_run(pair, &work));

	ASSERT_EQ(0, pair_reconnect(pair));
	work.local.lkey = pair->sender.mr->lkey;
	work.rkey = key_for(other, pair->target.buffer, ALL_ACCESS);
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_run(pair, &work));
}

static const struct {
	enum ibv_wr_opcode opcode;
	unsigned int right;
} needs[] = {
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

TEST_F(errors, key_lacks_right)
{
	struct pair *pair = &self->pair;
	struct work work;

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		work = pair_work(pair, needs[i].opcode, 8);
		work.rkey = key_for(pair->pd, pair->target.buffer, ALL_ACCESS & ~needs[i].right);
		EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_run(pair, &work));
		ASSERT_EQ(0, pair_reconnect(pair));
	}
	work = pair_work(pair, IBV_WR_RDMA_READ, 8);
	work.local.lkey = key_for(pair->pd, pair->sender.buffer, 0);
	EXPECT_EQ(IBV_WC_LOC_PROT_ERR, pair_run(pair, &work));
}

TEST_F(errors, target_lacks_right)
{
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		struct pair_options options = { .denied_access = needs[i].right };

		ASSERT_EQ(0, reopen(&self->pair, options));
		EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_do(&self->pair, needs[i].opcode, 8));
	}
}

TEST_F(errors, one_byte_out_of_bounds)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 3000);
	struct ibv_mr *mr = ibv_reg_mr(pair->pd, pair->target.buffer + 1, 3000, ALL_ACCESS);

	ASSERT_NE(NULL, mr);
	work.rkey = mr->rkey;
	for (int shift = 0; shift <= 2; shift += 2) {
		work.remote = (uintptr_t)pair->target.buffer + shift;
		EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_run(pair, &work));
		EXPECT_EQ(0, pair->target.buffer[2]);
		ASSERT_EQ(0, pair_reconnect(pair));
	}
	work.remote--;
	EXPECT_EQ(0, pair_run(pair, &work));

	work.local.addr += PAIR_BUFFER - 2999;
	EXPECT_EQ(IBV_WC_LOC_PROT_ERR, pair_run(pair, &work));
}

TEST_F(errors, receive_too_small)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_receive(pair, 0, 2999));
	EXPECT_EQ(IBV_WC_REM_INV_REQ_ERR, pair_do(pair, IBV_WR_SEND, 3000));
	EXPECT_EQ(IBV_WC_LOC_LEN_ERR, end_status(&pair->target));
	EXPECT_EQ(0, pair->target.buffer[2999]);
}

TEST_F(errors, receive_outside_its_key)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_receive(pair, PAIR_BUFFER, 8));
	EXPECT_EQ(IBV_WC_REM_OP_ERR, pair_do(pair, IBV_WR_SEND, 8));
	EXPECT_EQ(IBV_WC_LOC_PROT_ERR, end_status(&pair->target));
}

TEST_F(errors, misaligned_atomic)
{
	struct work work = pair_work(&self->pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);

	work.remote += 4;
	EXPECT_EQ(IBV_WC_REM_INV_REQ_ERR, pair_run(&self->pair, &work));
}

TEST_F(errors, mtu_mismatch)
{
	struct pair_options options = { .small_target_mtu = true };
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, reopen(pair, options));
	EXPECT_EQ(0, pair_do(pair, IBV_WR_RDMA_WRITE, 512));
	EXPECT_EQ(IBV_WC_REM_INV_REQ_ERR, pair_do(pair, IBV_WR_RDMA_WRITE, 513));
}

TEST_F(errors, sender_not_ready)
{
	struct pair *pair = &self->pair;
	struct ring ring;

	ASSERT_EQ(0, end_set_state(&pair->sender, IBV_QPS_RESET));
	ASSERT_EQ(0, pair_connect(pair, &pair->sender, IBV_QPS_RTR));
	/* libibverbs itself would refuse to post. */
	ASSERT_EQ(0, ring_open(&ring, pair));
	ring_build_write(&ring, 8);
	ring_post(&ring);
	EXPECT_EQ(IBV_WC_LOC_QP_OP_ERR, end_status(&pair->sender));
	EXPECT_EQ(0, pair->target.buffer[0]);
}

TEST_F(errors, flush_follows_error)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	struct ibv_wc wc;

	/* None is signalled: the first succeeds unseen, and the second fails. */
	work.flags = 0;
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 1));
	for (work.id = 0; work.id < 4; work.id++) {
		work.rkey = pair->target.mr->rkey ^ (work.id == 1);
		ASSERT_EQ(0, pair_post(pair, &work));
	}
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 0));
	ASSERT_EQ(IBV_WC_REM_ACCESS_ERR, end_wait(&pair->sender, &wc));
	EXPECT_EQ(1, wc.wr_id);

	ASSERT_EQ(0, pair_post(pair, &work));
	for (uint64_t id = 2; id <= 4; id++) {
		ASSERT_EQ(IBV_WC_WR_FLUSH_ERR, end_wait(&pair->sender, &wc));
		EXPECT_EQ(id, wc.wr_id);
	}
}

TEST_F(errors, flushed_wqe_may_have_run)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);

	pair->options.no_timeout = true;
	ASSERT_EQ(0, pair_reconnect(pair));
	ASSERT_EQ(0, lab_set(pair->lab, "drop_acks", 1));
	ASSERT_EQ(0, pair_post(pair, &work));
	ASSERT_EQ(0, end_set_state(&pair->sender, IBV_QPS_ERR));
	EXPECT_EQ(IBV_WC_WR_FLUSH_ERR, end_status(&pair->sender));
	EXPECT_TRUE(pair_buffers_match(pair, 8));
}

TEST_F(errors, rnr_retries_exceeded)
{
	struct pair *pair = &self->pair;
	uint64_t naks = pair_count(pair, "rnr_naks");

	pair->options.few_rnr_retries = true;
	ASSERT_EQ(0, pair_reconnect(pair));
	EXPECT_EQ(IBV_WC_RNR_RETRY_EXC_ERR, pair_do(pair, IBV_WR_SEND, 8));
	EXPECT_EQ(naks + 1 + FEW_RETRIES, pair_count(pair, "rnr_naks"));
}

TEST_F(errors, link_down)
{
	struct pair *pair = &self->pair;
	uint64_t retransmits = pair_count(pair, "retransmits");
	struct ibv_port_attr port;

	ASSERT_EQ(0, lab_set(pair->lab, "link_up", 0));
	EXPECT_EQ(IBV_EVENT_PORT_ERR, pair_async_event(pair));
	ASSERT_EQ(0, ibv_query_port(pair->context, 1, &port));
	EXPECT_EQ(IBV_PORT_DOWN, port.state);
	EXPECT_EQ(IBV_WC_RETRY_EXC_ERR, pair_do(pair, IBV_WR_RDMA_WRITE, 8));
	EXPECT_EQ(retransmits + 7, pair_count(pair, "retransmits"));
	if (variant->transport == DC)
		EXPECT_EQ(IBV_EVENT_QP_LAST_WQE_REACHED, pair_async_event(pair));

	ASSERT_EQ(0, lab_set(pair->lab, "link_up", 1));
	EXPECT_EQ(IBV_EVENT_PORT_ACTIVE, pair_async_event(pair));
	ASSERT_EQ(0, pair_reconnect(pair));
	EXPECT_EQ(0, pair_do(pair, IBV_WR_RDMA_WRITE, 8));
}

TEST_F(errors, target_gone)
{
	struct work work = pair_work(&self->pair, IBV_WR_RDMA_WRITE, 8);

	ASSERT_EQ(0, pair_run(&self->pair, &work));
	ASSERT_EQ(0, ibv_destroy_qp(self->pair.target.qp));
	EXPECT_EQ(IBV_WC_RETRY_EXC_ERR, pair_run(&self->pair, &work));
}

FIXTURE(special)
{
	struct pair pair;
};

FIXTURE_SETUP(special)
{
}

FIXTURE_TEARDOWN(special)
{
	pair_close(&self->pair);
}

/* At any moment the kernel may send to the subnet manager, which is not there. */
static uint64_t packets_taken(struct pair *pair)
{
	uint64_t sent, missed;

	do {
		sent = pair_count(pair, "packets");
		missed = pair_count(pair, "discarded_packets") + pair_count(pair, "lost_packets");
	} while (sent != pair_count(pair, "packets"));
	return sent - missed;
}

TEST_F(special, rc_target_not_ready)
{
	struct pair_options options = { .transport = RC };
	struct pair *pair = &self->pair;
	uint64_t taken;

	ASSERT_EQ(0, pair_open(pair, &options));
	taken = packets_taken(pair);
	ASSERT_EQ(0, end_set_state(&pair->target, IBV_QPS_ERR));
	EXPECT_EQ(IBV_WC_RETRY_EXC_ERR, pair_do(pair, IBV_WR_RDMA_WRITE, 8));
	EXPECT_EQ(taken, packets_taken(pair));
	EXPECT_EQ(0, pair->target.buffer[0]);
}

TEST_F(special, rc_read_depth_too_large)
{
	struct pair_options options = { .shallow_target = true };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
	EXPECT_EQ(IBV_WC_REM_INV_REQ_ERR, pair_do(&self->pair, IBV_WR_RDMA_READ, 8));
	EXPECT_EQ(IBV_EVENT_QP_REQ_ERR, pair_async_event(&self->pair));
}

TEST_F(special, dc_wrong_key)
{
	struct pair_options options = { .transport = DC };
	struct work work;

	ASSERT_EQ(0, pair_open(&self->pair, &options));
	work = pair_work(&self->pair, IBV_WR_RDMA_WRITE, 8);
	work.key |= 1ULL << 63;
	EXPECT_EQ(IBV_WC_RETRY_EXC_ERR, pair_run(&self->pair, &work));
	EXPECT_EQ(0, self->pair.target.buffer[0]);
}

TEST_F(special, dc_dead_target_holds_up_the_next)
{
	struct pair_options options = { .transport = DC };
	struct pair *pair = &self->pair;
	struct work dead, alive;
	uint64_t taken;

	ASSERT_EQ(0, pair_open(pair, &options));
	taken = packets_taken(pair);
	alive = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	dead = alive;
	dead.destination += 1000;
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 1));
	ASSERT_EQ(0, pair_post(pair, &dead));
	ASSERT_EQ(0, pair_post(pair, &alive));
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 0));
	EXPECT_EQ(IBV_WC_RETRY_EXC_ERR, end_status(&pair->sender));
	EXPECT_EQ(IBV_WC_WR_FLUSH_ERR, end_status(&pair->sender));
	EXPECT_EQ(taken, packets_taken(pair));
}

TEST_F(special, dc_unfinished_send_is_aborted)
{
	struct pair_options options = { .transport = DC, .no_timeout = true };
	struct pair *pair = &self->pair;
	struct work work;

	ASSERT_EQ(0, pair_open(pair, &options));
	ASSERT_EQ(0, pair_receive(pair, 0, 2 * PAIR_MTU));
	work = pair_work(pair, IBV_WR_SEND, 2 * PAIR_MTU);
	ASSERT_EQ(0, lab_set(pair->lab, "drop_every", 2));
	ASSERT_EQ(0, pair_post(pair, &work));
	ASSERT_EQ(0, lab_set(pair->lab, "drop_every", 0));
	ASSERT_EQ(0, end_set_state(&pair->sender, IBV_QPS_ERR));
	EXPECT_EQ(IBV_WC_REM_ABORT_ERR, end_status(&pair->target));
}

TEST_HARNESS_MAIN
