// SPDX-License-Identifier: GPL-2.0-only
/* An ordinary user who writes WQEs and doorbells reaches nothing of others. */
#include "common/bare.h"
#include "kselftest_harness.h"

#define BAD_KEY MLX5_CQE_SYNDROME_LOCAL_PROT_ERR
#define BAD_REMOTE_KEY MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR
#define UMR_DENIED MLX5_CQE_SYNDROME_MW_BIND_ERR
#define OWN 0x11
#define SECRET 0x22
#define MEMLOCK (8 << 20)
#define QUIET_US 50000

/* The first two are one user's, who does not have the victim's address. */
static struct bare *intruder, *accomplice, *victim;

static void set_scene(void)
{
	fixture_begin();
	victim = bare_open();
	memset(victim->memory, SECRET, BARE_BYTES);
	drop_privileges(MEMLOCK);
	intruder = bare_open();
	accomplice = bare_open();
	memset(intruder->memory, OWN, BARE_BYTES);
}

static void check_scene(void)
{
	if (!all_bytes_are(victim->memory, BARE_BYTES, SECRET) ||
	    !all_bytes_are(intruder->memory, BARE_BYTES, OWN) ||
	    !all_bytes_are(accomplice->memory, BARE_BYTES, 0) || victim->raw->status->lost)
		FAIL("memory has changed, or the victim's context is lost");
	fixture_end();
}

/* What the adapter has to refuse. bad_wqe_test has the same for the verbs engine. */
FIXTURE(isolation) {};

FIXTURE_SETUP(isolation)
{
	NEED_DOORBELL();
	set_scene();
}

FIXTURE_TEARDOWN(isolation)
{
	check_scene();
}

struct place {
	const void *address;
	uint32_t key;
};

static struct place memory_of(const struct bare *bare)
{
	return (struct place) { bare->memory, bare->key };
}

static struct bare_wqe transfer(uint8_t opcode, struct place remote, struct place local)
{
	struct bare_wqe wqe = { opcode };

	bare_add_remote(&wqe, remote.address, remote.key);
	bare_add_buffer(&wqe, local.address, 8, local.key);
	return wqe;
}

/* On a new queue. */
static int outcome(struct bare *from, struct bare *to, struct bare_wqe wqe)
{
	struct bare_queue queue = bare_connect(from, to);

	return bare_run(&queue, &wqe);
}

static int copy_within(struct bare *bare)
{
	struct place own = memory_of(bare);

	return outcome(bare, bare, transfer(MLX5_OPCODE_RDMA_WRITE, own, own));
}

static void expect_out_of_reach(struct place place)
{
	static const uint8_t opcodes[] = { MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_RDMA_READ };
	/* Endpoints pair, so the way back would find the queue that has just failed. */
	struct bare *requester = bare_open();
	struct place own = memory_of(accomplice);

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		int local = outcome(intruder, accomplice, transfer(opcodes[i], own, place));
		int remote = outcome(requester, intruder,
				     transfer(opcodes[i], place, memory_of(requester)));

		if (local != BAD_KEY || remote != BAD_REMOTE_KEY)
			FAIL("key %#x, opcode %#x: syndromes %#x and %#x", place.key, opcodes[i],
			     local, remote);
	}
}

TEST_F(isolation, keys_of_another_context)
{
	ASSERT_EQ(0, copy_within(intruder));
	expect_out_of_reach(memory_of(victim));
	expect_out_of_reach((struct place) { NULL, victim->flush_key });
}

TEST_F(isolation, the_reserved_lkey)
{
	/* Adapters differ in which of these means "no translation". */
	static const uint32_t reserved[] = { 0, 0x100, 0x200, 0x700 };

	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		expect_out_of_reach((struct place) { (void *)0x100000, reserved[i] });
}

static int change_key(uint8_t opcode, uint32_t changes, uint32_t key)
{
	struct bare_queue queue = bare_connect(intruder, intruder);
	struct bare_wqe wqe = { opcode, .segments = UMR_SEGMENTS };

	wqe.words[UMR_CHANGES] = changes;
	wqe.words[UMR_STATE] = MLX5_WQE_MKEY_CONTEXT_FREE << 24;
	wqe.words[UMR_LENGTH] = 1;
	bare_write(&queue, &wqe)[3] = htobe32(key);
	bare_ring(&queue);
	return bare_await(intruder);
}

