// SPDX-License-Identifier: GPL-2.0-only
/* The registration cache is never stale, keeps to its bounds, and takes any kind of memory. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/duo.h"
#include "common/loads.h"
#include "common/scene.h"
#include "common/seal.h"
#include "kselftest_harness.h"

#define BYTES KIB(64)
#define PAGE KIB(4)
#define HUGE_PAGE MIB(2)
#define PAGEMAP_FRAME ((1ULL << 55) - 1)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* clang-format off */
FIXTURE(cache) {};
/* clang-format on */

FIXTURE_SETUP(cache)
{
	fixture_begin();
}

FIXTURE_TEARDOWN(cache)
{
	fixture_end();
}

static void map_at(uint8_t *at, size_t length)
{
	CHECK(mmap(at, length, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == at);
}

static void by_munmap(uint8_t *at)
{
	/* Not through the C library, which a cache might have patched. */
	CHECK(!syscall(SYS_munmap, at, BYTES));
	map_at(at, BYTES);
}

static void by_mapping_over_the_last_page(uint8_t *at)
{
	map_at(at + BYTES - PAGE, PAGE);
}

static void by_mremap_onto(uint8_t *at)
{
	CHECK(mremap(map_pages(BYTES), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, at) == at);
}

static void by_mremap_away(uint8_t *at)
{
	uint8_t *away = map_pages(BYTES);

	CHECK(mremap(at, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, away) == away);
	map_at(at, BYTES);
}

static void by_shmat(uint8_t *at)
{
	int id = shmget(IPC_PRIVATE, BYTES, 0600);

	CHECK(shmat(id, at, SHM_REMAP) == at);
	CHECK(!shmctl(id, IPC_RMID, NULL));
}

static void by_madvise(uint8_t *at)
{
	CHECK(!madvise(at + PAGE, PAGE, MADV_DONTNEED));
}

static void by_punching_a_file(uint8_t *at)
{
	static int fd;

	if (fd) {
		CHECK(!fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, BYTES));
		return;
	}
	fd = memfd_create("buffer", 0);
	CHECK(!ftruncate(fd, BYTES));
	CHECK(mmap(at, BYTES, READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == at);
}

static void idle(struct child *parent, void *arg)
{
	pause();
}

/* The next write may copy a page that the child shares. */
static void by_fork(uint8_t *at)
{
	child_start(idle, NULL);
}

/* Uses @buffer in every way that registers it, changing its pages before each use. */
static void use_and_replace(uint8_t *buffer, void (*replace)(uint8_t *at))
{
	struct duo duo = duo_open("%s", "");
	struct region *other = region_open(duo.to->node, BYTES, UCX1_MEM_ALL);
	struct payload payload = { .bytes = buffer };
	struct job job = {};

	duo.from->remote = (struct ucx1_remote) { other->address, other->rkey };
	for (int i = 0; i < 15; i++) {
		int use = i / 3;
		size_t length = use == 1 ? FRAGMENTED_BYTES : BYTES;
		uint8_t *start = use == 1 && replace != by_madvise ? buffer + BYTES - length :
								     buffer;
		bool inward = use == 2 || use == 4;

		in_case("use %d, round %d", use, i % 3);
		replace(buffer);
		weave(inward ? other->bytes : start, length, i + 1);
		if (inward)
			memset(buffer, 0, BYTES);
		if (use < 2) {
			duo_carry(duo, start, other->bytes, length);
		} else if (use == 2) {
			duo_carry((struct duo) { duo.to, duo.from }, other->bytes, start, length);
		} else {
			payload.length = length;
			side_send(duo.from, inward ? GET : PUT, &payload, &job);
			CHECK_EQ(0, JOB_AWAIT(&job));
			MUST(ep_flush(duo.from->ep));
		}
		CHECK(is_woven(inward ? start : other->bytes, length, i + 1));
	}
	/* The buffer was registered and not copied, and stale keys have gone. */
	CHECK(node_info(duo.from->node).cache_misses >= (replace == by_fork ? 1 : 15));
	CHECK(node_info(duo.from->node).cache_entries <= 3);
}

TEST_F(cache, follows_munmap)
{
	use_and_replace(map_pages(BYTES), by_munmap);
}

TEST_F(cache, follows_a_mapping_over_one_page)
{
	use_and_replace(map_pages(BYTES), by_mapping_over_the_last_page);
}

TEST_F(cache, follows_mremap)
{
	use_and_replace(map_pages(BYTES), by_mremap_onto);
	use_and_replace(map_pages(BYTES), by_mremap_away);
}

TEST_F(cache, follows_shmat)
{
	use_and_replace(map_pages(BYTES), by_shmat);
}

TEST_F(cache, follows_madv_dontneed)
{
	use_and_replace(map_pages(BYTES), by_madvise);
}

TEST_F(cache, follows_a_hole_punched_in_a_file)
{
	use_and_replace(map_pages(BYTES), by_punching_a_file);
}

TEST_F(cache, follows_fork)
{
	use_and_replace(map_pages(BYTES), by_fork);
}

TEST_F(cache, follows_a_heap_trim)
{
	struct duo duo = duo_open("%s", "");
	uint8_t *target = map_pages(MIB(1));

	ASSERT_EQ(1, mallopt(M_MMAP_THRESHOLD, MIB(16)));
	for (int i = 0; i < 4; i++) {
		uint8_t *source = malloc(MIB(1));

		weave(source, MIB(1), i);
		duo_carry(duo, source, target, MIB(1));
		ASSERT_TRUE(is_woven(target, MIB(1), i));
		free(source);
		malloc_trim(0);
	}
	EXPECT_LE(3, node_info(duo.from->node).cache_invalidations);
}

TEST_F(cache, stale_key_serves_the_send_that_holds_it)
{
	struct duo duo = duo_open("%s", "");
	struct payload first = { .length = BYTES / 2, .bytes = map_pages(BYTES) };
	struct payload *target = payload_open(UCX1_CONTIGUOUS, BYTES / 2);
	uint8_t *whole = map_pages(BYTES);
	struct job send = {}, receive = {};

	weave(first.bytes, BYTES, 1);
	duo_carry(duo, first.bytes, whole, BYTES);
	tag_send(duo.from->ep, &first, 1, &send);
	WAIT_FOR(node_info(duo.to->node).unexpected_messages);
	by_mapping_over_the_last_page(first.bytes);
	weave(first.bytes, BYTES, 1);
	duo_carry(duo, first.bytes, whole, BYTES);
	EXPECT_TRUE(is_woven(whole, BYTES, 1));
	EXPECT_EQ(2, node_info(duo.from->node).cache_entries);

	tag_receive(duo.to->node, target, EXACTLY(1), &receive);
	EXPECT_EQ(0, JOB_AWAIT(&receive));
	EXPECT_EQ(0, JOB_AWAIT(&send));
	EXPECT_TRUE(payload_holds(target, BYTES / 2, 1));
	EXPECT_EQ(1, node_info(duo.from->node).cache_entries);
}

TEST_F(cache, maps_and_unmaps_leave_memory_flat)
{
	churn_mappings(3000);
}

static void send_from(struct duo duo, uint8_t *sources, size_t count, uint64_t entries,
		      uint64_t bytes)
{
	static uint8_t *target;

	target = target ?: map_pages(BYTES);
	for (size_t i = 0; i < count; i++) {
		uint8_t *source = sources + 2 * i * BYTES;

		weave(source, RENDEZVOUS_BYTES, i);
		duo_carry(duo, source, target, RENDEZVOUS_BYTES);
		CHECK(is_woven(target, RENDEZVOUS_BYTES, i));
		CHECK(node_info(duo.from->node).cache_entries <= entries);
		CHECK(node_info(duo.from->node).cache_bytes <= bytes);
	}
}

static void change_working_set(struct duo duo, uint64_t entries, uint64_t bytes)
{
	uint8_t *large = map_pages(2 * 24 * BYTES), *small = map_pages(2 * 2 * BYTES);
	uint64_t misses;

	/* One that does not fit keeps what it has, and the rest is copied. */
	for (int round = 0; round < 3; round++)
		send_from(duo, large, 24, entries, bytes);
	CHECK_EQ(0, node_info(duo.from->node).cache_evictions);
	for (int round = 0; round < 30; round++)
		send_from(duo, small, 2, entries, bytes);
	CHECK_EQ(2, node_info(duo.from->node).cache_evictions);
	misses = node_info(duo.from->node).cache_misses;
	send_from(duo, small, 2, entries, bytes);
	CHECK_EQ(misses, node_info(duo.from->node).cache_misses);
}

TEST_F(cache, evicts_for_a_new_working_set_within_either_bound)
{
	change_working_set(duo_open("cache_entries=4"), 4, UINT64_MAX);
	change_working_set(duo_open("cache_size=128k"), UINT64_MAX, KIB(128));
}

TEST_F(cache, evicts_the_least_recently_used)
{
	struct duo duo = duo_open("cache_entries=3");
	uint8_t *sources = map_pages(82 * BYTES), *target = map_pages(BYTES);

	for (size_t i = 1; i <= 40; i++) {
		duo_carry(duo, sources, target, BYTES);
		duo_carry(duo, sources + 2 * i * BYTES, target, BYTES);
	}
	EXPECT_LE(2, node_info(duo.from->node).cache_evictions);
	EXPECT_EQ(41, node_info(duo.from->node).cache_misses);
	EXPECT_EQ(39, node_info(duo.from->node).cache_hits);
}

TEST_F_TIMEOUT(cache, a_cycle_of_any_length_comes_to_cost_no_keys, BULK_TIMEOUT_S)
{
	struct duo duo = duo_open("cache_entries=2");
	uint8_t *cycle = map_pages(2 * 50 * BYTES), *next = map_pages(2 * 2 * BYTES);
	uint64_t evictions, hits;

	for (int round = 0; round < 3; round++)
		send_from(duo, cycle, 50, 2, UINT64_MAX);
	evictions = node_info(duo.from->node).cache_evictions;
	for (int round = 0; round < 2; round++)
		send_from(duo, cycle, 50, 2, UINT64_MAX);
	EXPECT_EQ(evictions, node_info(duo.from->node).cache_evictions);

	/* The next working set still gets in. */
	for (int round = 0; round < 75; round++)
		send_from(duo, next, 2, 2, UINT64_MAX);
	hits = node_info(duo.from->node).cache_hits;
	send_from(duo, next, 2, 2, UINT64_MAX);
	EXPECT_EQ(hits + 2, node_info(duo.from->node).cache_hits);
}

TEST_F(cache, can_be_turned_off_or_made_vast)
{
	struct duo off = duo_open("cache_size=off"), vast = duo_open("cache_size=100g");

	for (int i = 0; i < MESSAGE_KINDS * LENGTHS; i++)
		duo_exchange(off, i / LENGTHS, each_length[i % LENGTHS]);
	EXPECT_EQ(0, node_info(off.from->node).cache_entries);
	EXPECT_EQ(0, node_info(off.to->node).cache_entries);
	duo_exchange(vast, TAGGED, MIB(2));
	EXPECT_EQ(1, node_info(vast.from->node).cache_entries);
	EXPECT_LE(MIB(2), node_info(vast.from->node).cache_bytes);
}

#define RECORDS 64

/* Each record shares a page with the next. */
TEST_F(cache, one_pass_over_an_array_pins_each_record_once)
{
	uint8_t *array = map_pages(RECORDS * RENDEZVOUS_BYTES), *target = map_pages(BYTES);
	struct duo duo = duo_open("%s", "");

	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < RECORDS; i++)
			duo_carry(duo, array + i * RENDEZVOUS_BYTES, target, RENDEZVOUS_BYTES);
		/* None has been pinned again as part of a larger one. */
		EXPECT_EQ(RECORDS, node_info(duo.from->node).cache_misses);
		EXPECT_EQ(RECORDS, node_info(duo.from->node).cache_entries);
	}
}

