// SPDX-License-Identifier: GPL-2.0-only
/* Under the verbs engine, what a process writes into its rings can fail only its own QP. */
#include <pthread.h>

#include "common/bare.h"
#include "kselftest_harness.h"

#define MALFORMED MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR
#define BAD_LENGTH MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR
#define BAD_KEY MLX5_CQE_SYNDROME_LOCAL_PROT_ERR
#define OWN 0x11
#define UNTOUCHED 0x22
#define WITNESS_AT 2048
#define RACES 3000

static struct bare *sender, *target;
/* Another queue between the same two contexts. */
static struct bare_queue witness;

FIXTURE(bad) {};

FIXTURE_SETUP(bad)
{
	NEED_VERBS();
	fixture_begin();
	sender = bare_open();
	target = bare_open();
	memset(sender->memory, OWN, BARE_BYTES);
	memset(target->memory, UNTOUCHED, BARE_BYTES);
	witness = bare_connect(sender, target);
}

/* The mappings keep both contexts until the process ends. */
FIXTURE_TEARDOWN(bad)
{
	fixture_end();
}

static struct bare_wqe remote_work(uint8_t opcode, size_t at)
{
	struct bare_wqe wqe = { opcode };

	bare_add_remote(&wqe, target->memory + at, target->key);
	return wqe;
}

static struct bare_wqe write_from(const void *address, uint32_t length, uint32_t key)
{
	struct bare_wqe wqe = remote_work(MLX5_OPCODE_RDMA_WRITE, 0);

	bare_add_buffer(&wqe, address, length, key);
	return wqe;
}

static struct bare_wqe good_write(size_t at)
{
	struct bare_wqe wqe = remote_work(MLX5_OPCODE_RDMA_WRITE, at);

	bare_add_buffer(&wqe, sender->memory, 8, sender->key);
	return wqe;
}

/* The queue takes nothing more, nothing has reached the target, and the other queue works. */
static void expect_failed_alone(struct bare_queue *queue)
{
	struct bare_wqe late = good_write(0), other = good_write(WITNESS_AT);

	bare_write(queue, &late);
	bare_ring(queue);
	memset(target->memory + WITNESS_AT, 0, 8);
	if (bare_run(&witness, &other) || !all_bytes_are(target->memory + WITNESS_AT, 8, OWN))
		FAIL("another queue has failed too");
	if (!all_bytes_are(target->memory, WITNESS_AT, UNTOUCHED) || sender->raw->status->lost)
		FAIL("a failed queue has written, or the context is lost");
}

/* On a queue of its own, after a WQE that must still succeed. Returns its syndrome. */
static int refusal(struct bare_wqe wqe)
{
	struct bare_queue queue = bare_connect(sender, target);
	struct bare_wqe earlier = good_write(WITNESS_AT + 8);
	int syndrome;

	bare_write(&queue, &earlier);
	bare_write(&queue, &wqe);
	bare_ring(&queue);
	if (bare_await(sender))
		FAIL("the WQE before the bad one has failed");
	syndrome = bare_await(sender);
	if (syndrome)
		expect_failed_alone(&queue);
	return syndrome;
}

TEST_F(bad, key_that_is_not_the_contexts_own)
{
	/* What ConnectX-3 and later adapters take for "no translation". */
	static const uint32_t reserved[] = { 0, 0x100, 0x200, 0x700, UINT32_MAX };
	uint32_t handle, gone = bare_register(sender, sender->memory, 8, 0, &handle);

	ASSERT_EQ(0, CALL_ON(sender->raw, DEREGISTER, handle));
	EXPECT_EQ(BAD_KEY, refusal(write_from(sender->memory, 8, gone)));
	EXPECT_EQ(BAD_KEY, refusal(write_from(target->memory, 8, target->key)));
	/* The device itself would take this one, as it would the PD's key to all memory. */
	EXPECT_EQ(BAD_KEY, refusal(write_from(NULL, 8, sender->flush_key)));
	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		EXPECT_EQ(BAD_KEY, refusal(write_from((void *)0x100000, 8, reserved[i])));
}