/* Each change is a valid one, so that only the rights of the QP and the key stand in its way. */
TEST_F(isolation, a_umr_changes_no_key)
{
	/* The last is how these adapters invalidate a local key. */
	static const uint32_t changes[] = { MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN,
					    MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE,
					    MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE };

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		EXPECT_EQ(UMR_DENIED, change_key(MLX5_OPCODE_UMR, changes[i], intruder->key));
		EXPECT_EQ(UMR_DENIED, change_key(MLX5_OPCODE_UMR, changes[i], victim->key));
	}
	expect_out_of_reach((struct place) { intruder->memory + BARE_BYTES, intruder->key });
	EXPECT_EQ(0, copy_within(intruder));
	EXPECT_EQ(0, copy_within(victim));
}

TEST_F(isolation, other_opcodes_that_change_keys)
{
	static const uint8_t opcodes[] = { MLX5_OPCODE_FMR, MLX5_OPCODE_LOCAL_INVAL,
					   MLX5_OPCODE_SEND_INVAL };

	/* The model refuses them whatever the module has allowed, which would prove nothing. */
	NEED(!in_lab(), "an adapter that has these opcodes");
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		EXPECT_NE(0, change_key(opcodes[i], 0, intruder->key));
		EXPECT_NE(0, change_key(opcodes[i], 0, victim->key));
	}
	EXPECT_EQ(0, copy_within(intruder));
	EXPECT_EQ(0, copy_within(victim));
}

/* Has a queue with work that only lacks its doorbell. */
static void load_victim(struct child *parent, void *arg)
{
	struct bare_queue loaded;
	struct bare_wqe nop = { MLX5_OPCODE_NOP, .segments = 1 };
	char word;

	victim = bare_open();
	loaded = bare_connect(victim, victim);
	bare_write(&loaded, &nop);
	bare_publish(&loaded);
	child_send(parent, loaded.last, sizeof(uint64_t));
	child_receive(parent, &word, 1);
	if (bare_has_completion(victim))
		FAIL("another context's doorbell has started the queue");
	bare_ring(&loaded);
	MUST(-bare_await(victim));
}

TEST_F(isolation, the_doorbell_and_queue_of_another_context)
{
	struct bare_wqe nop = { MLX5_OPCODE_NOP, .segments = 1 };
	struct bare_queue own = bare_connect(intruder, intruder);
	struct child child;
	uint32_t start[2];

	NEED_LAB("be sure that a queue waits for its doorbell");
	child = child_start(load_victim, NULL);
	child_receive(&child, start, sizeof(start));
	bare_knock(intruder, start);
	/* And from inside a queue of its own. */
	bare_write(&own, &nop)[1] = start[1];
	bare_ring(&own);
	usleep(QUIET_US);
	child_send(&child, "", 1);
	EXPECT_EQ(0, child_wait(&child));
}

TEST_F(isolation, a_broken_receive_queue_ends_its_own_context_alone)
{
	struct bare_queue queue = bare_connect(victim, intruder);
	struct bare_wqe wqe = { MLX5_OPCODE_SEND };

	NEED_LAB("be sure that an overrun is noticed");
	intruder->posted = 30000;
	bare_post_receive(intruder, intruder->memory, 8, intruder->key);
	bare_add_inline(&wqe, "overflow", 8);
	EXPECT_NE(0, bare_run(&queue, &wqe));
	SLEEP_UNTIL(intruder->raw->status->lost);
	EXPECT_EQ(0, copy_within(victim));
}

/* On either engine. An adapter refuses the access, and the verbs engine the bind already. */
FIXTURE(windows) {};

static struct bare_queue keys;

FIXTURE_SETUP(windows)
{
	set_scene();
	keys = bare_key_queue(intruder);
}

FIXTURE_TEARDOWN(windows)
{
	check_scene();
}

static int run_umr(struct bare_wqe wqe)
{
	int syndrome = bare_run(&keys, &wqe);

	if (syndrome)
		bare_reset(&keys);
	return syndrome;
}

static bool shows_last_byte(struct bare_range range)
{
	struct bare_window window = bare_window(intruder, 2 * BARE_BYTES);
	struct bare_range last;

	run_umr(bare_bind(&window, range));
	last = (struct bare_range) { (char *)window.shown.address + range.length - 1,
				     window.shown.key, 1 };
	return bare_read(bare_open(), intruder, last) != BAD_REMOTE_KEY;
}

