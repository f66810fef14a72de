// SPDX-License-Identifier: GPL-2.0-only
/* What a UMR from a QP without fre can do, with WQEs that libibverbs would not write. */
#include <endian.h>
#include <kselftest_harness.h>

#include "ring.h"

#define ADDRESS 0x7654321
#define OFFSET 100
#define LENGTH 1000
#define ANY_QP 0xffffff00
#define TAG 0xff

#define MASK(name) MLX5_WQE_UMR_CTRL_MKEY_MASK_##name
#define MASK_PD (1 << 7)
#define MASK_RESERVED (1 << 16)
#define RIGHT(name) MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_##name
/* These share a byte with the rights. */
#define MODE_KLM 2
#define UMR_ENABLED 0x80
#define CREATE_MKEY 0x200

struct bind {
	uint32_t key;
	struct mlx5_wqe_umr_ctrl_seg control;
	struct mlx5_wqe_mkey_context_seg context;
	struct mlx5_wqe_umr_klm_seg list[4];
};

FIXTURE(umr)
{
	struct pair pair;
	struct pair binder;
	struct ring ring;
	struct bind bind; /* a correct one, for a test to spoil */
	uint32_t rkey; /* that it gives */
};

static void aim(FIXTURE_DATA(umr) * self, uint32_t key)
{
	self->rkey = ibv_inc_rkey(key);
	self->bind.key = key;
	self->bind.context.qpn_mkey = htobe32(ANY_QP | (self->rkey & TAG));
}

static uint32_t new_window(struct ibv_pd *pd)
{
	struct ibv_mw *mw = pd ? ibv_alloc_mw(pd, IBV_MW_TYPE_1) : NULL;

	if (!mw)
		abort();
	return mw->rkey;
}

FIXTURE_SETUP(umr)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_open(pair, &(struct pair_options) {}));
	ASSERT_EQ(0, pair_open_beside(&self->binder, pair));
	ASSERT_EQ(0, ring_open(&self->ring, &self->binder));
	self->bind = (struct bind) {
		.control.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE,
		.control.klm_octowords = htobe16(4),
		.control.mkey_mask = htobe64(MASK(FREE) | MASK(MKEY) | MASK(LEN) |
					     MASK(START_ADDR) | MASK(ACCESS_REMOTE_WRITE)),
		.context.access_flags = RIGHT(REMOTE_WRITE),
		.context.start_addr = htobe64(ADDRESS),
		.context.len = htobe64(LENGTH),
		.list[0].byte_count = htobe32(LENGTH),
		.list[0].mkey = htobe32(pair->target.mr->lkey),
		.list[0].address = htobe64((uintptr_t)pair->target.buffer + OFFSET),
	};
	aim(self, new_window(pair->pd));
}

FIXTURE_TEARDOWN(umr)
{
	pair_close(&self->pair);
}

static int post(FIXTURE_DATA(umr) * self)
{
	struct mlx5_wqe_ctrl_seg *control = (void *)self->ring.wqe;
	const struct bind *bind = &self->bind;

	ring_begin(&self->ring, MLX5_OPCODE_UMR, 0);
	control->fm_ce_se |= MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE;
	control->imm = htobe32(bind->key);
	ring_add(&self->ring, &bind->control, sizeof(bind->control));
	ring_add(&self->ring, &bind->context, sizeof(bind->context));
	if (bind->control.klm_octowords)
		ring_add(&self->ring, bind->list, sizeof(bind->list));
	return ring_post_and_reset(&self->ring);
}

/* Whether the UMR fails with one reason, and exposes nothing. */
static bool is_refused(FIXTURE_DATA(umr) * self)
{
	uint64_t exposed = pair_count(&self->pair, "exposed_bytes");
	uint64_t refusals = pair_count(&self->pair, "refusals");

	return post(self) == IBV_WC_MW_BIND_ERR &&
	       pair_count(&self->pair, "refusals") == refusals + 1 &&
	       pair_count(&self->pair, "exposed_bytes") == exposed;
}

