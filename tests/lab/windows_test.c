// SPDX-License-Identifier: GPL-2.0-only
/* Memory windows, bound with plain verbs. */
#include <kselftest_harness.h>

#include "pair.h"

/* The window's place in the target's buffer, which has no alignment. */
#define START 4093
#define LENGTH 3001
#define READ_WRITE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

FIXTURE(window)
{
	struct pair pair;
	struct pair binder;
	struct ibv_mr *parent; /* the target's buffer, with local rights only */
	struct ibv_mw *mw;
	uint8_t *start;
};

FIXTURE_VARIANT(window)
{
	enum transport transport;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(window, rc) { .transport = RC };
FIXTURE_VARIANT_ADD(window, dc) { .transport = DC };
/* clang-format on */

static struct ibv_mr *register_parent(struct pair *pair, struct ibv_pd *pd, unsigned int access)
{
	struct ibv_mr *mr = NULL;

	if (pd)
		mr = ibv_reg_mr(pd, pair->target.buffer, PAIR_BUFFER, access | IBV_ACCESS_MW_BIND);
	if (!mr)
		abort();
	return mr;
}

FIXTURE_SETUP(window)
{
	struct pair_options options = { .transport = variant->transport };

	ASSERT_EQ(0, pair_open(&self->pair, &options));
	ASSERT_EQ(0, pair_open_beside(&self->binder, &self->pair));
	self->parent = register_parent(&self->pair, self->pair.pd, IBV_ACCESS_LOCAL_WRITE);
	self->start = self->pair.target.buffer + START;
	self->mw = ibv_alloc_mw(self->pair.pd, IBV_MW_TYPE_1);
	ASSERT_NE(NULL, self->mw);
}

FIXTURE_TEARDOWN(window)
{
	pair_close(&self->pair);
}

/* A length of zero unbinds. */
static int bind_window(FIXTURE_DATA(window) * self, uint64_t length, unsigned int access)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { self->parent, (uintptr_t)self->start, length, access },
	};

	return -ibv_bind_mw(self->binder.sender.qp, self->mw, &bind) ?:
		       end_status(&self->binder.sender);
}

static int reach(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t rkey, const void *address,
		 uint32_t length)
{
	struct work work = pair_work(pair, opcode, length);

	work.rkey = rkey;
	work.remote = (uintptr_t)address;
	return pair_run(pair, &work);
}

/* Whether the access fails, and the adapter gives one reason. */
static bool is_refused(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t rkey,
		       const void *address, uint32_t length)
{
	uint64_t refusals = pair_count(pair, "refusals");

	return reach(pair, opcode, rkey, address, length) == IBV_WC_REM_ACCESS_ERR &&
	       pair_count(pair, "refusals") == refusals + 1 && !pair_reconnect(pair);
}

TEST_F(window, carries_data)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start, LENGTH));
	EXPECT_EQ(0, memcmp(pair->sender.buffer, self->start, LENGTH));
	EXPECT_EQ(0, self->start[-1]);
	EXPECT_EQ(0, self->start[LENGTH]);

	memset(pair->sender.buffer, 0, LENGTH);
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, LENGTH));
	EXPECT_EQ(0, memcmp(pair->sender.buffer, self->start, LENGTH));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->parent->rkey, self->start, 1));
}

TEST_F(window, byte_before)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start - 1, 1));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start - 1, 2));
	EXPECT_EQ(0, self->start[-1] | self->start[0]);
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start, 1));
}

TEST_F(window, byte_after)
{
	struct pair *pair = &self->pair;
	uint8_t *end = self->start + LENGTH;

	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, end, 1));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start, LENGTH + 1));
	EXPECT_EQ(0, self->start[0] | end[0]);
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, end - 1, 1));
}

TEST_F(window, stale_key)
{
	struct pair *pair = &self->pair;
	uint32_t stale;

	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));
	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	stale = self->mw->rkey;
	ASSERT_EQ(0, bind_window(self, 0, 0));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, stale, self->start, 1));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));

	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, stale, self->start, 1));
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));
}

