// SPDX-License-Identifier: GPL-2.0-only
/* A window shows a peer exactly the bytes that it is bound to, and only while it is. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/bare.h"
#include "common/gids.h"
#include "kselftest_harness.h"

#define REFUSED MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR
#define FLUSHED MLX5_CQE_SYNDROME_WR_FLUSH_ERR
#define BYTES (1 << 20)
#define OFFSET 3001 /* so that the range crosses a page */
#define LENGTH 2000
#define LAPS 300 /* more than the ring has blocks, and a key has tags */

static struct raw *domain;
static struct bare *owner, *peer;
static struct bare_queue keys;
static struct bare_window window;
static uint8_t *memory;
static uint32_t region;
static struct bare_range offer;

FIXTURE(window)
{
	bool moved;
};

FIXTURE_SETUP(window)
{
	scene_begin();
	domain = raw_domain();
	owner = bare_open_in(domain);
	peer = bare_open();
	keys = bare_key_queue(owner);
	window = bare_window(owner, BYTES);
	memory = mmap(NULL, BYTES + getpagesize(), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pattern_fill(memory, BYTES + getpagesize(), 1);
	/* It starts within a page, and has no rights. */
	offer = (struct bare_range) { memory + OFFSET,
				      bare_register(owner, memory + 1, BYTES, 0, &region), LENGTH };
}

FIXTURE_TEARDOWN(window)
{
	bare_end();
	if (self->moved)
		gids_restore();
}

static int bind_to(struct bare_range range)
{
	struct bare_wqe wqe = bare_bind(&window, range);

	return bare_run(&keys, &wqe);
}

static int revoke_window(void)
{
	struct bare_wqe wqe = bare_revoke(&window);

	return bare_run(&keys, &wqe);
}

static int read_at(long offset, uint32_t length)
{
	const uint8_t *start = window.shown.address;

	return bare_read(peer, owner,
			 (struct bare_range) { start + offset, window.shown.key, length });
}

static bool shows_offer(void)
{
	memset(peer->memory, 0, BARE_BYTES);
	return !read_at(0, offer.length) && !memcmp(peer->memory, offer.address, offer.length);
}

TEST_F(window, it_shows_its_bytes_and_no_others)
{
	EXPECT_EQ(REFUSED, read_at(0, 1));
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_TRUE(shows_offer());
	EXPECT_EQ(REFUSED, read_at(-1, 1));
	EXPECT_EQ(REFUSED, read_at(LENGTH, 1));
	EXPECT_EQ(REFUSED, read_at(0, LENGTH + 1));
	EXPECT_EQ(REFUSED, bare_read(peer, owner, offer));
	ASSERT_EQ(0, revoke_window());
	EXPECT_EQ(REFUSED, read_at(0, 1));
	EXPECT_EQ(0, revoke_window());
}

TEST_F(window, a_bind_ends_the_one_before)
{
	struct bare_range old;

	ASSERT_EQ(0, bind_to(offer));
	old = window.shown;
	offer.address = memory + BYTES / 2;
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_TRUE(shows_offer());
	EXPECT_EQ(REFUSED, bare_read(peer, owner, old));
	old.address = window.shown.address;
	EXPECT_EQ(REFUSED, bare_read(peer, owner, old));
}

TEST_F(window, it_is_as_long_as_it_says_at_any_alignment)
{
	ASSERT_GE(window.most, BYTES);
	ASSERT_EQ(0, bind_to((struct bare_range) { memory + 1, offer.key, BYTES }));
	ASSERT_EQ(0, read_at(BYTES - LENGTH, LENGTH));
	EXPECT_EQ(0, memcmp(peer->memory, memory + 1 + BYTES - LENGTH, LENGTH));
	EXPECT_GE(bare_window(owner, UINT32_MAX).most, BYTES);
}

TEST_F(window, binding_costs_no_command_and_pins_nothing)
{
	uint64_t commands = in_lab() ? quiet_commands() : 0;
	long pinned = census_of("VmPin:");

	for (int i = 0; i < LAPS; i++) {
		ASSERT_EQ(0, revoke_window());
		ASSERT_EQ(0, bind_to(offer));
	}
	EXPECT_EQ(pinned, census_of("VmPin:"));
	if (in_lab())
		EXPECT_EQ(commands, quiet_commands());
	EXPECT_TRUE(shows_offer());
}

TEST_F(window, a_batch_completes_in_order_under_the_queues_id)
{
	struct bare_wqe batch[3] = { { MLX5_OPCODE_NOP, .segments = 1 } };
	static const uint16_t starts[] = { 0, 1, 4 };

	batch[1] = bare_bind(&window, offer);
	batch[2] = bare_revoke(&window);
	for (size_t i = 0; i < ARRAY_SIZE(batch); i++)
		bare_write(&keys, &batch[i]);
	bare_ring(&keys);
	if (device_has(UCX1_CAP_RING_COMMAND))
		EXPECT_TRUE(bare_has_completion(owner));
	for (size_t i = 0; i < ARRAY_SIZE(batch); i++) {
		ASSERT_EQ(0, bare_await(owner));
		EXPECT_EQ(keys.queue.id, be32toh(owner->cq[i].srqn_uidx));
		EXPECT_EQ(starts[i], be16toh(owner->cq[i].wqe_counter));
	}
	EXPECT_EQ(getpagesize(), keys.queue.blocks * UCX1_SEND_BLOCK);
}

TEST_F(window, it_shows_a_region_of_the_domains_file_until_that_goes)
{
	struct ucx1_ioc_register cmd = { .address = (uintptr_t)memory, .length = BYTES };

	ASSERT_EQ(0, CALL(domain, REGISTER, &cmd));
	offer.key = cmd.out_key;
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_TRUE(shows_offer());
	raw_drop(domain);
	EXPECT_EQ(REFUSED, read_at(0, 1));
}

/* With a copy of the start of the memory. */
static int make_dmabuf(void)
{
	struct udmabuf_create create = { memfd_create("dmabuf", MFD_ALLOW_SEALING), .size = BYTES };
	int device = open("/dev/udmabuf", O_RDWR), fd;

	if (write(create.memfd, memory, BYTES) != BYTES ||
	    fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK))
		FAIL("cannot fill a file: %m");
	fd = MUST(ioctl(device, UDMABUF_CREATE, &create));
	close(device);
	close(create.memfd);
	return fd;
}