TEST_F_TIMEOUT(cache, ranges_that_keep_overlapping_come_to_hit, BULK_TIMEOUT_S)
{
	uint8_t *pool = map_pages(MIB(1) + BYTES), *target = map_pages(BYTES);
	struct duo duo = duo_open("%s", "");
	uint64_t misses = 0;

	srandom(1);
	weave(pool, MIB(1) + BYTES, 0);
	for (int i = 0; i < 800; i++) {
		size_t at = random() % MIB(1), length = ZCOPY_FROM + random() % (BYTES / 2);

		if (i == 600)
			misses = node_info(duo.from->node).cache_misses;
		duo_carry(duo, pool + at, target, length);
		ASSERT_TRUE(is_woven(target, length, at));
	}
	EXPECT_GE(misses + 10, node_info(duo.from->node).cache_misses);
	EXPECT_GE(MIB(2), node_info(duo.from->node).cache_bytes);
}

#define CGROUP "/sys/fs/cgroup/cache"
#define JOB_BYTES MIB(16)

static void send_once(struct child *parent, void *address)
{
	struct node *node = node_open("%s", "");

	MUST(ucx1_tag_send(ep_open(node, address, 0), map_pages(JOB_BYTES), JOB_BYTES, 1, NULL,
			   NULL));
	WAIT_WITHIN(BULK_PATIENCE_MS, false);
}