/* For 7 bytes. Atomics make the device's key cover the 8th, so only the module refuses that. */
static uint32_t short_key(struct bare *bare)
{
	return bare_register(bare, bare->memory, 7,
			     UCX1_REGION_LOCAL_WRITE | UCX1_REGION_REMOTE_ATOMIC, NULL);
}

TEST_F(bad, buffer_beyond_its_key)
{
	uint32_t read_only = bare_register(sender, sender->memory, 8, 0, NULL);
	struct bare_wqe read = remote_work(MLX5_OPCODE_RDMA_READ, 0);

	EXPECT_EQ(BAD_KEY, refusal(write_from(sender->memory - 1, 8, sender->key)));
	EXPECT_EQ(BAD_KEY, refusal(write_from(sender->memory + BARE_BYTES - 7, 8, sender->key)));
	EXPECT_EQ(BAD_KEY, refusal(write_from((void *)-4L, 8, sender->key)));
	EXPECT_EQ(BAD_KEY, refusal(write_from(sender->memory, 8, short_key(sender))));
	EXPECT_EQ(BAD_KEY, refusal(write_from(sender->memory + 1, 7, short_key(sender))));
	bare_add_buffer(&read, sender->memory, 8, read_only);
	EXPECT_EQ(BAD_KEY, refusal(read));
	EXPECT_TRUE(all_bytes_are(sender->memory, BARE_BYTES, OWN));
}

TEST_F(bad, forbidden_opcode)
{
	static const uint8_t opcodes[] = {
		MLX5_OPCODE_SEND_INVAL,
		MLX5_OPCODE_RDMA_WRITE_IMM,
		MLX5_OPCODE_TSO,
		MLX5_OPCODE_FMR,
		MLX5_OPCODE_LOCAL_INVAL,
		MLX5_OPCODE_UMR,
		UINT8_MAX,
	};
	struct bare_wqe wqe = good_write(0);

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		wqe.opcode = opcodes[i];
		EXPECT_EQ(MALFORMED, refusal(wqe));
	}
	wqe.opcode = MLX5_OPCODE_RDMA_WRITE;
	wqe.modifier = 1;
	EXPECT_EQ(MALFORMED, refusal(wqe));
}

TEST_F(bad, lengths_that_overflow)
{
	struct bare_wqe wqe = write_from(sender->memory, INT32_MAX, sender->key);

	/* In 32 bits these add up to 6. */
	bare_add_buffer(&wqe, sender->memory, INT32_MAX, sender->key);
	bare_add_buffer(&wqe, sender->memory, 8, sender->key);
	EXPECT_EQ(BAD_LENGTH, refusal(wqe));
	/* And these to 4, with no sum on the way that is too long. */
	wqe = good_write(0);
	bare_add_buffer(&wqe, sender->memory, UINT32_MAX - 3, sender->key);
	EXPECT_EQ(BAD_LENGTH, refusal(wqe));
	EXPECT_EQ(BAD_LENGTH, refusal(write_from(sender->memory, 0, sender->key)));
	EXPECT_EQ(MALFORMED, refusal(write_from(NULL, MLX5_INLINE_SEG | 13, 0)));
	EXPECT_EQ(MALFORMED, refusal(write_from(NULL, UINT32_MAX, 0)));

	wqe = good_write(0);
	for (int i = 0; i < UCX1_IOV_MAX; i++)
		bare_add_buffer(&wqe, sender->memory, 8, sender->key);
	EXPECT_EQ(MALFORMED, refusal(wqe));
	wqe.segments = 63;
	EXPECT_EQ(MALFORMED, refusal(wqe));
	wqe.segments = 0;
	EXPECT_EQ(MALFORMED, refusal(wqe));
}

