// SPDX-License-Identifier: GPL-2.0-only
/* Every operation moves exactly its bytes, on each transport, with prompt and late completions. */
#include "common/rig.h"
#include "kselftest_harness.h"

#define EVERY_LENGTH_TO 200
#define MAX_CASES 256
#define GAP 3
#define BLANK 0xa5
#define ARENA (768UL << 10)
#define INDEX_RANGE 65536
#define BLOCK 64

/* clang-format off */
FIXTURE(operations) {};

FIXTURE_VARIANT(operations)
{
	const char *settings;
	bool late;
};

FIXTURE_VARIANT_ADD(operations, rc) { RC };
FIXTURE_VARIANT_ADD(operations, dcs_quota) { DCS_QUOTA };
FIXTURE_VARIANT_ADD(operations, dcs) { DCS };
FIXTURE_VARIANT_ADD(operations, rand) { RAND };
FIXTURE_VARIANT_ADD(operations, rc_late) { RC, true };
FIXTURE_VARIANT_ADD(operations, dcs_quota_late) { DCS_QUOTA, true };
FIXTURE_VARIANT_ADD(operations, dcs_late) { DCS, true };
FIXTURE_VARIANT_ADD(operations, rand_late) { RAND, true };
FIXTURE_VARIANT_ADD(operations, shm) { LOCAL };
/* clang-format on */

FIXTURE_SETUP(operations)
{
	NEED_TRANSPORT(variant->settings);
	fixture_begin();
	if (!variant->late)
		return;
	NEED_LAB("make completions late");
	lab_knob("delay_us", 50);
	lab_knob("completion_delay_us", 200);
	lab_knob("placement_delay_us", HELD_US);
}

FIXTURE_TEARDOWN(operations)
{
	fixture_end();
}

struct trial {
	struct ucx1_completion completion;
	struct transfer transfer;
	uint8_t *local;
	unsigned int ends;
};

/* From this moment the buffer is the caller's: a get has filled it, and a send has left it. */
static void end_trial(struct ucx1_completion *completion)
{
	struct trial *trial = (struct trial *)completion;
	const struct transfer *transfer = &trial->transfer;

	trial->ends++;
	MUST(completion->status);
	if (is_get(transfer->form) &&
	    !pattern_matches(trial->local, transfer->length, transfer->header))
		FAIL("a get of %zu bytes ended without them", transfer->length);
	memset(trial->local, BLANK, transfer->length);
}

static void start_trial(const struct rig *rig, struct trial *trial)
{
	const struct transfer *transfer = &trial->transfer;
	struct region *source = is_get(transfer->form) ? rig->remote : rig->local;

	trial->completion.done = end_trial;
	trial->local = rig->local->bytes + transfer->offset;
	pattern_fill(source->bytes + transfer->offset, transfer->length, transfer->header);
	if (!POST(rig_transfer(rig, transfer, &trial->completion)))
		end_trial(&trial->completion);
}

static bool arrived(const struct rig *rig, const struct transfer *transfer, size_t index)
{
	const uint8_t *remote = rig->remote->bytes + transfer->offset;
	const struct letter *letter;

	if (!is_message(transfer->form))
		return pattern_matches(remote, transfer->length, transfer->header) &&
		       all_bytes_are(remote + transfer->length, GAP, BLANK);
	letter = &rig->inbox->letters[index];
	return letter->header == transfer->header && letter->length == transfer->length &&
	       pattern_matches(letter->data, letter->length, letter->header);
}

static size_t choose_lengths(size_t limit, size_t *lengths)
{
	/* A BlueFlame register, the MTUs, a segment, and 16 bits of length. */
	static const size_t edges[] = { 256, 512, 1024, 2048, 4096, 8192, 65536 };
	size_t count = 0;

	for (size_t length = 0; length <= EVERY_LENGTH_TO && length <= limit; length++)
		lengths[count++] = length;
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		for (size_t length = edges[i] - 1; length <= edges[i] + 1 && length <= limit;
		     length++)
			lengths[count++] = length;
	if (limit < UCX1_ZCOPY_MAX) {
		lengths[count++] = limit - 1;
		lengths[count++] = limit;
	}
	return count;
}

