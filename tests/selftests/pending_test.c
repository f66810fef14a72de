// SPDX-License-Identifier: GPL-2.0-only
/* Queuing for a DCI, ring space or credits. */
#include "common/rig.h"
#include "kselftest_harness.h"

#define ITEMS 6

/* clang-format off */
FIXTURE(pending) {};

FIXTURE_VARIANT(pending)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(pending, rc) { RC };
FIXTURE_VARIANT_ADD(pending, dcs_quota) { DCS_QUOTA " dci_count=1" };
FIXTURE_VARIANT_ADD(pending, dcs) { DCS " dci_count=1" };
FIXTURE_VARIANT_ADD(pending, rand) { RAND " dci_count=1" };
FIXTURE_VARIANT_ADD(pending, shm) { LOCAL };
/* clang-format on */

FIXTURE_SETUP(pending)
{
	NEED_TRANSPORT(variant->settings);
	NEED_WAITING_PUTS(variant->settings);
	fixture_begin();
}

FIXTURE_TEARDOWN(pending)
{
	fixture_end();
}

/* Sends one message when its turn comes. */
struct item {
	struct ucx1_pending pending;
	const struct rig *rig;
	uint64_t header;
	unsigned int ends;
	int status;
};

static int resume_item(struct ucx1_pending *pending, int status)
{
	struct item *item = (struct item *)pending;

	item->status = status ?: rig_send(item->rig, item->header);
	item->ends += item->status != -EAGAIN;
	return item->status;
}

static int queue_item(struct item *item, const struct rig *rig, uint64_t header)
{
	*item = (struct item) { .pending.resume = resume_item, .rig = rig, .header = header };
	return ucx1_ep_queue(rig->ep, &item->pending);
}

TEST_F(pending, refused_while_a_send_could_go)
{
	struct rig rig = rig_open("%s", variant->settings);
	struct item item;

	EXPECT_EQ(-EBUSY, queue_item(&item, &rig, 0));
	MUST(rig_put(&rig, 0, 1));
	EXPECT_EQ(-EBUSY, queue_item(&item, &rig, 0));
	rig_fill(&rig);
	MUST(ep_flush(rig.ep));
	EXPECT_EQ(-EBUSY, queue_item(&item, &rig, 0));
	EXPECT_EQ(0, ep_info(rig.ep).queued);
	progress_for(1);
	EXPECT_EQ(0, item.ends);
}

/* Credits run out too, so items wait first for the ring and then for grants. */
TEST_F(pending, served_in_order_and_never_overtaken)
{
	struct rig rig = rig_open("%s window=4", variant->settings);
	struct item items[100];

	rig_fill(&rig);
	for (size_t i = 0; i < ARRAY_SIZE(items); i++)
		ASSERT_EQ(0, queue_item(&items[i], &rig, i));
	EXPECT_EQ(ARRAY_SIZE(items), ep_info(rig.ep).queued);
	/* A put needs no credit, so only the line holds it back. */
	POST(rig_put(&rig, 1, 1));
	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		EXPECT_EQ(1, items[i].ends);
		EXPECT_EQ(0, items[i].status);
	}
	WAIT_FOR(rig.inbox->count >= ARRAY_SIZE(items));
	EXPECT_TRUE(inbox_in_order(rig.inbox, ARRAY_SIZE(items)));
	EXPECT_EQ(0, ep_info(rig.ep).queued);
}

struct taken {
	struct ucx1_pending *items[ITEMS];
	size_t count;
};

static void take(struct ucx1_pending *pending, void *arg)
{
	struct taken *taken = arg;

	if (taken->count == ITEMS)
		FAIL("a purge hands over too many items");
	taken->items[taken->count++] = pending;
}