TEST_F(window, rights)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, bind_window(self, LENGTH, IBV_ACCESS_REMOTE_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));
	ASSERT_EQ(0, bind_window(self, LENGTH, IBV_ACCESS_REMOTE_READ));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start, 1));

	self->parent = register_parent(pair, pair->pd, 0);
	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start, 1));
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));
}

TEST_F(window, beyond_the_parent)
{
	struct pair *pair = &self->pair;
	uint8_t *end = pair->target.buffer + PAIR_BUFFER;

	ASSERT_EQ(0, bind_window(self, PAIR_BUFFER, READ_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, end - 1, 2));
	EXPECT_EQ(0, reach(pair, IBV_WR_RDMA_READ, self->mw->rkey, end - 1, 1));
}

TEST_F(window, destroyed_parent)
{
	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	ASSERT_EQ(0, ibv_dereg_mr(self->parent));
	EXPECT_TRUE(is_refused(&self->pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));
}

TEST_F(window, parent_in_another_pd)
{
	struct pair *pair = &self->pair;

	self->parent = register_parent(pair, ibv_alloc_pd(pair->context), ALL_ACCESS);
	/* libibverbs would notice. */
	self->parent->pd = pair->pd;
	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->mw->rkey, self->start, 1));
}

TEST_F(window, no_write_lands_after_unbinding)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, bind_window(self, LENGTH, READ_WRITE));
	ASSERT_EQ(0, lab_set(pair->lab, "placement_delay_us", HOLD_US));
	ASSERT_EQ(0, reach(pair, IBV_WR_RDMA_WRITE, self->mw->rkey, self->start, LENGTH));
	EXPECT_EQ(0, self->start[0]);
	ASSERT_EQ(0, bind_window(self, 0, 0));
	EXPECT_EQ(0, memcmp(pair->sender.buffer, self->start, LENGTH));
}

TEST_F(window, exposed_bytes)
{
	struct pair *pair = &self->pair;
	uint64_t before = pair_count(pair, "exposed_bytes");
	struct ibv_mr *mr;

	/* The buffers of the four ends. */
	EXPECT_EQ(4 * PAIR_BUFFER, before);
	ASSERT_EQ(0, bind_window(self, LENGTH, IBV_ACCESS_REMOTE_READ));
	EXPECT_EQ(before + LENGTH, pair_count(pair, "exposed_bytes"));
	ASSERT_EQ(0, bind_window(self, 1, IBV_ACCESS_REMOTE_WRITE));
	EXPECT_EQ(before + 1, pair_count(pair, "exposed_bytes"));
	ASSERT_EQ(0, bind_window(self, 0, 0));
	EXPECT_EQ(before, pair_count(pair, "exposed_bytes"));
	ASSERT_EQ(0, bind_window(self, LENGTH, 0));
	EXPECT_EQ(before, pair_count(pair, "exposed_bytes"));

	ASSERT_EQ(0, bind_window(self, LENGTH, IBV_ACCESS_REMOTE_ATOMIC));
	mr = register_parent(pair, pair->pd, IBV_ACCESS_REMOTE_READ);
	EXPECT_EQ(before + LENGTH + PAIR_BUFFER, pair_count(pair, "exposed_bytes"));
	ASSERT_EQ(0, ibv_dereg_mr(mr));
	ASSERT_EQ(0, ibv_dealloc_mw(self->mw));
	EXPECT_EQ(before, pair_count(pair, "exposed_bytes"));
}

/* A type 2 window of the pair's target, whose addresses count from zero. */
FIXTURE(tied)
{
	struct pair pair;
	struct pair other;
	uint32_t rkey;
};

static int post(struct end *end, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	wr.send_flags = IBV_SEND_SIGNALED;
	return -ibv_post_send(end->qp, &wr, &bad) ?: end_status(end);
}