TEST_F(bad, wild_producer_index)
{
	/* Into blocks never written, past the ring, and backwards. */
	static const int jumps[] = { 1, 64, 65, 30000, -1 };
	struct bare_wqe wqe = good_write(WITNESS_AT);

	for (size_t i = 0; i < ARRAY_SIZE(jumps); i++) {
		struct bare_queue queue = bare_connect(sender, target);

		ASSERT_EQ(0, bare_run(&queue, &wqe));
		queue.head += jumps[i];
		bare_ring(&queue);
		EXPECT_EQ(MALFORMED, bare_await(sender));
		queue.head -= jumps[i];
		expect_failed_alone(&queue);
	}
}

/* A blank block would be refused by itself, so here only the index is wrong. */
TEST_F(bad, producer_index_past_the_ring_runs_no_wqe)
{
	struct bare_queue queue = bare_connect(sender, target);
	struct bare_wqe wqe = good_write(0);

	bare_write(&queue, &wqe);
	queue.head += queue.queue.blocks;
	bare_ring(&queue);
	EXPECT_EQ(MALFORMED, bare_await(sender));
	queue.head -= queue.queue.blocks;
	expect_failed_alone(&queue);
}

TEST_F(bad, producer_index_that_would_run_an_old_wqe_again)
{
	struct bare_queue queue = bare_connect(sender, target);
	struct bare_wqe wqe = good_write(0);

	for (uint32_t i = 0; i < queue.queue.blocks; i++)
		ASSERT_EQ(0, bare_run(&queue, &wqe));
	memset(target->memory, UNTOUCHED, 8);
	queue.head++;
	bare_ring(&queue);
	EXPECT_EQ(MALFORMED, bare_await(sender));
	expect_failed_alone(&queue);
}

/* The target has no buffer yet, so the device comes back to the message again and again. */
TEST_F(bad, wqe_rewritten_after_it_was_taken)
{
	static const uint32_t lengths[] = { 8, 200 };
	struct bare_queue queue = bare_connect(sender, target);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct bare_wqe wqe = { MLX5_OPCODE_SEND };
		uint32_t *words;

		pattern_fill(sender->memory, lengths[i], i);
		bare_add_inline(&wqe, sender->memory, lengths[i]);
		words = bare_write(&queue, &wqe);
		bare_ring(&queue);
		memset(words, 0xff, wqe.segments * 16UL);
		usleep(20000);
		ASSERT_FALSE(bare_has_completion(sender));

		bare_post_receive(target, target->memory, BARE_BYTES, target->key);
		EXPECT_EQ(0, bare_await(sender));
		EXPECT_EQ(0, bare_await(target));
		EXPECT_TRUE(pattern_matches(target->memory, lengths[i], i));
	}
}

static uint64_t *raced_buffer;
static bool racing;

/* Turns a data segment into one that reads the flush page, and back. */
static void *rewrite(void *unused)
{
	uint64_t good[] = { htobe64(8ULL << 32 | sender->key), htobe64((uintptr_t)sender->memory) };
	uint64_t evil[] = { htobe64(8ULL << 32 | sender->flush_key), 0 };

	for (unsigned int turn = 0; __atomic_load_n(&racing, __ATOMIC_RELAXED); turn++) {
		volatile uint64_t *words = __atomic_load_n(&raced_buffer, __ATOMIC_RELAXED);
		const uint64_t *form = turn % 32 ? good : evil;

		for (int i = 0; words && i < 2; i++)
			words[i] = form[i];
	}
	return NULL;
}