/* There is room for one buffer, and no call of the library comes after the receive. */
static void receive_and_compute(struct child *parent, void *forks)
{
	struct payload target = { .length = JOB_BYTES };
	struct node *node;
	struct job job = {};

	write_file(CGROUP "/cgroup.procs", "0");
	node = node_open("%s", "");
	child_send(parent, &node->address, sizeof(node->address));
	target.bytes = map_pages(JOB_BYTES);
	tag_receive(node, &target, EXACTLY(1), &job);
	WAIT_WITHIN(BULK_PATIENCE_MS, job.ended);
	CHECK_EQ(0, job.status);
	CHECK(node_info(node).cache_bytes >= JOB_BYTES);
	if (forks) {
		pid_t child = fork();

		CHECK(child >= 0);
		if (!child)
			_exit(0);
		CHECK_EQ(child, waitpid(child, NULL, 0));
	} else {
		CHECK(!munmap(target.bytes, JOB_BYTES));
		memset(map_pages(JOB_BYTES), 1, JOB_BYTES);
	}
}

TEST_F_TIMEOUT(cache, freed_or_forked_memory_is_not_held_against_a_cgroup, BULK_TIMEOUT_S)
{
	NEED_GUEST("make a cgroup");
	write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	write_file(CGROUP "/memory.max", "28M");
	for (uintptr_t forks = 0; forks < 2; forks++) {
		struct child sender, job = child_start(receive_and_compute, (void *)forks);
		struct address address;

		child_receive(&job, &address, sizeof(address));
		sender = child_start(send_once, &address);
		EXPECT_EQ(0, child_wait(&job));
		child_signal(&sender, SIGKILL);
	}
	SLEEP_UNTIL(!rmdir(CGROUP));
}