/* The ring wraps many times on the way, under WQEs of every size. */
static void try_every_length(const struct rig *rig, enum form form)
{
	struct trial *trials = zalloc(MAX_CASES * sizeof(*trials));
	size_t lengths[MAX_CASES], offset = 0;
	size_t count = choose_lengths(form_limit(rig, form), lengths);

	memset(rig->local->bytes, BLANK, ARENA);
	memset(rig->remote->bytes, BLANK, ARENA);
	inbox_clear(rig->inbox);
	for (size_t i = 0; i < count; i++) {
		trials[i].transfer = (struct transfer) {
			.form = form,
			.offset = offset,
			.length = lengths[i],
			.pieces = 1 + (i + i / UCX1_IOV_MAX) % UCX1_IOV_MAX,
			.header = (form * MAX_CASES + i) * 0x0123456789abcdefULL,
		};
		start_trial(rig, &trials[i]);
		offset += lengths[i] + GAP;
	}
	MUST(ep_flush(rig->ep));
	WAIT_FOR(rig->inbox->count == (is_message(form) ? count : 0));
	for (size_t i = 0; i < count; i++)
		if (trials[i].ends != 1 || !arrived(rig, &trials[i].transfer, i))
			FAIL("form %d, %zu bytes in %u pieces: ended %u times, or arrived wrong",
			     form, lengths[i], trials[i].transfer.pieces, trials[i].ends);
	if (!all_bytes_are(rig->local->bytes, offset, BLANK))
		FAIL("form %d wrote outside its buffers, or after its end", form);
}

TEST_F(operations, messages_puts_and_gets_of_every_length)
{
	struct rig rig = rig_open("%s segment_size=8k receive_buffers=32", variant->settings);

	ASSERT_EQ(8192 - sizeof(uint64_t), ep_info(rig.ep).max_message);
	rig_resize(&rig, ARENA);
	for (enum form form = 0; form < FORMS; form++)
		try_every_length(&rig, form);
	EXPECT_EQ(0, node_info(rig.receiver).dropped);
}

static uint64_t apply(const struct ucx1_atomic *atomic, uint64_t old)
{
	switch (atomic->op) {
	case UCX1_ATOMIC_ADD:
		return old + atomic->value;
	case UCX1_ATOMIC_AND:
		return old & atomic->value;
	case UCX1_ATOMIC_OR:
		return old | atomic->value;
	case UCX1_ATOMIC_XOR:
		return old ^ atomic->value;
	case UCX1_ATOMIC_SWAP:
		return atomic->value;
	default:
		return memcmp(&old, &atomic->compare, atomic->width) ? old : atomic->value;
	}
}

/* Carries out of either half, and no two bytes alike. The host is little-endian. */
static const uint64_t operands[] = {
	0, 1, 0xffffffff, 0x8000000080000000, 0x0123456789abcdef, 0xf0e1d2c3b4a59687, UINT64_MAX,
};

#define OPERANDS ARRAY_SIZE(operands)
#define PAIRS (OPERANDS * OPERANDS)
#define CELL 16