TEST_F_TIMEOUT(bad, wqe_rewritten_while_it_is_read, 120)
{
	uint64_t end = now_ms() + 6UL * PATIENCE_MS;
	struct bare_wqe wqe = good_write(0);
	struct bare_queue queue;
	unsigned int refused = 0;
	pthread_t thread;

	NEED(sysconf(_SC_NPROCESSORS_ONLN) > 1, "two processors");
	queue = bare_connect(sender, target);
	racing = true;
	ASSERT_EQ(0, pthread_create(&thread, NULL, rewrite, NULL));
	/* No race is lost until the two threads run at once, and that can take seconds. */
	for (int race = 0; refused ? race < RACES && refused < 20 : now_ms() < end; race++) {
		uint32_t *words = bare_write(&queue, &wqe);
		int syndrome;

		__atomic_store_n(&raced_buffer, (uint64_t *)(words + 8), __ATOMIC_RELAXED);
		memset(target->memory, UNTOUCHED, 8);
		bare_ring(&queue);
		syndrome = bare_await(sender);
		ASSERT_TRUE(!syndrome || syndrome == BAD_KEY);
		ASSERT_TRUE(all_bytes_are(target->memory, 8, syndrome ? UNTOUCHED : OWN));
		if (syndrome) {
			refused++;
			queue = bare_connect(sender, target);
		}
	}
	__atomic_store_n(&racing, false, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	EXPECT_GT(refused, 0);
}

TEST_F(bad, receive_buffer_that_is_not_the_contexts_own)
{
	uint32_t read_only = bare_register(target, target->memory, 8, 0, NULL);
	const struct {
		const void *address;
		uint32_t key;
	} buffers[] = {
		{ sender->memory, sender->key },
		{ target->memory, read_only },
		{ target->memory + BARE_BYTES - 7, target->key },
		{ target->memory, short_key(target) },
		{ (void *)0x100000, 0x200 },
	};
	struct bare_wqe wqe = { MLX5_OPCODE_SEND };

	bare_add_inline(&wqe, "overflow", 8);
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		struct bare_queue queue = bare_connect(sender, target);

		bare_post_receive(target, buffers[i].address, 8, buffers[i].key);
		EXPECT_NE(0, bare_run(&queue, &wqe));
		EXPECT_NE(0, bare_await(target));
		expect_failed_alone(&queue);
	}
	EXPECT_TRUE(all_bytes_are(sender->memory, BARE_BYTES, OWN));
}

TEST_F(bad, wild_count_of_receive_buffers)
{
	struct bare_wqe wqe = { MLX5_OPCODE_SEND };

	for (uint32_t i = 0; i < target->raw->open.receive_entries; i++)
		bare_post_receive(target, target->memory, 8, target->key);
	target->posted += 40000;
	bare_post_receive(target, target->memory, 8, target->key);

	/* The process never reads its completions, which harms none but itself. */
	bare_add_inline(&wqe, "overflow", 8);
	for (uint32_t i = 0; i < 2 * target->raw->open.cq_entries; i++)
		ASSERT_EQ(0, bare_run(&witness, &wqe));
	EXPECT_EQ(0, target->raw->status->lost);
}

/* The device's CQ could not take a completion for each of these. */
TEST_F(bad, more_work_than_the_completion_ring_covers)
{
	const struct ucx1_ioc_open *open = &sender->raw->open;
	struct bare_wqe wqe = { MLX5_OPCODE_SEND };
	uint32_t left = open->cq_entries - open->receive_entries;
	struct bare_queue queue;

	bare_add_inline(&wqe, "overflow", 8);
	while (left) {
		queue = bare_connect(sender, target);
		for (uint32_t i = 0; left && i < open->send_blocks; i++, left--)
			bare_write(&queue, &wqe);
		bare_ring(&queue);
	}
	ASSERT_FALSE(bare_has_completion(sender));
	queue = bare_connect(sender, target);
	EXPECT_EQ(MALFORMED, bare_run(&queue, &wqe));
	EXPECT_EQ(0, sender->raw->status->lost);
}

TEST_F(bad, ring_command)
{
	uint32_t ids[] = { 63, witness.queue.id };
	struct ucx1_ioc_ring cmd = { .count = 1 };

	EXPECT_EQ(-EFAULT, CALL(sender->raw, RING, &cmd));
	cmd.queues = (uintptr_t)ids;
	EXPECT_EQ(-ENOENT, CALL(sender->raw, RING, &cmd));
	cmd.count = sender->raw->open.max_queues + 1;
	EXPECT_EQ(-EINVAL, CALL(sender->raw, RING, &cmd));
}

TEST_HARNESS_MAIN
