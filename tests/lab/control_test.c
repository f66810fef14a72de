// SPDX-License-Identifier: GPL-2.0-only
/* Firmware commands, sent through DEVX, and the lab's counters and knobs. */
#include <endian.h>
#include <kselftest_harness.h>

#include "ring.h"

#define CREATE_MKEY 0x200
#define RST2INIT_QP 0x502
#define INIT2RTR_QP 0x503
#define QUERY_DCT 0x713
#define ALLOC_PD 0x800

#define BAD_PARAMETER 0x03
#define BAD_QP_STATE 0x10

#define NOBODY 65534

/* Commands as big-endian words; the indices below are the words' places. */
struct command {
	uint32_t in[72];
	uint32_t out[32];
};

static void put(struct command *command, unsigned int word, uint32_t value)
{
	command->in[word] = htobe32(value);
}

static unsigned int status_of(const struct command *command)
{
	return be32toh(command->out[0]) >> 24;
}

static struct mlx5dv_devx_obj *create(struct pair *pair, struct command *command)
{
	return mlx5dv_devx_obj_create(pair->context, command->in, sizeof(command->in), command->out,
				      sizeof(command->out));
}

static unsigned int modify(struct ibv_qp *qp, struct command *command)
{
	put(command, 2, qp->qp_num);
	mlx5dv_devx_qp_modify(qp, command->in, sizeof(command->in), command->out,
			      sizeof(command->out));
	return status_of(command);
}

FIXTURE(control)
{
	struct pair pair;
};

FIXTURE_SETUP(control)
{
	struct pair_options options = { .transport = RC };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
}

FIXTURE_TEARDOWN(control)
{
	pair_close(&self->pair);
}

TEST_F(control, reserved_bit)
{
	struct command command = {};

	put(&command, 0, ALLOC_PD << 16);
	EXPECT_NE(NULL, create(&self->pair, &command));
	put(&command, 3, 1);
	EXPECT_EQ(NULL, create(&self->pair, &command));
	EXPECT_EQ(BAD_PARAMETER, status_of(&command));
}

TEST_F(control, transition_from_wrong_state)
{
	struct command command = {};

	put(&command, 0, RST2INIT_QP << 16);
	EXPECT_EQ(BAD_QP_STATE, modify(self->pair.sender.qp, &command));
}

TEST_F(control, required_fields)
{
	static const struct {
		unsigned int word;
		uint32_t value;
	} required[] = {
		{ 4, 0xe }, /* RRE, RAE and RWE in the optional mask */
		{ 8, 3 << 29 | 30 << 24 }, /* MTU and largest message */
		{ 13, 1 }, /* LID */
		{ 21, 1 << 16 }, /* port */
	};
	struct end *end = &self->pair.sender;
	struct command command = {};

	ASSERT_EQ(0, end_set_state(end, IBV_QPS_RESET));
	ASSERT_EQ(0, pair_connect(&self->pair, end, IBV_QPS_INIT));
	put(&command, 0, INIT2RTR_QP << 16);
	for (size_t i = 0; i < ARRAY_SIZE(required); i++)
		put(&command, required[i].word, required[i].value);
	for (size_t i = 0; i < ARRAY_SIZE(required); i++) {
		put(&command, required[i].word, 0);
		EXPECT_EQ(BAD_PARAMETER, modify(end->qp, &command));
		put(&command, required[i].word, required[i].value);
	}
	EXPECT_EQ(0, modify(end->qp, &command));
}

/* A fixed-size indirect key that shows the target's second page at 0. */
static void build_indirect_key(struct command *command, struct pair *pair, uint32_t pd)
{
	uint64_t page = (uintptr_t)pair->target.buffer + 4096;

	put(command, 0, CREATE_MKEY << 16);
	put(command, 4, 0x3c00 | 3 << 8); /* read and write, KSM */
	put(command, 5, 0xffffff00);
	put(command, 7, pd);
	put(command, 11, 4096); /* length */
	put(command, 17, 1); /* room for entries */
	put(command, 18, 12); /* their size, as a power of two */
	put(command, 24, 1); /* entries that follow */
	put(command, 69, pair->target.mr->lkey);
	put(command, 70, page >> 32);
	put(command, 71, page);
}

TEST_F(control, indirect_key)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 100);
	struct mlx5dv_pd pd = {};
	struct mlx5dv_obj object = { .pd = { pair->pd, &pd } };
	struct command command = {};

	ASSERT_EQ(0, mlx5dv_init_obj(&object, MLX5DV_OBJ_PD));
	build_indirect_key(&command, pair, pd.pdn);
	ASSERT_NE(NULL, create(pair, &command));
	work.rkey = be32toh(command.out[2]) << 8;
	work.remote = 8;
	ASSERT_EQ(0, pair_run(pair, &work));
	EXPECT_EQ(0, memcmp(pair->sender.buffer, pair->target.buffer + 4104, 100));
}

TEST_F(control, object_in_use)
{
	struct mlx5dv_devx_obj *pd, *key;
	struct command command = {};

	put(&command, 0, ALLOC_PD << 16);
	pd = create(&self->pair, &command);
	ASSERT_NE(NULL, pd);
	build_indirect_key(&command, &self->pair, be32toh(command.out[2]));
	key = create(&self->pair, &command);
	ASSERT_NE(NULL, key);
	ASSERT_NE(0, mlx5dv_devx_obj_destroy(pd));
	EXPECT_EQ(0, mlx5dv_devx_obj_destroy(key));
	EXPECT_EQ(0, mlx5dv_devx_obj_destroy(pd));
}

