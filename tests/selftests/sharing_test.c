// SPDX-License-Identifier: GPL-2.0-only
/* Registered memory belongs to the process, and works with all of its workers. */
#define ONLY_ADAPTERS

#include <pthread.h>
#include <string.h>

#include "common/duo.h"
#include "common/scene.h"
#include "common/transports.h"

#define BYTES KIB(64)
#define THREADS 3
#define ROUNDS 20

static struct node *open_worker(const char *settings, const char *more)
{
	return node_open(COMPACT " rails=1 %s %s", settings, more);
}

/* Puts all of @from into @to, by an endpoint of @sender's to @target. Returns the first error. */
static int copy(struct node *sender, struct region *from, struct node *target, struct region *to)
{
	struct ucx1_ep *ep = ep_open(sender, &target->address, UCX1_EP_ONE_WAY);
	struct ucx1_iov iov = region_iov(from, 0, from->length);
	static unsigned int seed;
	int result;

	pattern_fill(from->bytes, from->length, ++seed);
	result = RETRY(ucx1_put_zcopy(ep, &iov, 1, to->address, to->rkey, NULL));
	result = result < 0 ? result : ep_flush(ep);
	CHECK_EQ(!result, !memcmp(from->bytes, to->bytes, to->length));
	close_and_wait(ep, 0);
	return result;
}

TEST_F(on, memory_is_pinned_once_and_works_with_earlier_and_later_workers)
{
	struct node *outsider = open_worker(variant->settings, "private_memory=yes");
	struct region *theirs = region_open(outsider, BYTES, UCX1_MEM_ALL), *ours;
	struct node *nodes[3] = { open_worker(variant->settings, ""),
				  open_worker(variant->settings, "") };
	long pinned = census_of("VmPin:"), worker_pins;

	ours = region_open(nodes[1], BYTES, UCX1_MEM_ALL);
	EXPECT_EQ(pinned + BYTES / 1024, census_of("VmPin:"));
	worker_pins = sysfs_number(nodes[0], "pinned_bytes") - BYTES;
	nodes[2] = open_worker(variant->settings, "");
	EXPECT_EQ(pinned + (BYTES + worker_pins) / 1024, census_of("VmPin:"));
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		in_case("worker %zu", i);
		CHECK_EQ(0, copy(nodes[i], ours, outsider, theirs));
		CHECK_EQ(0, copy(outsider, theirs, nodes[i], ours));
	}
}

TEST_F(on, memory_outlives_its_worker_and_ends_with_the_last)
{
	struct node *outsider = open_worker(variant->settings, "private_memory=yes");
	struct region *theirs = region_open(outsider, BYTES, UCX1_MEM_ALL), *ours;
	struct node *first = open_worker(variant->settings, "");
	struct node *second = open_worker(variant->settings, "");

	ours = region_open(first, BYTES, UCX1_MEM_ALL);
	node_close(first);
	EXPECT_EQ(0, copy(second, ours, outsider, theirs));
	EXPECT_EQ(0, copy(outsider, theirs, second, ours));
	node_close(second);
	EXPECT_EQ(sysfs_number(outsider, "pinned_bytes") / 1024, census_of("VmPin:"));
	EXPECT_EQ(-ESTALE, copy(outsider, theirs, open_worker(variant->settings, ""), ours));
}

TEST_F(on, kept_memory_waits_for_the_next_worker)
{
	struct node *node = open_worker(variant->settings, ""), *outsider;
	struct region *ours = region_open(node, BYTES, UCX1_MEM_ALL | UCX1_MEM_KEEP), *theirs;

	region_open(node, BYTES, UCX1_MEM_ALL);
	node_close(node);
	EXPECT_EQ(BYTES / 1024, census_of("VmPin:"));
	outsider = open_worker(variant->settings, "private_memory=yes");
	theirs = region_open(outsider, BYTES, UCX1_MEM_ALL);
	node = open_worker(variant->settings, "");
	EXPECT_EQ(0, copy(outsider, theirs, node, ours));
	node_close(node);
	node_close(outsider);
	region_revoke(ours);
	EXPECT_EQ(0, census_of("VmPin:"));
	EXPECT_EQ(0, census_of("domains"));
}