TEST_F(cache, more_sends_at_once_than_it_has_entries)
{
	struct duo duo = duo_open("cache_entries=2");
	struct job sends[12] = {}, receives[12] = {};

	for (int i = 0; i < 12; i++)
		tag_send(duo.from->ep, payload_woven(i & 1, KIB(160), i), i, &sends[i]);
	WAIT_FOR(node_info(duo.to->node).unexpected_messages == 12);
	EXPECT_GE(2, node_info(duo.from->node).cache_entries);
	for (int i = 12; i--;) {
		receives[i].arg = payload_open(i / 2 & 1, KIB(160));
		tag_receive(duo.to->node, receives[i].arg, EXACTLY(i), &receives[i]);
		/* Those that hold the entries are received last. */
		EXPECT_EQ(0, JOB_AWAIT(&receives[i]));
		EXPECT_TRUE(payload_holds(receives[i].arg, KIB(160), i));
		EXPECT_EQ(0, JOB_AWAIT(&sends[i]));
	}
}

static long keys_outside_the_caches(struct duo duo)
{
	return (long)lab_count("objects.mkey") - (long)node_info(duo.from->node).cache_entries -
	       (long)node_info(duo.to->node).cache_entries;
}

static long bytes_outside_the_caches(struct duo duo)
{
	return proc_number("/proc/self/status", "VmPin:") * 1024 -
	       (long)node_info(duo.from->node).cache_bytes -
	       (long)node_info(duo.to->node).cache_bytes;
}