TEST_F(control, dct_counts_key_violations)
{
	struct pair_options options = { .transport = DC };
	struct command command = {};
	struct work work;
	struct pair dc;

	ASSERT_EQ(0, pair_open(&dc, &options));
	work = pair_work(&dc, IBV_WR_RDMA_WRITE, 8);
	work.key++;
	ASSERT_NE(0, pair_run(&dc, &work));
	put(&command, 0, QUERY_DCT << 16);
	put(&command, 2, dc.target.qp->qp_num);
	ASSERT_EQ(0, mlx5dv_devx_qp_query(dc.target.qp, command.in, 16, command.out,
					  sizeof(command.out)));
	EXPECT_EQ(8, be32toh(command.out[16]));
	pair_close(&dc);
}

/* mlx5_ib refills its stock of keys by commands of its own, in the background. */
static void wait_for_idle_firmware(struct pair *pair)
{
	uint64_t commands;

	do {
		commands = pair_count(pair, "commands");
		usleep(50000);
	} while (commands != pair_count(pair, "commands"));
}

TEST_F(control, failed_command_and_object_counts)
{
	struct pair *pair = &self->pair;
	uint64_t pds = pair_count(pair, "objects.pd");
	uint64_t commands;
	struct ibv_pd *pd;

	wait_for_idle_firmware(pair);
	commands = pair_count(pair, "commands");
	ASSERT_EQ(0, lab_set(pair->lab, "fail_command", 2));
	pd = ibv_alloc_pd(pair->context);
	ASSERT_NE(NULL, pd);
	EXPECT_EQ(NULL, ibv_alloc_pd(pair->context));
	EXPECT_EQ(pds + 1, pair_count(pair, "objects.pd"));
	EXPECT_EQ(0, ibv_dealloc_pd(pd));
	EXPECT_EQ(pds, pair_count(pair, "objects.pd"));
	EXPECT_EQ(commands + 3, pair_count(pair, "commands"));
}

TEST_F(control, several_failed_commands_in_a_row)
{
	struct pair *pair = &self->pair;
	struct ibv_pd *pd;

	wait_for_idle_firmware(pair);
	ASSERT_EQ(0, lab_set(pair->lab, "fail_further", 2));
	ASSERT_EQ(0, lab_set(pair->lab, "fail_command", 1));
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(NULL, ibv_alloc_pd(pair->context));
	pd = ibv_alloc_pd(pair->context);
	ASSERT_NE(NULL, pd);
	EXPECT_EQ(0, ibv_dealloc_pd(pd));
}

TEST_F(control, cost_of_a_write)
{
	/* BlueFlame spares the reads of the doorbell record and of the WQE. */
	static const struct {
		const char *name;
		uint64_t cost[2];
	} counters[] = {
		{ "doorbells", { 1, 1 } },   { "blueflame_doorbells", { 0, 1 } },
		{ "dma_reads", { 3, 1 } },   { "dma_writes", { 2, 2 } },
		{ "wqes", { 1, 1 } },	     { "wqe_bytes", { 48, 48 } },
		{ "cqes", { 1, 1 } },	     { "packets", { 2, 2 } },
		{ "retransmits", { 0, 0 } }, { "refusals", { 0, 0 } },
	};
	uint64_t before[ARRAY_SIZE(counters)];
	struct ring ring;

	ASSERT_EQ(0, ring_open(&ring, &self->pair));
	for (int blueflame = 0; blueflame < 2; blueflame++) {
		for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
			before[i] = pair_count(&self->pair, counters[i].name);
		ring_build_write(&ring, 8);
		ring_store(&ring);
		ring_record(&ring);
		(blueflame ? ring_blueflame : ring_doorbell)(&ring);
		for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
			const char *name = counters[i].name;
			uint64_t cost = pair_count(&self->pair, name) - before[i];

			if (cost != counters[i].cost[blueflame])
				TH_LOG("%s:", name);
			EXPECT_EQ(counters[i].cost[blueflame], cost);
		}
	}
}

TEST_F(control, pause_from_unprivileged_child)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	pid_t child = fork();
	int status;

	ASSERT_LE(0, child);
	if (!child)
		_exit(setuid(NOBODY) || lab_set(pair->lab, "pause", 1));
	ASSERT_EQ(child, waitpid(child, &status, 0));
	ASSERT_EQ(0, status);

	ASSERT_EQ(0, pair_post(pair, &work));
	EXPECT_TRUE(end_stays_quiet(&pair->sender));
	EXPECT_EQ(0, pair->target.buffer[0]);
	lab_reset_faults(pair->lab);
	EXPECT_EQ(0, end_status(&pair->sender));
}

TEST_F(control, bad_names_and_values)
{
	struct lab *lab = self->pair.lab;
	uint64_t value;

	EXPECT_EQ(-ENOENT, lab_get(lab, "nothing", &value));
	EXPECT_EQ(-ENOENT, lab_set(lab, "nothing", 1));
	EXPECT_EQ(-EPERM, lab_set(lab, "commands", 0));
	EXPECT_EQ(-ERANGE, lab_set(lab, "link_up", 2));
	EXPECT_EQ(NULL, lab_open_adapter(100));
}

TEST_HARNESS_MAIN
