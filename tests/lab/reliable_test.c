// SPDX-License-Identifier: GPL-2.0-only
/* RC and DC move the right bytes, once, also over a bad network. */
#include <endian.h>
#include <kselftest_harness.h>

#include "ring.h"

#define MASKED_32 0x08
#define MASKED_64 0x09
#define MANY_PACKETS (20 * PAIR_MTU + 1)

FIXTURE(reliable)
{
	struct pair pair;
	uint64_t *local; /* the first word of each buffer */
	uint64_t *remote;
	uint64_t refusals;
};

FIXTURE_VARIANT(reliable)
{
	struct pair_options options;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(reliable, rc) { .options.transport = RC };
FIXTURE_VARIANT_ADD(reliable, dc) { .options.transport = DC };
/* clang-format on */

FIXTURE_SETUP(reliable)
{
	ASSERT_EQ(0, pair_open(&self->pair, &variant->options));
	self->local = (uint64_t *)self->pair.sender.buffer;
	self->remote = (uint64_t *)self->pair.target.buffer;
	self->refusals = pair_count(&self->pair, "refusals");
}

FIXTURE_TEARDOWN(reliable)
{
	EXPECT_EQ(self->refusals, pair_count(&self->pair, "refusals"));
	pair_close(&self->pair);
}

/* Whether exactly @length bytes arrive, whichever way the operation goes. */
static bool moves_bytes(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct work work = pair_work(pair, opcode, length);
	struct ibv_wc wc;

	memset(pair->target.buffer, 0, length + 1);
	if (opcode == IBV_WR_RDMA_READ) {
		work.local.addr = (uintptr_t)pair->target.buffer;
		work.local.lkey = pair->target.mr->lkey;
		work.remote = (uintptr_t)pair->sender.buffer;
		work.rkey = pair->sender.mr->rkey;
	}
	if (opcode == IBV_WR_SEND && pair_receive(pair, 0, PAIR_BUFFER))
		return false;
	if (pair_run(pair, &work))
		return false;
	if (opcode == IBV_WR_SEND && (end_wait(&pair->target, &wc) || wc.byte_len != length))
		return false;
	return pair_buffers_match(pair, length) && !pair->target.buffer[length];
}

static bool all_move_bytes(struct pair *pair, uint32_t length)
{
	return moves_bytes(pair, IBV_WR_SEND, length) &&
	       moves_bytes(pair, IBV_WR_RDMA_WRITE, length) &&
	       moves_bytes(pair, IBV_WR_RDMA_READ, length);
}

TEST_F(reliable, sizes)
{
	static const uint32_t sizes[] = { 0, 1, 32, 33, 64, 65, 1023, 1024, 1025, 4097, 500000 };
	int bad_size = -1;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (!all_move_bytes(&self->pair, sizes[i]))
			bad_size = sizes[i];
	EXPECT_EQ(-1, bad_size);
}

TEST_F(reliable, immediates)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_SEND_WITH_IMM, 100);
	struct ibv_wc wc;

	work.flags |= IBV_SEND_INLINE;
	work.immediate = 0x01020304;
	ASSERT_EQ(0, pair_receive(pair, 0, 100));
	ASSERT_EQ(0, pair_run(pair, &work));
	ASSERT_EQ(0, end_wait(&pair->target, &wc));
	EXPECT_EQ(work.immediate, be32toh(wc.imm_data));
	EXPECT_EQ(pair->lid, wc.slid);
	EXPECT_TRUE(pair_buffers_match(pair, 100));

	work = pair_work(pair, IBV_WR_RDMA_WRITE_WITH_IMM, 3000);
	work.immediate = 0x05060708;
	ASSERT_EQ(0, pair_receive(pair, 8000, 1));
	ASSERT_EQ(0, pair_run(pair, &work));
	ASSERT_EQ(0, end_wait(&pair->target, &wc));
	EXPECT_EQ(IBV_WC_RECV_RDMA_WITH_IMM, wc.opcode);
	EXPECT_EQ(work.immediate, be32toh(wc.imm_data));
	EXPECT_EQ(3000, wc.byte_len);
	EXPECT_TRUE(pair_buffers_match(pair, 3000));
}

/* mlx5_core asks for host order, so 8-byte replies need no swapping. */
TEST_F(reliable, atomics)
{
	struct work work = pair_work(&self->pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);

	*self->remote = 0x1ffffffff;
	ASSERT_EQ(0, pair_run(&self->pair, &work));
	EXPECT_EQ(0x1ffffffff, *self->local);
	EXPECT_EQ(0x200000000, *self->remote);

	work.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
	work.operand = 7;
	ASSERT_EQ(0, pair_run(&self->pair, &work));
	EXPECT_EQ(0x200000000, *self->remote);
	work.compare = 0x200000000;
	ASSERT_EQ(0, pair_run(&self->pair, &work));
	EXPECT_EQ(0x200000000, *self->local);
	EXPECT_EQ(7, *self->remote);
}