static void move_fresh_buffers(struct duo duo, enum traffic kind, enum ucx1_datatype type)
{
	/* With pages of their own, so that the failing command is never a deregistration. */
	struct payload *source = payload_guarded(type, KIB(256));
	struct payload *target = payload_guarded(type, KIB(256));
	struct job send = {}, receive = {};

	payload_weave(source, kind);

	side_send(duo.from, kind, source, &send);
	if (kind == PUT)
		side_send(duo.from, GET, target, &receive);
	else
		side_receive(duo.to, kind, target, &receive);
	CHECK_EQ(0, JOB_AWAIT(&send));
	CHECK_EQ(0, JOB_AWAIT(&receive));
	CHECK(payload_holds(target, KIB(256), kind));
}

TEST_F(cache, failed_registration_is_undone_and_fails_no_transfer)
{
	struct region *region;
	long keys, bytes;
	struct duo duo;

	NEED_LAB("fail a command");
	duo = duo_open("transport=rc window=8 read_budget=8k");
	region = region_open(duo.to->node, KIB(256), UCX1_MEM_ALL);
	duo.from->remote = (struct ucx1_remote) { region->address, region->rkey };
	/* The first pass grows the pools of bounce buffers, which have keys of their own. */
	for (int i = 0; i < 24; i++) {
		keys = keys_outside_the_caches(duo);
		bytes = bytes_outside_the_caches(duo);
		in_case("round %d", i);
		memset(region->bytes, 0, region->length);
		lab_knob("fail_command", 1 + i / 4 % 3);
		move_fresh_buffers(duo, i & 2 ? PUT : TAGGED, i & 1);
		lab_restore();
		CHECK(i < 12 || keys == keys_outside_the_caches(duo));
		CHECK(i < 12 || bytes == bytes_outside_the_caches(duo));
	}
}

static void send_in_place(struct duo duo, const uint8_t *source, uint8_t *target, size_t length,
			  uint64_t seed)
{
	struct ucx1_worker_info from = node_info(duo.from->node), to = node_info(duo.to->node);

	duo_carry(duo, source, target, length);
	CHECK(is_woven(target, length, seed));
	CHECK_EQ(from.am_copy, node_info(duo.from->node).am_copy);
	CHECK(node_info(duo.to->node).get_zcopy > to.get_zcopy);
}

TEST_F(cache, takes_read_only_memory)
{
	struct duo duo = duo_open("%s", "");
	uint8_t *source = map_pages(BYTES), *target = map_pages(BYTES);

	weave(source, BYTES, 1);
	ASSERT_EQ(0, mprotect(source, BYTES, PROT_READ));
	send_in_place(duo, source, target, BYTES, 1);

	/* A key that can only read must not be used to receive. */
	ASSERT_EQ(0, mprotect(source, BYTES, READ_WRITE));
	duo_carry(duo, source, target, BYTES);
	weave(target, BYTES, 2);
	duo_carry((struct duo) { duo.to, duo.from }, target, source, BYTES);
	EXPECT_TRUE(is_woven(source, BYTES, 2));
}