static int write_at(FIXTURE_DATA(umr) * self, uint64_t address, uint32_t length)
{
	struct work work = pair_work(&self->pair, IBV_WR_RDMA_WRITE, length);
	int status;

	work.rkey = self->rkey;
	work.remote = address;
	status = pair_run(&self->pair, &work);
	return -pair_reconnect(&self->pair) ?: status;
}

static bool reaches_the_buffer(FIXTURE_DATA(umr) * self)
{
	return !write_at(self, ADDRESS, LENGTH) &&
	       !memcmp(self->pair.sender.buffer, self->pair.target.buffer + OFFSET, LENGTH);
}

TEST_F(umr, addresses_of_its_own)
{
	ASSERT_EQ(0, post(self));
	EXPECT_TRUE(reaches_the_buffer(self));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS - 1, 1));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS + LENGTH, 1));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, be64toh(self->bind.list[0].address), 1));
}

TEST_F(umr, shorter_of_key_and_list)
{
	self->bind.list[0].byte_count = htobe32(LENGTH + 1);
	ASSERT_EQ(0, post(self));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS + LENGTH, 1));

	self->bind.list[0].byte_count = htobe32(LENGTH - 1);
	aim(self, self->rkey);
	ASSERT_EQ(0, post(self));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS + LENGTH - 1, 1));
	EXPECT_EQ(0, write_at(self, ADDRESS + LENGTH - 2, 1));
}

TEST_F(umr, unbinding_with_a_stale_tag)
{
	ASSERT_EQ(0, post(self));
	self->bind.control.klm_octowords = 0;
	self->bind.control.mkey_mask = htobe64(MASK(FREE));
	self->bind.context.free = MLX5_WQE_MKEY_CONTEXT_FREE;
	EXPECT_TRUE(is_refused(self));
	EXPECT_TRUE(reaches_the_buffer(self));

	self->bind.key = self->rkey;
	ASSERT_EQ(0, post(self));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS, 1));
}

static uint32_t pd_number(struct ibv_pd *pd)
{
	struct mlx5dv_pd out = {};
	struct mlx5dv_obj object = { .pd = { pd, &out } };

	if (!pd || mlx5dv_init_obj(&object, MLX5DV_OBJ_PD))
		abort();
	return out.pdn;
}

/* An indirect key that is in use, and has no remote right. */
static uint32_t new_indirect_key(FIXTURE_DATA(umr) * self, uint8_t flags)
{
	struct {
		__be32 header[4];
		struct mlx5_wqe_mkey_context_seg context;
		__be32 reserved0[4];
		__be32 entries;
		__be32 reserved1[43];
		struct mlx5_wqe_umr_klm_seg entry;
	} in = {
		.header[0] = htobe32(CREATE_MKEY << 16),
		.context.access_flags = flags | RIGHT(LOCAL_READ) | MODE_KLM,
		.context.qpn_mkey = htobe32(ANY_QP),
		.context.flags_pd = htobe32(pd_number(self->pair.pd)),
		.context.len = htobe64(LENGTH),
		.context.translations_octword_size = htobe32(4),
		.entries = htobe32(1),
		.entry = self->bind.list[0],
	};
	__be32 out[4];

	if (!mlx5dv_devx_obj_create(self->pair.context, &in, sizeof(in), out, sizeof(out)))
		abort();
	return be32toh(out[2]) << 8;
}

TEST_F(umr, needs_umr_en)
{
	aim(self, new_indirect_key(self, 0));
	EXPECT_TRUE(is_refused(self));
	aim(self, new_indirect_key(self, UMR_ENABLED));
	EXPECT_EQ(0, post(self));
}

TEST_F(umr, key_in_another_pd)
{
	aim(self, new_window(ibv_alloc_pd(self->pair.context)));
	EXPECT_TRUE(is_refused(self));
}