static int invalidate(struct end *end, enum ibv_wr_opcode opcode, uint32_t rkey)
{
	return post(end, (struct ibv_send_wr) { .opcode = opcode, .invalidate_rkey = rkey });
}

FIXTURE_SETUP(tied)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW };
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_open(pair, &(struct pair_options) {}));
	ASSERT_EQ(0, pair_open_beside(&self->other, pair));
	wr.bind_mw.mw = ibv_alloc_mw(pair->pd, IBV_MW_TYPE_2);
	ASSERT_NE(NULL, wr.bind_mw.mw);
	self->rkey = ibv_inc_rkey(wr.bind_mw.mw->rkey);
	wr.bind_mw.rkey = self->rkey;
	wr.bind_mw.bind_info = (struct ibv_mw_bind_info) {
		.mr = register_parent(pair, pair->pd, IBV_ACCESS_LOCAL_WRITE),
		.addr = (uintptr_t)pair->target.buffer + START,
		.length = LENGTH,
		.mw_access_flags = ALL_REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED,
	};
	ASSERT_EQ(0, post(&pair->target, wr));
}

FIXTURE_TEARDOWN(tied)
{
	pair_close(&self->pair);
}

TEST_F(tied, serves_one_qp)
{
	EXPECT_TRUE(is_refused(&self->other, IBV_WR_RDMA_READ, self->rkey, NULL, 1));
	EXPECT_EQ(IBV_WC_MW_BIND_ERR,
		  invalidate(&self->other.target, IBV_WR_LOCAL_INV, self->rkey));
	EXPECT_EQ(0, reach(&self->pair, IBV_WR_RDMA_WRITE, self->rkey, NULL, LENGTH));
	EXPECT_EQ(0, memcmp(self->pair.sender.buffer, self->pair.target.buffer + START, LENGTH));
}

TEST_F(tied, atomic_misaligned_in_the_parent)
{
	EXPECT_TRUE(is_refused(&self->pair, IBV_WR_ATOMIC_FETCH_AND_ADD, self->rkey, NULL, 8));
}

TEST_F(tied, remote_invalidation)
{
	struct pair *pair = &self->pair;
	uint64_t exposed = pair_count(pair, "exposed_bytes");
	struct ibv_wc wc;

	ASSERT_EQ(0, pair_receive(pair, 0, 8));
	ASSERT_EQ(0, invalidate(&pair->sender, IBV_WR_SEND_WITH_INV, self->rkey));
	ASSERT_EQ(0, end_wait(&pair->target, &wc));
	EXPECT_EQ(IBV_WC_WITH_INV, wc.wc_flags);
	EXPECT_EQ(self->rkey, wc.invalidated_rkey);
	EXPECT_EQ(exposed - LENGTH, pair_count(pair, "exposed_bytes"));
	EXPECT_TRUE(is_refused(pair, IBV_WR_RDMA_READ, self->rkey, NULL, 1));
}

static bool cannot_invalidate(struct pair *pair, uint32_t rkey)
{
	return !pair_receive(pair, 0, 8) &&
	       invalidate(&pair->sender, IBV_WR_SEND_WITH_INV, rkey) == IBV_WC_REM_OP_ERR &&
	       end_status(&pair->target) == IBV_WC_MW_BIND_ERR && !pair_reconnect(pair);
}

TEST_F(tied, wrong_remote_invalidation)
{
	struct pair *pair = &self->pair;
	uint64_t exposed = pair_count(pair, "exposed_bytes");

	EXPECT_TRUE(cannot_invalidate(pair, self->rkey ^ 1));
	EXPECT_TRUE(cannot_invalidate(pair, pair->target.mr->rkey));
	EXPECT_TRUE(cannot_invalidate(&self->other, self->rkey));
	EXPECT_EQ(exposed, pair_count(pair, "exposed_bytes"));
}

TEST_HARNESS_MAIN