static void try_atomic(const struct rig *rig, uint32_t op, uint32_t width, bool fetch)
{
	uint8_t memory[PAIRS][CELL], results[PAIRS][CELL], old_values[PAIRS][CELL];
	struct ucx1_completion completion = {};

	memset(rig->remote->bytes, BLANK, sizeof(memory));
	memset(memory, BLANK, sizeof(memory));
	memset(results, BLANK, sizeof(results));
	memset(old_values, BLANK, sizeof(old_values));
	for (size_t i = 0; i < PAIRS; i++) {
		uint64_t old = operands[i / OPERANDS];
		size_t within = i % 2 * width;
		struct ucx1_atomic atomic = {
			.op = op,
			.width = width,
			.value = operands[i % OPERANDS],
			/* Equal, or different in just the lowest or the highest bit. */
			.compare = i % 3 ? old ^ 1ULL << (i % 3 - 1) * (8 * width - 1) : old,
			.result = fetch ? results[i] : NULL,
		};
		uint64_t updated = apply(&atomic, old);

		memcpy(rig->remote->bytes + i * CELL + within, &old, width);
		memcpy(memory[i] + within, &updated, width);
		memcpy(old_values[i], &old, fetch ? width : 0);
		POST(ucx1_atomic(rig->ep, &atomic, rig->remote->address + i * CELL + within,
				 rig->remote->rkey, fetch ? &completion : NULL));
	}
	MUST(fetch ? await(&completion) : ep_flush(rig->ep));
	for (size_t i = 0; i < PAIRS; i++) {
		if (memcmp(rig->remote->bytes + i * CELL, memory[i], CELL))
			FAIL("atomic %u on %u bytes, case %zu: wrong memory", op, width, i);
		if (memcmp(results[i], old_values[i], CELL))
			FAIL("atomic %u on %u bytes, case %zu: wrong result", op, width, i);
	}
}

TEST_F(operations, atomics_of_every_kind)
{
	struct rig rig = rig_open("%s", variant->settings);

	NEED_ATOMICS();
	for (uint32_t op = UCX1_ATOMIC_ADD; op <= UCX1_ATOMIC_COMPARE_SWAP; op++) {
		for (uint32_t width = 4; width <= 8; width += 4) {
			try_atomic(&rig, op, width, true);
			try_atomic(&rig, op, width, false);
		}
	}
}

#define LAP 256

/* Nearly all are long inline puts, which use up the index soonest. Returns the least blocks. */
static size_t run_lap(const struct rig *rig, unsigned int lap)
{
	struct ucx1_completion gets = {};
	struct transfer transfer = { .length = UCX1_SHORT_MAX, .header = lap };
	size_t bytes = LAP * UCX1_SHORT_MAX;

	/* Each lap differs from the last in every slot, without the cost of a new pattern. */
	for (size_t offset = 0; offset < bytes; offset += UCX1_SHORT_MAX)
		memset(rig->local->bytes + offset + lap % 150, lap, 8);
	MUST(ucx1_worker_begin_batch(rig->sender->worker));
	for (size_t i = 0; i < LAP; i++) {
		transfer.form = PUT_SHORT;
		transfer.offset = i * UCX1_SHORT_MAX;
		POST(rig_transfer(rig, &transfer, NULL));
		if (i == lap % LAP) {
			POST(rig_send(rig, lap));
			POST(rig_add(rig, bytes / sizeof(uint64_t), &gets));
		}
	}
	MUST(ucx1_worker_end_batch(rig->sender->worker));
	MUST(ep_flush(rig->ep));
	if (gets.count || gets.status || memcmp(rig->local->bytes, rig->remote->bytes, bytes))
		FAIL("lap %u is incomplete after a flush", lap);
	/* The control and address segments, and the length word, come before the data. */
	return LAP * ((16 + 16 + 4 + UCX1_SHORT_MAX + BLOCK - 1) / BLOCK);
}

TEST_F(operations, send_index_wraps)
{
	struct rig rig = rig_open("%s dci_count=1 send_depth=512", variant->settings);
	unsigned int laps = 0;

	NEED_ATOMICS();
	pattern_fill(rig.local->bytes, RIG_BYTES, 1);
	for (size_t blocks = 0; blocks < INDEX_RANGE + 1024; laps++)
		blocks += run_lap(&rig, laps);
	WAIT_FOR(rig.inbox->count >= laps);
	EXPECT_TRUE(inbox_in_order(rig.inbox, laps));
	EXPECT_EQ(laps, rig_word(&rig, LAP * UCX1_SHORT_MAX / sizeof(uint64_t)));
}

TEST_HARNESS_MAIN
