// SPDX-License-Identifier: GPL-2.0-only
/* What an ordinary user can do within a memlock limit. */
#include "common/duo.h"
#include "common/loads.h"
#include "common/transports.h"

#define USUAL_LIMIT MIB(8)
#define LARGE MIB(24)
#define TINY \
	"segment_size=256 receive_buffers=4 cq_entries=256 cqe_size=64 send_depth=64 window=off"

static size_t pinned(void)
{
	return KIB(proc_number("/proc/self/status", "VmPin:"));
}

static void send_far_more(struct child *parent, void *settings)
{
	uint8_t *source = map_pages(LARGE), *target = map_pages(LARGE);
	struct node *from;
	struct duo duo;

	drop_privileges(USUAL_LIMIT);
	from = node_open("%s", (const char *)settings);
	duo = duo_between(from, node_open("%s", (const char *)settings), 0);
	weave(source, LARGE, 1);
	duo_carry(duo, source, target, LARGE);
	CHECK(is_woven(target, LARGE, 1));
	CHECK(node_info(from).cache_bytes <= USUAL_LIMIT / 4);
	fixture_end();
	CHECK_EQ(0, pinned());
}

TEST_F_TIMEOUT(on, message_far_larger_than_the_limit, BULK_TIMEOUT_S)
{
	EXPECT_EQ(0, child_run(send_far_more, variant->settings));
}

static void work_with_nothing_to_spare(struct child *parent, void *settings)
{
	struct duo duo = duo_open("%s", (const char *)settings);
	struct region *region = region_open(duo.to->node, KIB(256), UCX1_MEM_ALL);
	struct payload *target = payload_open(UCX1_CONTIGUOUS, KIB(256));
	struct job job = {};

	/* Queues and bounce buffers are made on first use. */
	duo.from->remote = (struct ucx1_remote) { region->address, region->rkey };
	for (int i = 0; i < 20; i++) {
		duo_exchange(duo, SYNCHRONOUS, COPIED_BYTES);
		duo_exchange((struct duo) { duo.to, duo.from }, SYNCHRONOUS, COPIED_BYTES);
	}
	progress_for(50);
	drop_privileges(pinned());

	for (int i = 0; i < MESSAGE_KINDS * LENGTHS; i++) {
		in_case("%s, %zu bytes", kind_names[i / LENGTHS], each_length[i % LENGTHS]);
		duo_exchange(duo, i / LENGTHS, each_length[i % LENGTHS]);
	}
	side_send(duo.from, PUT, payload_woven(UCX1_CONTIGUOUS, KIB(256), 1), &job);
	CHECK_EQ(0, JOB_AWAIT(&job));
	side_send(duo.from, GET, target, &job);
	CHECK_EQ(0, JOB_AWAIT(&job));
	CHECK(payload_holds(target, KIB(256), 1));
	CHECK_EQ(0, node_info(duo.from->node).cache_entries);
}

TEST_F(on, requests_are_copied_when_nothing_can_be_pinned)
{
	EXPECT_EQ(0, child_run(work_with_nothing_to_spare, variant->settings));
}

static void live_in_64_kib(struct child *parent, void *settings)
{
	struct ucx1_options options;
	struct ucx1_worker *worker;
	struct node *node;
	struct side *side;

	drop_privileges(KIB(64));
	options_parse(&options, settings);
	CHECK_EQ(-ENOMEM, ucx1_worker_open(&options, &worker));
	CHECK(strstr(ucx1_last_error(), "(RLIMIT_MEMLOCK) of 64 KiB"));
	CHECK(strstr(ucx1_last_error(), "this needs"));
	CHECK_EQ(0, pinned());

	node = node_open("%s " TINY, (const char *)settings);
	side = side_open(node, &node->address, 0);
	for (enum traffic kind = TAGGED; kind <= ACTIVE; kind++) {
		duo_exchange((struct duo) { side, side }, kind, COPIED_BYTES);
		duo_exchange((struct duo) { side, side }, kind, KIB(128));
	}
	node_close(node);
	CHECK_EQ(0, pinned());
}

TEST_F(on, tiny_limit_is_named_and_a_tiny_worker_fits)
{
	EXPECT_EQ(0, child_run(live_in_64_kib, variant->settings));
}

static void echo(struct child *parent, void *settings)
{
	struct node *node = node_open("%s", (const char *)settings);
	struct address address;
	struct side *side;

	child_send(parent, &node->address, sizeof(address));
	child_receive(parent, &address, sizeof(address));
	side = side_open(node, &address, 0);
	for (;;) {
		struct payload *payload = payload_open(UCX1_CONTIGUOUS, COPIED_BYTES);
		struct job job = {};

		side_receive(side, TAGGED, payload, &job);
		CHECK_EQ(0, JOB_AWAIT(&job));
		side_send(side, SYNCHRONOUS, payload, &job);
		CHECK_EQ(0, JOB_AWAIT(&job));
	}
}

TEST_F(on, idle_worker_with_one_peer_pins_2_mib_at_most)
{
	struct child child = child_start(echo, (void *)variant->settings);
	struct node *node = node_open("%s", variant->settings);
	struct payload *payload = payload_open(UCX1_CONTIGUOUS, COPIED_BYTES);
	struct address address;
	struct side *side;

	child_receive(&child, &address, sizeof(address));
	child_send(&child, &node->address, sizeof(address));
	side = side_open(node, &address, 0);
	for (int i = 0; i < 12; i++) {
		struct job job = {};

		side_send(side, SYNCHRONOUS, payload, &job);
		ASSERT_EQ(0, JOB_AWAIT(&job));
		side_receive(side, TAGGED, payload, &job);
		ASSERT_EQ(0, JOB_AWAIT(&job));
	}
	progress_for(20);
	/* The module's rings are charged like registered memory. */
	EXPECT_LT(0, pinned());
	EXPECT_GE(MIB(2), pinned());
	child_signal(&child, SIGKILL);
}

TEST_HARNESS_MAIN