TEST_F(window, it_shows_a_dmabuf)
{
	struct ucx1_ioc_register cmd = { .access = UCX1_REGION_DMABUF,
					 .address = (uintptr_t)memory,
					 .length = BYTES };

	if (!device_has(UCX1_CAP_DMABUF) || access("/dev/udmabuf", W_OK))
		SKIP(return, "needs udmabuf, and a device for dma-bufs");
	cmd.dmabuf_fd = make_dmabuf();
	ASSERT_EQ(0, CALL(domain, REGISTER, &cmd));
	close(cmd.dmabuf_fd);
	offer.key = cmd.out_key;
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_TRUE(shows_offer());
}

TEST_F(window, it_outlasts_its_region_but_shows_nothing_of_it)
{
	ASSERT_EQ(0, bind_to(offer));
	ASSERT_EQ(0, CALL_ON(owner->raw, DEREGISTER, region));
	EXPECT_EQ(REFUSED, read_at(0, 1));
	ASSERT_EQ(0, revoke_window());
	offer.key = bare_register(owner, memory, BYTES, 0, NULL);
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_TRUE(shows_offer());
}

TEST_F(window, it_shows_nothing_of_a_region_that_has_been_released)
{
	uint8_t *idle = raw_map(owner->raw, &owner->raw->open.out_idle, PROT_WRITE);

	offer.key = bare_register(owner, memory, BYTES, UCX1_REGION_WATCH, &region);
	ASSERT_EQ(0, bind_to(offer));
	ASSERT_TRUE(shows_offer());
	idle[region] = 1;
	munmap(memory, BYTES);
	EXPECT_EQ(REFUSED, read_at(0, 1));
	munmap(idle, owner->raw->open.out_idle.length);
}

TEST_F(window, deregistering_revokes_it)
{
	ASSERT_EQ(0, bind_to(offer));
	ASSERT_EQ(0, CALL_ON(owner->raw, DEREGISTER, window.handle));
	EXPECT_EQ(REFUSED, read_at(0, 1));
	EXPECT_NE(0, bind_to(offer));
}

TEST_F(window, its_contexts_end_revokes_it)
{
	struct ucx1_ioc_register cmd = { .address = (uintptr_t)memory, .length = BYTES };
	struct bare *sibling = bare_open_in(domain);

	ASSERT_EQ(0, CALL(domain, REGISTER, &cmd));
	offer.key = cmd.out_key;
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_EQ(0, bare_read(peer, sibling, window.shown));
	ASSERT_EQ(0, CALL(owner->raw, CLOSE, &(struct ucx1_ioc_plain) {}));
	EXPECT_EQ(REFUSED, bare_read(peer, sibling, window.shown));
}

TEST_F(window, a_bad_wqe_fails_the_key_queue_alone_until_it_is_reset)
{
	struct bare_wqe bad = bare_revoke(&window), good;

	ASSERT_EQ(0, bind_to(offer));
	good = bare_revoke(&window);
	bad.segments = 2;
	bare_write(&keys, &bad);
	bare_write(&keys, &good);
	bare_ring(&keys);
	EXPECT_NE(0, bare_await(owner));
	EXPECT_EQ(FLUSHED, bare_await(owner));
	EXPECT_TRUE(shows_offer());

	bare_reset(&keys);
	ASSERT_EQ(0, revoke_window());
	EXPECT_EQ(REFUSED, read_at(0, 1));
}

TEST_F(window, the_key_queue_outlasts_the_address)
{
	uint32_t changes = owner->raw->status->address_changes;

	if (!on_ethernet() || !in_guest())
		SKIP(return, "needs a guest on RoCE");
	self->moved = true;
	shell("ip address flush dev rdma0");
	SLEEP_UNTIL(owner->raw->status->address_changes != changes);
	EXPECT_EQ(0, bind_to(offer));
	EXPECT_EQ(0, revoke_window());

	gids_restore();
	bare_reset(&keys);
	ASSERT_EQ(0, bind_to(offer));
	EXPECT_EQ(0, bare_read(bare_open(), bare_open_in(domain), window.shown));
}

TEST_F(window, the_commands_check_their_arguments)
{
	struct ucx1_ioc_query_quota before = { .quota = UCX1_QUOTA_KEYS }, after = before;

	EXPECT_EQ(-EINVAL, CALL(owner->raw, CREATE_WINDOW, &(struct ucx1_ioc_create_window) {}));
	EXPECT_EQ(-EEXIST, CALL(owner->raw, CREATE_KEY_QUEUE, &(struct ucx1_ioc_create_queue) {}));
	EXPECT_EQ(-EINVAL, CALL(peer->raw, CREATE_KEY_QUEUE,
				&(struct ucx1_ioc_create_queue) { .reserved = 1 }));
	ASSERT_EQ(0, CALL(owner->raw, QUERY_QUOTA, &before));
	bare_window(owner, 1);
	ASSERT_EQ(0, CALL(owner->raw, QUERY_QUOTA, &after));
	EXPECT_EQ(before.out_used + 1, after.out_used);
}

TEST_HARNESS_MAIN