TEST_F(on, a_worker_with_private_memory_shares_none)
{
	struct node *apart = open_worker(variant->settings, "private_memory=yes");
	struct node *node = open_worker(variant->settings, "");
	struct region *own = region_open(apart, BYTES, UCX1_MEM_ALL | UCX1_MEM_KEEP);
	struct region *shared = region_open(node, BYTES, UCX1_MEM_ALL);

	EXPECT_EQ(-EINVAL, copy(apart, shared, apart, own));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "private_memory"));
	EXPECT_EQ(-EINVAL, copy(node, own, node, shared));
	EXPECT_EQ(-ESTALE, copy(apart, own, apart, shared));
	EXPECT_EQ(-ESTALE, copy(node, shared, node, own));
	node_close(apart);
	EXPECT_EQ(sysfs_number(node, "pinned_bytes") / 1024, census_of("VmPin:"));
}

static void use_inherited(struct child *parent, void *inherited)
{
	struct region *theirs = inherited, *ours;
	struct node *node = node_open(COMPACT);

	ours = region_open(node, BYTES, UCX1_MEM_ALL);
	CHECK_EQ(-EBADF, ucx1_mem_deregister(theirs->mem));
	CHECK_EQ(-EBADF, copy(node, theirs, node, ours));
	CHECK_EQ(-ESTALE, copy(node, ours, node, theirs));
}

TEST_F(on, a_forked_child_has_memory_of_its_own)
{
	struct node *node = open_worker(variant->settings, "");
	struct region *region = region_open(node, BYTES, UCX1_MEM_ALL);

	EXPECT_EQ(0, child_run(use_inherited, region));
	EXPECT_EQ(0, copy(node, region_open(node, BYTES, 0), node, region));
}

TEST_F(on, a_worker_on_another_adapter_is_told_so)
{
	struct node *first, *second, *both;
	struct region *region;

	NEED(sysfs_text("mlx5_1:1/state"), "two devices");
	first = open_worker(variant->settings, "device=mlx5_0");
	second = open_worker(variant->settings, "device=mlx5_1");
	both = open_worker(variant->settings, "rails=2 device=mlx5_1,mlx5_0");
	region = region_open(first, BYTES, UCX1_MEM_ALL);
	EXPECT_EQ(-EINVAL, copy(second, region, both, region_open(both, BYTES, UCX1_MEM_ALL)));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "does not use mlx5_1"));
	EXPECT_EQ(1, ucx1_mem_fits(region->mem, first->worker));
	EXPECT_EQ(0, ucx1_mem_fits(region->mem, second->worker));
	EXPECT_EQ(0, ucx1_mem_fits(region->mem, both->worker));
	/* The adapters come in another order for each of the three. */
	region = region_open(both, BYTES, UCX1_MEM_ALL);
	EXPECT_EQ(0, copy(first, region_open(both, BYTES, 0), first, region));
	EXPECT_EQ(0, copy(second, region_open(both, BYTES, 0), second, region));
}

/* Each round's worker may be the process's first or its last. */
static void *open_register_and_close(void *settings)
{
	static uint8_t bytes[BYTES];
	struct ucx1_options options;

	options_parse(&options, settings);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct ucx1_worker *worker;
		struct ucx1_mem *mem;

		MUST(ucx1_worker_open(&options, &worker));
		MUST(ucx1_mem_register(worker, bytes, BYTES, round % 2 ? UCX1_MEM_KEEP : 0, &mem));
		MUST(ucx1_worker_close(worker));
		if (round % 2)
			MUST(ucx1_mem_deregister(mem));
	}
	return NULL;
}

TEST(threads_open_register_and_close_at_once)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		MUST(-pthread_create(&threads[i], NULL, open_register_and_close, COMPACT));
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(0, census_of("VmPin:"));
	EXPECT_EQ(0, census_of("domains"));
}

static void *register_region(void *node)
{
	return region_open(node, BYTES, UCX1_MEM_ALL);
}

TEST_F(on, registering_holds_up_no_other_thread_of_the_worker)
{
	pthread_t threads[THREADS];
	struct duo duo;
	long pinned;

	NEED_LAB("hold commands back");
	NEED_DOORBELL();
	duo = duo_open("%s rc_threshold=1m threads=multi", variant->settings);
	duo_exchange(duo, TAGGED, INLINE_BYTES);
	pinned = census_of("VmPin:");
	lab_knob("command_delay_us", HELD_US);
	for (size_t i = 0; i < THREADS; i++)
		MUST(-pthread_create(&threads[i], NULL, register_region, duo.from->node));
	/* Then all have pinned their pages, and wait for the firmware to make their keys. */
	SLEEP_UNTIL(census_of("VmPin:") == pinned + (long)(THREADS * BYTES / 1024));
	duo_exchange(duo, TAGGED, INLINE_BYTES);
	lab_restore();
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

TEST_HARNESS_MAIN