TEST_F(pending, purge_takes_one_endpoints_items)
{
	struct rig purged = rig_open("%s", variant->settings);
	struct rig kept = rig_sibling(&purged);
	struct item mine[ITEMS], others[ITEMS];
	struct taken taken = {};

	rig_fill(&purged);
	rig_fill(&kept);
	for (size_t i = 0; i < ITEMS; i++) {
		ASSERT_EQ(0, queue_item(&mine[i], &purged, 100));
		ASSERT_EQ(0, queue_item(&others[i], &kept, i));
	}
	ASSERT_EQ(ITEMS, ucx1_ep_purge(purged.ep, take, &taken));
	EXPECT_EQ(0, ucx1_ep_purge(purged.ep, take, &taken));
	WAIT_FOR(kept.inbox->count >= ITEMS);
	POST(rig_send(&purged, ITEMS));
	WAIT_FOR(kept.inbox->count > ITEMS);
	EXPECT_TRUE(inbox_in_order(kept.inbox, ITEMS + 1));
	for (size_t i = 0; i < ITEMS; i++) {
		EXPECT_EQ(&mine[i].pending, taken.items[i]);
		EXPECT_EQ(0, mine[i].ends);
	}
}

TEST_F(pending, purge_leaves_a_flush_to_finish)
{
	struct rig rig = rig_open("%s", variant->settings);
	unsigned int puts = rig_fill(&rig);
	struct taken taken = {};
	struct request flush;
	struct item item;

	ASSERT_EQ(0, queue_item(&item, &rig, 0));
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(rig.ep, 0, request_init(&flush)));
	EXPECT_EQ(1, ucx1_ep_purge(rig.ep, take, &taken));
	EXPECT_EQ(0, await(&flush.completion));
	EXPECT_EQ(puts, rig_word(&rig, 0));
	EXPECT_EQ(0, item.ends);
}

static int put_step(struct stream *stream)
{
	return rig_put(&stream->rig, 0, 1);
}

/* Plain dcs lets an endpoint keep its DCI for as long as it stays busy. */
TEST_F(pending, endpoints_take_turns)
{
	struct rig rig = rig_open("%s cq_entries=256", variant->settings);
	bool fair = !strstr(variant->settings, "=dcs ");
	struct stream streams[5];
	unsigned int ends = 0;

	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		streams[i] = (struct stream) { .rig = rig_sibling(&rig),
					       .step = put_step,
					       .total = 800 };
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		stream_start(&streams[i]);
	WAIT_FOR(streams[0].ends + streams[1].ends + streams[2].ends + streams[3].ends +
		 streams[4].ends);
	for (size_t i = 0; fair && i < ARRAY_SIZE(streams); i++)
		EXPECT_GE(streams[i].taken, 400);
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		WAIT_FOR(streams[i].ends);
		EXPECT_EQ(800, streams[i].taken);
		ends += streams[i].ends;
	}
	EXPECT_EQ(ARRAY_SIZE(streams), ends);
}

TEST_F(pending, endpoint_without_credits_holds_up_no_other)
{
	struct rig starved = rig_open("%s window=4", variant->settings);
	struct rig healthy = rig_between(starved.sender, node_open(SMALL " %s", variant->settings));
	struct stream first = { .rig = starved, .total = 10 };
	struct stream second = { .rig = healthy, .total = 100 };

	starved.receiver->stopped = true;
	stream_start(&first);
	stream_start(&second);
	WAIT_FOR(healthy.inbox->count == 100);
	EXPECT_EQ(4, first.taken);
	starved.receiver->stopped = false;
	WAIT_FOR(starved.inbox->count == 10);
	EXPECT_TRUE(inbox_in_order(starved.inbox, 10));
}

static int close_step(struct stream *stream)
{
	return ucx1_ep_close(stream->rig.ep, UCX1_CANCEL, NULL);
}

TEST_F(pending, item_may_close_its_endpoint)
{
	struct rig rig = rig_open("%s", variant->settings);
	struct rig other = rig_sibling(&rig);
	struct stream closer = { .rig = rig, .total = 1 };
	struct item behind, elsewhere;

	rig_fill(&rig);
	rig_fill(&other);
	stream_start(&closer);
	closer.step = close_step;
	ASSERT_EQ(0, queue_item(&behind, &rig, 100));
	ASSERT_EQ(0, queue_item(&elsewhere, &other, 0));
	WAIT_FOR(behind.ends && rig.inbox->count);
	EXPECT_EQ(1, closer.ends);
	EXPECT_EQ(0, closer.status);
	EXPECT_EQ(1, behind.ends);
	EXPECT_EQ(-ECANCELED, behind.status);
	EXPECT_TRUE(inbox_in_order(rig.inbox, 1));
}

TEST_HARNESS_MAIN