/* The operands are: add and field ends, or swap, compare and their masks. */
static int masked(struct ring *ring, uint8_t opcode, size_t size, const uint64_t *operands)
{
	size_t count = opcode == MLX5_OPCODE_ATOMIC_MASKED_CS ? 4 : 2;
	uint8_t segment[4 * sizeof(uint64_t)];

	for (size_t i = 0; i < count; i++) {
		uint64_t big = htobe64(operands[i] << (64 - 8 * size));

		memcpy(segment + i * size, &big, size);
	}
	ring_begin(ring, opcode, size == 4 ? MASKED_32 : MASKED_64);
	ring_add(ring, segment, count * size);
	ring_add_pointer(ring, size, ring->pair->sender.mr->lkey);
	ring_post(ring);
	return end_status(&ring->pair->sender);
}

TEST_F(reliable, masked_atomics)
{
	const uint64_t add[] = { 0xf0000001, 0 };
	const uint64_t add_bytes[] = { 0x0101, 0x8080 };
	const uint64_t swap_low[] = { 0xaaaaaaaa, 0x01000000, 0xffff, 0xff000000 };
	const uint64_t no_match[] = { 0, 0, UINT64_MAX, 0xff00000000 };
	const uint64_t set_top[] = { UINT64_MAX, 0, 1ULL << 63, 0 };
	struct ring ring;

	ASSERT_EQ(0, ring_open(&ring, &self->pair));
	*self->remote = 0x5511223344;
	ASSERT_EQ(0, masked(&ring, MLX5_OPCODE_ATOMIC_MASKED_FA, 4, add));
	EXPECT_EQ(0x11223344, be32toh(*self->local));
	EXPECT_EQ(0x5501223345, *self->remote);

	ASSERT_EQ(0, masked(&ring, MLX5_OPCODE_ATOMIC_MASKED_CS, 4, swap_low));
	EXPECT_EQ(0x550122aaaa, *self->remote);
	ASSERT_EQ(0, masked(&ring, MLX5_OPCODE_ATOMIC_MASKED_CS, 8, no_match));
	ASSERT_EQ(0, masked(&ring, MLX5_OPCODE_ATOMIC_MASKED_CS, 8, set_top));
	EXPECT_EQ(0x550122aaaa, *self->local);
	EXPECT_EQ(0x800000550122aaaa, *self->remote);

	*self->remote = 0x01ff;
	ASSERT_EQ(0, masked(&ring, MLX5_OPCODE_ATOMIC_MASKED_FA, 8, add_bytes));
	EXPECT_EQ(0x0200, *self->remote);
}

TEST_F(reliable, waits_for_receiver)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_SEND, 3000);
	uint64_t naks = pair_count(pair, "rnr_naks");

	ASSERT_EQ(0, pair_post(pair, &work));
	while (pair_count(pair, "rnr_naks") < naks + 10)
		ASSERT_TRUE(end_stays_quiet(&pair->sender));
	ASSERT_EQ(0, pair_receive(pair, 0, 3000));
	ASSERT_EQ(0, end_status(&pair->sender));
	ASSERT_EQ(0, end_status(&pair->target));
	EXPECT_TRUE(pair_buffers_match(pair, 3000));
}

TEST_F(reliable, lost_packet)
{
	struct pair *pair = &self->pair;
	uint64_t retransmits = pair_count(pair, "retransmits");

	/* Only a timeout finds the first loss; a NAK finds the second. */
	ASSERT_EQ(0, lab_set(pair->lab, "drop_next", 1));
	ASSERT_TRUE(moves_bytes(pair, IBV_WR_SEND, 100));
	EXPECT_EQ(retransmits + 1, pair_count(pair, "retransmits"));
	ASSERT_EQ(0, lab_set(pair->lab, "drop_next", 1));
	ASSERT_TRUE(moves_bytes(pair, IBV_WR_SEND, 3 * PAIR_MTU));
	EXPECT_EQ(retransmits + 4, pair_count(pair, "retransmits"));
}

TEST_F(reliable, lost_ack_delivers_once)
{
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_receive(pair, 0, 100));
	ASSERT_EQ(0, pair_receive(pair, 100, 100));
	ASSERT_EQ(0, lab_set(pair->lab, "drop_acks", 3));
	ASSERT_EQ(0, pair_do(pair, IBV_WR_SEND, 100));
	EXPECT_EQ(0, pair_count(pair, "drop_acks"));
	EXPECT_EQ(0, end_status(&pair->target));
	EXPECT_TRUE(end_stays_quiet(&pair->target));
}

TEST_F(reliable, lost_reply_adds_once)
{
	*self->remote = 41;
	ASSERT_EQ(0, lab_set(self->pair.lab, "drop_acks", 3));
	ASSERT_EQ(0, pair_do(&self->pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 8));
	EXPECT_EQ(41, *self->local);
	EXPECT_EQ(42, *self->remote);
}