TEST_F(umr, cannot_change_the_pd)
{
	self->bind.control.mkey_mask |= htobe64(MASK_PD);
	self->bind.context.flags_pd = htobe32(pd_number(ibv_alloc_pd(self->pair.context)));
	EXPECT_TRUE(is_refused(self));
}

/* The context's zeros ask for a physical key, and no bit of the mask grants it. */
TEST_F(umr, cannot_change_the_access_mode)
{
	ASSERT_EQ(0, post(self));
	EXPECT_TRUE(reaches_the_buffer(self));
	self->bind.control.mkey_mask |= htobe64(MASK_RESERVED);
	EXPECT_TRUE(is_refused(self));
}

TEST_F(umr, cannot_bind_to_another_qp)
{
	self->bind.control.mkey_mask |= htobe64(MASK(QPN));
	self->bind.context.qpn_mkey = htobe32(self->pair.target.qp->qp_num << 8);
	EXPECT_TRUE(is_refused(self));
	aim(self, self->bind.key);
	ASSERT_EQ(0, post(self));
	EXPECT_TRUE(reaches_the_buffer(self));
}

TEST_F(umr, list_in_whole_blocks)
{
	self->bind.control.klm_octowords = htobe16(1);
	EXPECT_TRUE(is_refused(self));
}

TEST_F(umr, reserved_lkey_as_parent)
{
	struct work work = pair_work(&self->pair, IBV_WR_RDMA_READ, 1);

	/* A read, which could do no harm if it were let through. */
	self->bind.control.mkey_mask |= htobe64(MASK(ACCESS_REMOTE_READ));
	self->bind.context.access_flags = RIGHT(REMOTE_READ);
	self->bind.list[0].mkey = htobe32(RESERVED_LKEY);
	self->bind.list[0].address = htobe64(0x100000);
	ASSERT_EQ(0, post(self));
	work.rkey = self->rkey;
	work.remote = ADDRESS;
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, pair_run(&self->pair, &work));
}

TEST_F(umr, own_parent)
{
	self->bind.control.mkey_mask |= htobe64(MASK(ACCESS_LOCAL_WRITE));
	self->bind.context.access_flags |= RIGHT(LOCAL_WRITE);
	self->bind.list[0].mkey = htobe32(self->rkey);
	self->bind.list[0].address = htobe64(ADDRESS);
	ASSERT_EQ(0, post(self));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS, 1));
}

/* rdma-core's test of this looks only at the first round. */
TEST_F(umr, interleaved_list)
{
	struct mlx5_wqe_umr_repeat_block_seg header = {
		.byte_count = htobe32(3),
		.op = htobe32(0x400),
		.repeat_count = htobe32(2),
		.num_ent = htobe16(2),
	};
	const uint8_t *from = self->pair.sender.buffer;
	const uint8_t *to = self->pair.target.buffer;
	const __be32 parent = self->bind.list[0].mkey;
	const struct mlx5_wqe_umr_repeat_ent_seg strands[] = {
		{ htobe16(3), htobe16(2), parent, htobe64((uintptr_t)to) },
		{ htobe16(2), htobe16(1), parent, htobe64((uintptr_t)to + 6) },
	};
	const uint8_t expected[] = {
		from[0], from[1], 0, from[3], from[4], 0, from[2], 0, from[5]
	};

	memcpy(&self->bind.list[0], &header, sizeof(header));
	memcpy(&self->bind.list[1], strands, sizeof(strands));
	ASSERT_EQ(0, post(self));
	EXPECT_EQ(IBV_WC_REM_ACCESS_ERR, write_at(self, ADDRESS, 7));
	EXPECT_EQ(0, write_at(self, ADDRESS, 6));
	EXPECT_EQ(0, memcmp(expected, to, sizeof(expected)));
}

TEST_HARNESS_MAIN
