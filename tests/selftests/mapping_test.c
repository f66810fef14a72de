// SPDX-License-Identifier: GPL-2.0-only
/* What a process may map of its context, and what is left of it afterwards. */
#include <setjmp.h>

#include "common/raw.h"
#include "kselftest_harness.h"

#define PAGE ((size_t)getpagesize())
#define BOTH (PROT_READ | PROT_WRITE)

FIXTURE(mapping)
{
	struct raw *raw;
	struct ucx1_ioc_area areas[6];
	uint8_t *memory[6];
};

enum {
	STATUS,
	RECORDS,
	DOORBELL,
	CQ,
	RECEIVE,
	SEND,
	AREAS
};

FIXTURE_SETUP(mapping)
{
	uint32_t handle;

	scene_begin();
	self->raw = raw_open();
	handle = raw_connect(self->raw, &self->raw->identity, UCX1_START_RC);
	self->areas[STATUS] = self->raw->open.out_status;
	self->areas[RECORDS] = self->raw->open.out_dbrecs;
	self->areas[DOORBELL] = self->raw->open.out_doorbell;
	self->areas[CQ] = self->raw->open.out_cq;
	self->areas[RECEIVE] = self->raw->open.out_receive;
	self->areas[SEND] = raw_await(self->raw, handle, UCX1_ENDPOINT_RC).queue.ring;
	for (int i = 0; i < AREAS; i++) {
		self->memory[i] = raw_map(self->raw, &self->areas[i], i ? BOTH : PROT_READ);
		ASSERT_NE(NULL, self->memory[i]);
	}
}

FIXTURE_TEARDOWN(mapping)
{
	for (int i = 0; i < AREAS; i++)
		munmap(self->memory[i], self->areas[i].length);
	raw_end();
}

static int map_error(const struct raw *raw, uint64_t offset, size_t length, int protection,
		     int flags)
{
	void *memory = mmap(NULL, length, protection, flags, raw->fd, (off_t)offset);

	if (memory == MAP_FAILED)
		return errno;
	return munmap(memory, length);
}

static sigjmp_buf escape;

static void leave(int signal)
{
	siglongjmp(escape, signal);
}

/* The signal that a write gets, or 0. */
static int poke(uint8_t *byte)
{
	int caught;

	signal(SIGBUS, leave);
	signal(SIGSEGV, leave);
	caught = sigsetjmp(escape, true);
	if (!caught)
		__atomic_store_n(byte, 1, __ATOMIC_SEQ_CST);
	signal(SIGBUS, SIG_DFL);
	signal(SIGSEGV, SIG_DFL);
	return caught;
}

TEST_F(mapping, only_a_whole_area_can_be_mapped_and_only_shared)
{
	for (int i = 0; i < AREAS; i++) {
		uint64_t offset = self->areas[i].offset, length = self->areas[i].length;
		struct raw *raw = self->raw;

		EXPECT_EQ(0, map_error(raw, offset, length, PROT_READ, MAP_SHARED));
		EXPECT_EQ(EINVAL, map_error(raw, offset, length, PROT_READ, MAP_PRIVATE));
		EXPECT_EQ(EINVAL, map_error(raw, offset, length + PAGE, PROT_READ, MAP_SHARED));
		EXPECT_EQ(EINVAL, map_error(raw, offset + PAGE, length, PROT_READ, MAP_SHARED));
		EXPECT_NE(0, map_error(raw, offset, length, PROT_READ | PROT_EXEC, MAP_SHARED));
		EXPECT_EQ(MAP_FAILED, mremap(self->memory[i], length, 2 * length, MREMAP_MAYMOVE));
	}
	EXPECT_EQ(EINVAL, map_error(self->raw, self->areas[SEND].offset, PAGE, BOTH, MAP_SHARED));
}