TEST_F(reliable, steady_loss)
{
	for (int period = 3; period <= 13; period += 5) {
		ASSERT_EQ(0, lab_set(self->pair.lab, "drop_every", period));
		ASSERT_TRUE(all_move_bytes(&self->pair, MANY_PACKETS));
	}
}

/* Many requests at once, so that one loss concerns several of them. */
TEST_F(reliable, mixed_burst_under_loss)
{
	static const enum ibv_wr_opcode cycle[] = {
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_WRITE,
	};
	struct pair *pair = &self->pair;
	struct ibv_wc wc;

	ASSERT_EQ(0, lab_set(pair->lab, "pause", 1));
	ASSERT_EQ(0, lab_set(pair->lab, "drop_every", 11));
	for (int i = 0; i < PAIR_DEPTH; i++) {
		struct work work = pair_work(pair, cycle[i % 4], 2500);

		work.id = i;
		work.immediate = i;
		if (i % 4) {
			work.local.addr += (i + 1) * 4096;
			work.remote += (i + 1) * 4096;
		} else {
			work.local.addr += i / 4 * 8;
			work.local.length = 8;
		}
		if (work.opcode == IBV_WR_SEND_WITH_IMM)
			ASSERT_EQ(0, pair_receive(pair, (i + 1) * 4096, 2500));
		ASSERT_EQ(0, pair_post(pair, &work));
	}
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 0));

	for (unsigned int i = 0; i < PAIR_DEPTH; i++) {
		size_t at = (i + 1) * 4096;

		ASSERT_EQ(0, end_wait(&pair->sender, &wc));
		ASSERT_EQ(i, wc.wr_id);
		if (i % 4 == 0) {
			ASSERT_EQ(i / 4, self->local[i / 4]);
			continue;
		}
		if (i % 4 == 1) {
			ASSERT_EQ(0, end_wait(&pair->target, &wc));
			ASSERT_EQ(i, be32toh(wc.imm_data));
		}
		ASSERT_EQ(0, memcmp(pair->sender.buffer + at, pair->target.buffer + at, 2500));
	}
	EXPECT_EQ(PAIR_DEPTH / 4, *self->remote);
}

TEST_F(reliable, fence_waits_for_read)
{
	struct pair *pair = &self->pair;
	struct work read = pair_work(pair, IBV_WR_RDMA_READ, 8);
	struct work write = pair_work(pair, IBV_WR_RDMA_WRITE, 8);

	self->remote[0] = 77;
	write.remote += 8;
	write.flags |= IBV_SEND_FENCE;
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 1));
	ASSERT_EQ(0, pair_post(pair, &read));
	ASSERT_EQ(0, pair_post(pair, &write));
	ASSERT_EQ(0, lab_set(pair->lab, "pause", 0));
	ASSERT_EQ(0, end_status(&pair->sender));
	ASSERT_EQ(0, end_status(&pair->sender));
	EXPECT_EQ(77, self->remote[1]);
}

TEST_F(reliable, latency)
{
	uint64_t start = now_us();

	ASSERT_EQ(0, lab_set(self->pair.lab, "delay_us", 5000));
	ASSERT_EQ(0, pair_do(&self->pair, IBV_WR_RDMA_WRITE, 8));
	EXPECT_LE(10000, now_us() - start);
}

TEST_F(reliable, late_completion)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	uint64_t start;

	ASSERT_EQ(0, lab_set(pair->lab, "completion_delay_us", HOLD_US));
	ASSERT_EQ(0, pair_post(pair, &work));
	EXPECT_TRUE(pair_buffers_match(pair, 8));
	ASSERT_TRUE(end_stays_quiet(&pair->sender));
	ASSERT_EQ(0, lab_set(pair->lab, "completion_delay_us", 10000));
	ASSERT_EQ(0, end_status(&pair->sender));

	start = now_us();
	ASSERT_EQ(0, pair_run(pair, &work));
	EXPECT_LE(10000, now_us() - start);
}

TEST_F(reliable, late_placement)
{
	static const enum ibv_wr_opcode flushers[] = {
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_SEND,
	};
	struct pair *pair = &self->pair;

	ASSERT_EQ(0, pair_receive(pair, 64, 8));
	ASSERT_EQ(0, lab_set(pair->lab, "placement_delay_us", HOLD_US));
	for (size_t i = 0; i < ARRAY_SIZE(flushers); i++) {
		struct work elsewhere = pair_work(pair, flushers[i], 8);

		elsewhere.local.addr += 64;
		elsewhere.remote += 64;
		*self->remote = 0;
		ASSERT_EQ(0, pair_do(pair, IBV_WR_RDMA_WRITE, 8));
		EXPECT_EQ(0, *self->remote);
		ASSERT_EQ(0, pair_run(pair, &elsewhere));
		EXPECT_EQ(*self->local, *self->remote);
	}
}

TEST_HARNESS_MAIN
