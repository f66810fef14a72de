// SPDX-License-Identifier: GPL-2.0-only
/* Repeated and late packets, a cut link, a new LID and slow commands. */
#include <endian.h>
#include <kselftest_harness.h>

#include "pair.h"

#define GRH 40
#define OTHER_LID 0x0a0b
#define COMMAND_DELAY_US 300000
#define CALLERS 4

FIXTURE(ud)
{
	struct pair pair;
};

FIXTURE_SETUP(ud)
{
	struct pair_options options = { .transport = UD };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
	for (int i = 0; i < PAIR_DEPTH; i++)
		ASSERT_EQ(0, pair_receive(&self->pair, 0, GRH + 8));
}

FIXTURE_TEARDOWN(ud)
{
	pair_close(&self->pair);
}

/* Sends the numbers from 0 up to @count. */
static int send_numbers(struct pair *pair, unsigned int count)
{
	struct work work = pair_work(pair, IBV_WR_SEND_WITH_IMM, 8);
	int err = 0;

	for (; !err && work.immediate < count; work.immediate++)
		err = pair_run(pair, &work);
	return err;
}

/* The numbers that have arrived, as digits. */
static const char *arrivals(struct pair *pair)
{
	static char digits[PAIR_DEPTH + 1];
	struct ibv_wc wc;
	int count = 0;

	while (count < PAIR_DEPTH && ibv_poll_cq(pair->target.cq, 1, &wc) == 1)
		digits[count++] = wc.status ? '?' : '0' + be32toh(wc.imm_data);
	digits[count] = '\0';
	return digits;
}

TEST_F(ud, repeat_next)
{
	ASSERT_EQ(0, lab_set(self->pair.lab, "repeat_next", 2));
	ASSERT_EQ(0, send_numbers(&self->pair, 4));
	EXPECT_STREQ("001123", arrivals(&self->pair));
}

TEST_F(ud, repeat_ud)
{
	ASSERT_EQ(0, lab_set(self->pair.lab, "repeat_ud", 1));
	ASSERT_EQ(0, send_numbers(&self->pair, 2));
	EXPECT_STREQ("001", arrivals(&self->pair));
}

TEST_F(ud, repeat_every)
{
	ASSERT_EQ(0, lab_set(self->pair.lab, "repeat_every", 3));
	ASSERT_EQ(0, send_numbers(&self->pair, 7));
	EXPECT_STREQ("012234556", arrivals(&self->pair));
}

TEST_F(ud, late_packets_are_overtaken)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, lab_set(pair->lab, "reorder_us", HOLD_US));
	ASSERT_EQ(0, lab_set(pair->lab, "late_ud", 2));
	ASSERT_EQ(0, send_numbers(pair, 4));
	EXPECT_STREQ("23", arrivals(pair));
	lab_reset_faults(pair->lab);
	EXPECT_STREQ("01", arrivals(pair));
}

TEST_F(ud, jitter_reorders_one_qp)
{
	struct pair *pair = &self->pair;
	const char *order;

	ASSERT_EQ(0, lab_set(pair->lab, "reorder_us", HOLD_US));
	ASSERT_EQ(0, lab_set(pair->lab, "reorder", 1));
	ASSERT_EQ(0, lab_set(pair->lab, "reorder_ud", 1));
	ASSERT_EQ(0, send_numbers(pair, 8));
	lab_reset_faults(pair->lab);
	order = arrivals(pair);
	EXPECT_EQ(8, strlen(order));
	EXPECT_STRNE("01234567", order);
}

TEST_F(ud, new_lid)
{
	struct pair *pair = &self->pair;
	struct ibv_ah_attr ah = { .dlid = OTHER_LID, .port_num = 1 };
	struct ibv_port_attr port;

	ASSERT_EQ(0, lab_set(pair->lab, "lid", OTHER_LID));
	EXPECT_EQ(IBV_EVENT_LID_CHANGE, pair_async_event(pair));
	ASSERT_EQ(0, ibv_query_port(pair->context, 1, &port));
	EXPECT_EQ(OTHER_LID, port.lid);
	ASSERT_EQ(0, send_numbers(pair, 1));
	EXPECT_STREQ("", arrivals(pair));

	pair->ah = ibv_create_ah(pair->pd, &ah);
	ASSERT_NE(NULL, pair->ah);
	ASSERT_EQ(0, send_numbers(pair, 1));
	EXPECT_STREQ("0", arrivals(pair));

	ASSERT_EQ(0, lab_set(pair->lab, "lid", 0));
	EXPECT_EQ(OTHER_LID, pair_count(pair, "lid"));
	lab_reset_faults(pair->lab);
	EXPECT_EQ(pair->lid, pair_count(pair, "lid"));
}