TEST_F(mapping, an_offset_means_something_only_in_its_own_file)
{
	uint64_t offset = self->areas[CQ].offset;

	EXPECT_EQ(ENOENT, map_error(self->raw, 0, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(ENOENT, map_error(self->raw, offset << 10, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(ENOENT, map_error(raw_blank(), offset, PAGE, PROT_READ, MAP_SHARED));
}

TEST_F(mapping, the_status_page_is_read_only)
{
	EXPECT_EQ(EPERM, map_error(self->raw, self->areas[STATUS].offset, PAGE, BOTH, MAP_SHARED));
	EXPECT_EQ(-1, mprotect(self->memory[STATUS], PAGE, BOTH));
	EXPECT_EQ(SIGSEGV, poke(self->memory[STATUS]));
}

TEST_F(mapping, the_adapter_cannot_be_made_to_write_the_status_page)
{
	struct ucx1_ioc_register cmd = {
		.access = UCX1_REGION_LOCAL_WRITE,
		.address = (uintptr_t)self->memory[STATUS],
		.length = 8,
	};

	mprotect(self->memory[STATUS], PAGE, BOTH);
	EXPECT_EQ(-EFAULT, CALL(self->raw, REGISTER, &cmd));
	cmd.address = (uintptr_t)self->memory[DOORBELL];
	EXPECT_EQ(-EFAULT, CALL(self->raw, REGISTER, &cmd));
}

TEST_F(mapping, the_doorbell_page_keeps_its_protection)
{
	EXPECT_EQ(-1, mprotect(self->memory[DOORBELL], PAGE, PROT_READ));
	EXPECT_EQ(EACCES, errno);
}

TEST_F(mapping, rings_start_clean)
{
	size_t events = sizeof(self->raw->status->events);

	/* The connection has been announced. */
	EXPECT_TRUE(all_bytes_are(self->memory[STATUS] + events, PAGE - events, 0));
	EXPECT_TRUE(all_bytes_are(self->memory[RECORDS], self->areas[RECORDS].length, 0));
	EXPECT_TRUE(all_bytes_are(self->memory[SEND], self->areas[SEND].length, 0));
	for (size_t entry = 0; entry < self->raw->open.cq_entries; entry++) {
		ASSERT_TRUE(all_bytes_are(self->memory[CQ] + 64 * entry, 63, 0));
		ASSERT_EQ(0xf1, self->memory[CQ][64 * entry + 63]);
	}
}

TEST_F(mapping, a_send_ring_appears_twice)
{
	size_t half = self->areas[SEND].length / 2;

	pattern_fill(self->memory[SEND], half, 1);
	EXPECT_TRUE(pattern_matches(self->memory[SEND] + half, half, 1));
}

static void look_for_mappings(struct child *parent, void *arg)
{
	uint8_t **memory = arg;

	for (int i = 0; i < AREAS; i++) {
		if (!msync(memory[i], PAGE, MS_ASYNC))
			FAIL("a child has area %d", i);
	}
}

TEST_F(mapping, a_child_inherits_none)
{
	struct child child = child_start(look_for_mappings, self->memory);

	EXPECT_EQ(0, child_wait(&child));
}

TEST_F(mapping, all_outlive_the_context_but_reach_no_adapter)
{
	uint8_t *doorbell = self->memory[DOORBELL] + self->raw->open.out_doorbell_offset;
	struct ucx1_ioc_plain plain = {};

	/* Faults the adapter's page in, so that there is something to revoke. */
	__atomic_load_n((uint32_t *)doorbell, __ATOMIC_RELAXED);
	ASSERT_EQ(0, CALL(self->raw, CLOSE, &plain));
	for (int i = RECORDS; i < AREAS; i++)
		EXPECT_EQ(0, poke(self->memory[i]));
	/* Plain memory keeps what a doorbell would not. */
	pattern_fill(doorbell, 64, 2);
	EXPECT_TRUE(pattern_matches(doorbell, 64, 2));
}

TEST_F(mapping, a_destroyed_ring_is_taken_away)
{
	uint32_t handle = raw_connect(self->raw, &self->raw->identity, UCX1_START_RC);
	struct ucx1_ioc_area area = raw_await(self->raw, handle, UCX1_ENDPOINT_RC).queue.ring;
	uint8_t *ring = raw_map(self->raw, &area, BOTH);

	ASSERT_NE(NULL, ring);
	EXPECT_EQ(0, poke(ring));
	ASSERT_EQ(0, CALL_ON(self->raw, DESTROY_ENDPOINT, handle));
	EXPECT_EQ(SIGBUS, poke(ring));
	EXPECT_EQ(0, poke(self->memory[SEND]));
	munmap(ring, area.length);
}

TEST_HARNESS_MAIN
