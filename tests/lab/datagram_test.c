// SPDX-License-Identifier: GPL-2.0-only
/* UD, and the fabric's ordering, which UD shows without hiding it by retries. */
#include <endian.h>
#include <kselftest_harness.h>

#include "pair.h"

#define GRH 40
#define PORT_MTU 4096

FIXTURE(datagram)
{
	struct pair pair;
};

FIXTURE_SETUP(datagram)
{
	struct pair_options options = { .transport = UD };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
}

FIXTURE_TEARDOWN(datagram)
{
	pair_close(&self->pair);
}

TEST_F(datagram, arrives_after_the_header)
{
	struct pair *pair = &self->pair;
	struct ibv_wc wc;

	ASSERT_EQ(0, pair_receive(pair, 0, GRH + PORT_MTU));
	ASSERT_EQ(0, pair_do(pair, IBV_WR_SEND, PORT_MTU));
	ASSERT_EQ(0, end_wait(&pair->target, &wc));
	EXPECT_EQ(GRH + PORT_MTU, wc.byte_len);
	EXPECT_EQ(pair->sender.qp->qp_num, wc.src_qp);
	EXPECT_EQ(pair->lid, wc.slid);
	EXPECT_FALSE(wc.wc_flags & IBV_WC_GRH);
	EXPECT_EQ(0, memcmp(pair->sender.buffer, pair->target.buffer + GRH, PORT_MTU));
}

TEST_F(datagram, global_route)
{
	struct pair *pair = &self->pair;
	const struct ibv_grh *grh = (void *)pair->target.buffer;
	struct work work = pair_work(pair, IBV_WR_SEND, 8);
	struct ibv_ah_attr attr = {
		.dlid = pair->lid,
		.port_num = 1,
		.is_global = 1,
		.sl = 3,
	};
	struct ibv_wc wc;

	ASSERT_EQ(0, ibv_query_gid(pair->context, 1, 0, &attr.grh.dgid));
	work.ah = ibv_create_ah(pair->pd, &attr);
	ASSERT_NE(NULL, work.ah);
	ASSERT_EQ(0, pair_receive(pair, 0, GRH + 8));
	ASSERT_EQ(0, pair_run(pair, &work));
	ASSERT_EQ(0, end_wait(&pair->target, &wc));
	EXPECT_TRUE(wc.wc_flags & IBV_WC_GRH);
	EXPECT_EQ(3, wc.sl);
	EXPECT_EQ(0, memcmp(&grh->sgid, &attr.grh.dgid, sizeof(grh->sgid)));
}

TEST_F(datagram, wrong_qkey)
{
	struct work work = pair_work(&self->pair, IBV_WR_SEND, 8);

	work.key++;
	ASSERT_EQ(0, pair_receive(&self->pair, 0, GRH + 8));
	EXPECT_EQ(0, pair_run(&self->pair, &work));
	EXPECT_TRUE(end_stays_quiet(&self->pair.target));
}

TEST_F(datagram, other_partition)
{
	struct ibv_qp_attr attr = { .pkey_index = 1 };
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, end_set_state(&pair->sender, IBV_QPS_RESET));
	ASSERT_EQ(0, pair_connect(pair, &pair->sender, IBV_QPS_INIT));
	attr.qp_state = IBV_QPS_RTR;
	ASSERT_EQ(0, ibv_modify_qp(pair->sender.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX));
	attr.qp_state = IBV_QPS_RTS;
	ASSERT_EQ(0, ibv_modify_qp(pair->sender.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	ASSERT_EQ(0, pair_receive(pair, 0, GRH + 8));
	EXPECT_EQ(0, pair_do(pair, IBV_WR_SEND, 8));
	EXPECT_TRUE(end_stays_quiet(&pair->target));
}

TEST_F(datagram, too_long_stops_only_sending)
{
	struct pair *pair = &self->pair;

	EXPECT_EQ(IBV_WC_LOC_LEN_ERR, pair_do(pair, IBV_WR_SEND, PORT_MTU + 1));
	EXPECT_EQ(IBV_WC_WR_FLUSH_ERR, pair_do(pair, IBV_WR_SEND, 8));
	ASSERT_EQ(IBV_QPS_SQE, end_state(&pair->sender));
	ASSERT_EQ(0, end_set_state(&pair->sender, IBV_QPS_RTS));
	ASSERT_EQ(0, pair_receive(pair, 0, GRH + 8));
	EXPECT_EQ(0, pair_do(pair, IBV_WR_SEND, 8));
	EXPECT_EQ(0, end_status(&pair->target));
}

TEST_F(datagram, loss_is_silent)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_SEND_WITH_IMM, 8);
	struct ibv_wc wc;

	ASSERT_EQ(0, pair_receive(pair, 0, GRH + 8));
	ASSERT_EQ(0, lab_set(pair->lab, "drop_ud", 2));
	for (work.immediate = 0; work.immediate < 4; work.immediate++)
		ASSERT_EQ(0, pair_run(pair, &work));
	ASSERT_EQ(0, end_wait(&pair->target, &wc));
	EXPECT_EQ(2, be32toh(wc.imm_data));

	/* The last one found no buffer, and does not wait for one. */
	ASSERT_EQ(0, pair_receive(pair, 0, GRH + 8));
	EXPECT_TRUE(end_stays_quiet(&pair->target));
}

TEST_F(datagram, reordering_spares_each_qp)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_SEND_WITH_IMM, 8);
	uint32_t next[2] = { 0, 1 }, first_wins = 0;
	struct pair other;
	struct ibv_wc wc;

	ASSERT_EQ(0, pair_open(&other, &pair->options));
	ASSERT_EQ(0, lab_set(pair->lab, "reorder_us", 100000));
	work.flags |= IBV_SEND_INLINE;
	for (int seed = 1; seed <= 8; seed++) {
		ASSERT_EQ(0, lab_set(pair->lab, "reorder", seed));
		for (int i = 0; i < 4; i++, work.immediate++) {
			ASSERT_EQ(0, pair_receive(pair, 0, GRH + 8));
			ASSERT_EQ(0, pair_run(i % 2 ? &other : pair, &work));
		}
		for (int i = 0; i < 4; i++) {
			uint32_t number;

			ASSERT_EQ(0, end_wait(&pair->target, &wc));
			number = be32toh(wc.imm_data);
			ASSERT_EQ(next[number % 2], number);
			next[number % 2] += 2;
			first_wins += !i && number % 2 == 0;
		}
	}
	EXPECT_GT(8, first_wins);
	pair_close(&other);
}

TEST_HARNESS_MAIN