TEST_F(cache, takes_mapped_files)
{
	struct duo duo = duo_open("%s", "");
	int fd = open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR, 0600);
	uint8_t *plain = map_pages(BYTES), *view;
	struct ucx1_mem *mem;

	weave(plain, BYTES, 1);
	ASSERT_EQ(BYTES, write(fd, plain, BYTES));
	view = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, fd, 0);
	/* Linux 6.1 pins no shared mapping that cannot be written, so there it is copied. */
	if (!ucx1_mem_register(duo.from->node->worker, view, BYTES, 0, &mem))
		send_in_place(duo, view, map_pages(BYTES), BYTES, 1);
	memset(plain, 0, BYTES);
	duo_carry(duo, view, plain, BYTES);
	EXPECT_TRUE(is_woven(plain, BYTES, 1));

	/* A private view follows its file until the first write, which a send is not. */
	view = mmap(NULL, BYTES, READ_WRITE, MAP_PRIVATE, fd, 0);
	duo_carry(duo, view, plain, BYTES);
	weave(plain, BYTES, 3);
	ASSERT_EQ(BYTES, pwrite(fd, plain, BYTES, 0));
	EXPECT_TRUE(is_woven(view, BYTES, 3));
	weave(view, BYTES, 2);
	duo_carry(duo, view, plain, BYTES);
	EXPECT_TRUE(is_woven(plain, BYTES, 2));

	duo_carry(duo, plain, mmap(NULL, BYTES, READ_WRITE, MAP_SHARED, fd, 0), BYTES);
	memset(plain, 0, BYTES);
	ASSERT_EQ(BYTES, pread(fd, plain, BYTES, 0));
	EXPECT_TRUE(is_woven(plain, BYTES, 2));
}

TEST_F(cache, finds_out_once_that_a_buffer_cannot_be_pinned)
{
	struct duo duo = duo_open("%s", "");
	struct region *region = region_open(duo.to->node, BYTES, UCX1_MEM_ALL);
	int fd = open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR, 0600);
	struct payload view = { .length = BYTES };
	struct job job = {};

	ASSERT_EQ(0, ftruncate(fd, BYTES));
	view.bytes = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE, fd, 0);
	duo.from->remote = (struct ucx1_remote) { region->address, region->rkey };
	for (int i = 0; i < 3; i++) {
		side_send(duo.from, PUT, &view, &job);
		ASSERT_EQ(0, JOB_AWAIT(&job));
	}
	EXPECT_EQ(1, node_info(duo.from->node).cache_misses);
	EXPECT_EQ(0, node_info(duo.from->node).put_zcopy);

	/* That holds only for as long as the mapping does. */
	by_munmap(view.bytes);
	side_send(duo.from, PUT, &view, &job);
	ASSERT_EQ(0, JOB_AWAIT(&job));
	EXPECT_EQ(1, node_info(duo.from->node).put_zcopy);
}

static void use_huge_pages(uint8_t *pages)
{
	struct duo duo = duo_open("%s", "");
	/* Across the boundary of two pages. */
	uint8_t *source = pages + HUGE_PAGE - BYTES / 2, *target = pages + 1;

	for (int i = 1; i <= 2; i++) {
		weave(source, BYTES, i);
		duo_carry(duo, source, target, BYTES);
		CHECK(is_woven(target, BYTES, i));
		CHECK_EQ(i, node_info(duo.from->node).cache_misses);
		CHECK(node_info(duo.to->node).get_zcopy >= (uint64_t)i);
		CHECK(!madvise(pages, 2 * HUGE_PAGE, MADV_DONTNEED));
	}
}

TEST_F(cache, takes_transparent_huge_pages)
{
	uint8_t *pages = map_pages(3 * HUGE_PAGE);

	pages += -(uintptr_t)pages & (HUGE_PAGE - 1);
	madvise(pages, 2 * HUGE_PAGE, MADV_HUGEPAGE);
	pages[0] = 1;
	if (!proc_number("/proc/self/smaps_rollup", "AnonHugePages:"))
		SKIP(return, "the kernel gives no transparent huge page");
	use_huge_pages(pages);
}

TEST_F(cache, takes_hugetlb_pages)
{
	uint8_t *pages;

	if (in_lab())
		CHECK_EQ(1, write(open("/proc/sys/vm/nr_overcommit_hugepages", O_WRONLY), "8", 1));
	pages = mmap(NULL, 2 * HUGE_PAGE, READ_WRITE, ANONYMOUS | MAP_HUGETLB, -1, 0);
	if (pages == MAP_FAILED)
		SKIP(return, "no huge pages are reserved");
	use_huge_pages(pages);
}