FIXTURE(reliable)
{
	struct pair pair;
};

FIXTURE_VARIANT(reliable)
{
	enum transport transport;
};

FIXTURE_VARIANT_ADD(reliable, rc) { RC };
FIXTURE_VARIANT_ADD(reliable, dc) { DC };

FIXTURE_SETUP(reliable)
{
	struct pair_options options = { .transport = variant->transport };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
}

FIXTURE_TEARDOWN(reliable)
{
	pair_close(&self->pair);
}

TEST_F(reliable, repeats_run_once)
{
	struct pair *pair = &self->pair;
	uint64_t packets = pair_count(pair, "packets");

	ASSERT_EQ(0, lab_set(pair->lab, "repeat_every", 1));
	ASSERT_EQ(0, pair_do(pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 8));
	EXPECT_EQ(1, *(uint64_t *)pair->target.buffer);
	/* Both copies of the request were answered. */
	EXPECT_LE(packets + 3, pair_count(pair, "packets"));

	ASSERT_EQ(0, pair_receive(pair, 0, 3 * PAIR_MTU));
	ASSERT_EQ(0, pair_receive(pair, 0, 3 * PAIR_MTU));
	ASSERT_EQ(0, pair_do(pair, IBV_WR_SEND, 3 * PAIR_MTU));
	EXPECT_EQ(0, end_status(&pair->target));
	EXPECT_TRUE(pair_buffers_match(pair, 3 * PAIR_MTU));
	EXPECT_TRUE(end_stays_quiet(&pair->target));
}

TEST_F(reliable, cut_link_stays_active)
{
	struct pair *pair = &self->pair;
	struct ibv_port_attr port;

	ASSERT_EQ(0, lab_set(pair->lab, "link_cut", 1));
	EXPECT_EQ(IBV_WC_RETRY_EXC_ERR, pair_do(pair, IBV_WR_RDMA_WRITE, 8));
	EXPECT_EQ(0, pair->target.buffer[0]);
	ASSERT_EQ(0, ibv_query_port(pair->context, 1, &port));
	EXPECT_EQ(IBV_PORT_ACTIVE, port.state);
}

/* One firmware command. */
static bool query(struct pair *pair)
{
	return end_state(&pair->target) == IBV_QPS_RTS;
}

TEST_F(ud, slow_commands_in_series)
{
	struct pair *pair = &self->pair;
	uint64_t serial = pair_count(pair, "serial_commands"), start = now_us();

	ASSERT_EQ(0, lab_set(pair->lab, "command_delay_us", COMMAND_DELAY_US));
	ASSERT_TRUE(query(pair));
	ASSERT_TRUE(query(pair));
	EXPECT_LE(start + 2 * COMMAND_DELAY_US, now_us());
	EXPECT_LE(serial + 2, pair_count(pair, "serial_commands"));
}

TEST_F(ud, slow_commands_overlap)
{
	struct pair *pair = &self->pair, others[CALLERS];
	uint64_t serial, commands;
	int status;

	/* The driver takes the commands for one QP in turn. */
	for (int i = 0; i < CALLERS; i++)
		ASSERT_EQ(0, pair_open(&others[i], &pair->options));
	ASSERT_EQ(0, lab_set(pair->lab, "command_delay_us", HOLD_US));
	serial = pair_count(pair, "serial_commands");
	commands = pair_count(pair, "commands");
	for (int i = 0; i < CALLERS; i++)
		if (!fork())
			_exit(!query(&others[i]));
	sleep(1);
	EXPECT_EQ(commands, pair_count(pair, "commands"));

	ASSERT_EQ(0, lab_set(pair->lab, "command_delay_us", 0));
	serial = pair_count(pair, "serial_commands") - serial;
	EXPECT_LE(commands + CALLERS, pair_count(pair, "commands"));
	EXPECT_GT(CALLERS, serial);
	for (int i = 0; i < CALLERS; i++) {
		ASSERT_LT(0, wait(&status));
		EXPECT_EQ(0, status);
	}
}

TEST_HARNESS_MAIN