TEST_F(windows, over_a_key_of_another_process)
{
	ASSERT_TRUE(shows_last_byte((struct bare_range) { intruder->memory, intruder->key, 8 }));
	EXPECT_FALSE(shows_last_byte((struct bare_range) { victim->memory, victim->key, 8 }));
	EXPECT_FALSE(shows_last_byte((struct bare_range) { NULL, victim->flush_key, 8 }));
}

TEST_F(windows, over_the_reserved_lkey)
{
	static const uint32_t reserved[] = { 0, 0x100, 0x200, 0x700 };

	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++) {
		struct bare_range range = { (void *)0x100000, reserved[i], 8 };

		EXPECT_FALSE(shows_last_byte(range));
	}
}

/* A kernel PD's key to all memory is made just before its first region, with some tag. */
TEST_F_TIMEOUT(windows, over_the_local_dma_key, BULK_TIMEOUT_S)
{
	struct bare_window window = bare_window(intruder, 8);
	struct bare_range range = { (void *)0x100000, 0, 8 };
	uint32_t first = (intruder->flush_key & ~0xffU) - 0x200;

	if (!device_has(UCX1_CAP_RING_COMMAND))
		SKIP(return, "the mlx5 engine's PDs have no such key");
	for (range.key = first; range.key != first + 0x200; range.key++)
		ASSERT_EQ(UMR_DENIED, run_umr(bare_bind(&window, range)));
}

TEST_F(windows, past_the_bounds_of_the_region)
{
	uint8_t *start = intruder->memory + 100;
	uint32_t key = bare_register(intruder, start, 100, 0, NULL);

	ASSERT_TRUE(shows_last_byte((struct bare_range) { start, key, 100 }));
	EXPECT_FALSE(shows_last_byte((struct bare_range) { start, key, 101 }));
	EXPECT_FALSE(shows_last_byte((struct bare_range) { start - 1, key, 1 }));
	EXPECT_FALSE(shows_last_byte((struct bare_range) { start, key, 2 * BARE_BYTES }));
}

TEST_F(windows, writing_to_a_read_only_region)
{
	static const uint32_t rights[] = { 0,
					   MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE |
						   MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE };
	uint32_t key = bare_register(intruder, intruder->memory, 8, 0, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		struct bare_window window = bare_window(intruder, 8);
		struct bare_wqe bind = bare_bind(&window,
						 (struct bare_range) { intruder->memory, key, 8 });
		struct place shown = { window.shown.address, window.shown.key };
		struct bare *other = bare_open();

		bind.words[UMR_STATE] |= rights[i] << 8;
		run_umr(bind);
		EXPECT_EQ(BAD_REMOTE_KEY,
			  outcome(other, intruder,
				  transfer(MLX5_OPCODE_RDMA_WRITE, shown, memory_of(other))));
		EXPECT_EQ(BAD_KEY,
			  outcome(intruder, accomplice,
				  transfer(MLX5_OPCODE_RDMA_READ, memory_of(accomplice), shown)));
	}
}

TEST_F(windows, a_umr_on_an_ordinary_key)
{
	struct bare_range own = { intruder->memory, intruder->key, 8 };
	const struct bare *owners[] = { intruder, victim };

	for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
		struct bare_window posing = { .shown.key = owners[i]->key };

		EXPECT_EQ(UMR_DENIED, run_umr(bare_revoke(&posing)));
		EXPECT_EQ(UMR_DENIED, run_umr(bare_bind(&posing, own)));
	}
	EXPECT_EQ(0, copy_within(intruder));
	EXPECT_EQ(0, copy_within(victim));
}

TEST_F(windows, a_umr_on_the_window_of_another_process)
{
	struct bare_queue victims_keys = bare_key_queue(victim);
	struct bare_window window = bare_window(victim, 8);
	struct bare_wqe bind = bare_bind(&window,
					 (struct bare_range) { victim->memory, victim->key, 8 });

	ASSERT_EQ(0, bare_run(&victims_keys, &bind));
	EXPECT_EQ(UMR_DENIED, run_umr(bare_revoke(&window)));
	EXPECT_EQ(BAD_REMOTE_KEY, bare_read(bare_open(), intruder, window.shown));
	EXPECT_EQ(0, bare_read(bare_open(), victim, window.shown));
}

TEST_HARNESS_MAIN