static uint64_t physical_address(int pagemap, uint8_t *byte)
{
	uint64_t entry;

	*byte = 1;
	CHECK_EQ(sizeof(entry),
		 pread(pagemap, &entry, sizeof(entry), (uintptr_t)byte / PAGE * sizeof(entry)));
	return (entry & PAGEMAP_FRAME) * PAGE;
}

/* Finds the huge pages on either side of a physical address that is a power of two, or gives 0. */
static uint64_t find_neighbours(uint8_t *pages, size_t length, uint8_t *pair[2])
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint8_t *seen[64][2] = {};

	for (size_t i = 0; i < 2 * (length / HUGE_PAGE); i++) {
		uint8_t *page = pages + i / 2 * HUGE_PAGE;
		bool above = i % 2;
		uint64_t edge = above ? physical_address(pagemap, page) :
					physical_address(pagemap, page + HUGE_PAGE - PAGE) + PAGE;
		uint8_t **sides;

		if (__builtin_popcountll(edge) != 1)
			continue;
		sides = seen[__builtin_ctzll(edge)];
		sides[above] = page;
		if (sides[!above]) {
			memcpy(pair, sides, sizeof(seen[0]));
			return edge;
		}
	}
	return 0;
}

/* The kernel describes such a buffer to the adapter as one vast page, at address 0. */
TEST_F(cache, takes_pages_that_straddle_a_power_of_two)
{
	size_t length = KIB(proc_number("/proc/meminfo", "MemAvailable:")) / 4 * 3;
	uint8_t *pool, *pair[2], *pages;
	uint64_t edge;

	NEED_GUEST("search its memory");
	pool = map_pages(length + HUGE_PAGE);
	pool += -(uintptr_t)pool & (HUGE_PAGE - 1);
	madvise(pool, length, MADV_HUGEPAGE);
	edge = find_neighbours(pool, length, pair);
	if (!edge)
		SKIP(return, "no such pages are free");

	pages = mmap(NULL, 4 * edge, PROT_NONE, ANONYMOUS, -1, 0);
	ASSERT_NE(MAP_FAILED, pages);
	pages += (-(uintptr_t)pages & (2 * edge - 1)) + edge - HUGE_PAGE;
	for (int i = 0; i < 2; i++)
		ASSERT_NE(MAP_FAILED, mremap(pair[i], HUGE_PAGE, HUGE_PAGE,
					     MREMAP_MAYMOVE | MREMAP_FIXED, pages + i * HUGE_PAGE));
	munmap(pool, length);
	use_huge_pages(pages);
}

/* JOB_AWAIT() looks at the clock and yields. */
static void carry_silently(struct duo duo, struct payload *source, struct payload *target)
{
	struct job send = {}, receive = {};

	side_receive(duo.to, TAGGED, target, &receive);
	side_send(duo.from, TAGGED, source, &send);
	for (int spins = 0; !send.ended || !receive.ended; spins++)
		CHECK(progress_all() >= 0 && spins < 50000000);
	CHECK(!send.status && !receive.status);
}

static void hit_sealed(struct child *parent, void *settings)
{
	struct duo duo = duo_open("%s", (const char *)settings);
	struct payload source = { .bytes = map_pages(BYTES) },
		       target = { .bytes = map_pages(BYTES) };
	uint64_t hits = 0;

	weave(source.bytes, BYTES, 1);
	for (int i = 0; i < 400; i++) {
		if (i == 200) {
			/* The kernel may still have news of the connection. */
			progress_for(20);
			hits = node_info(duo.from->node).cache_hits;
			seal(SECCOMP_RET_KILL_PROCESS);
		}
		source.length = i & 1 ? ZCOPY_BYTES : BYTES - i;
		target.length = source.length;
		carry_silently(duo, &source, &target);
	}
	CHECK(node_info(duo.from->node).cache_hits >= hits + 200);
	CHECK(is_woven(target.bytes, BYTES, 1));
}

TEST_F_TIMEOUT(cache, hit_makes_no_system_call, BULK_TIMEOUT_S)
{
	EXPECT_EQ(0, child_run(hit_sealed, "transport=rc"));
	EXPECT_EQ(0, child_run(hit_sealed, dc_if_any()));
}

TEST_HARNESS_MAIN
