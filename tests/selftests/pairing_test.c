// SPDX-License-Identifier: GPL-2.0-only
/* Which endpoints pair, and what becomes of work that is posted while they connect. */
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define ID 3
#define COUNT 4
#define EARLY 40

FIXTURE(pairing)
{
	struct node *a, *b;
	struct inbox *at_a, *at_b;
};

FIXTURE_VARIANT(pairing)
{
	const char *settings;
	uint32_t transport;
};

FIXTURE_VARIANT_ADD(pairing, rc) { "transport=rc", UCX1_TRANSPORT_RC };
FIXTURE_VARIANT_ADD(pairing, dc) { "transport=dc", UCX1_TRANSPORT_DC };
FIXTURE_VARIANT_ADD(pairing, shm) { LOCAL, UCX1_TRANSPORT_SHM };

FIXTURE_SETUP(pairing)
{
	NEED_TRANSPORT(variant->settings);
	scene_begin();
	self->a = node_open(LIGHT " close_timeout=300ms %s", variant->settings);
	self->b = node_open(LIGHT " %s", variant->settings);
	self->at_a = inbox_open(self->a, ID);
	self->at_b = inbox_open(self->b, ID);
}

FIXTURE_TEARDOWN(pairing)
{
	scene_end();
}

/* The endpoint that a message on @ep arrives at. */
static struct ucx1_ep *other_end(struct ucx1_ep *ep, struct inbox *inbox)
{
	inbox_clear(inbox);
	POST(ucx1_am_short(ep, ID, 0, NULL, 0));
	WAIT_FOR(inbox->count);
	return inbox->letters[0].ep;
}

TEST_F(pairing, nth_endpoints_pair)
{
	struct link *ab[COUNT], *ba[COUNT];

	for (int i = 0; i < COUNT; i++) {
		ab[i] = link_open(self->a, &self->b->address, UCX1_EP_PAIRED);
		/* These stay out of the count. */
		link_open(self->a, &self->b->address, UCX1_EP_ONE_WAY);
		link_open(self->a, &self->a->address, UCX1_EP_PAIRED);
	}
	for (int i = 0; i < COUNT; i++)
		ba[i] = link_open(self->b, &self->a->address, UCX1_EP_PAIRED);
	for (int i = COUNT - 1; i >= 0; i--) {
		EXPECT_EQ(ba[i]->ep, other_end(ab[i]->ep, self->at_b));
		EXPECT_EQ(ab[i]->ep, other_end(ba[i]->ep, self->at_a));
		EXPECT_EQ(variant->transport, ep_info(ab[i]->ep).transport);
	}
}

static uint64_t queues_held(struct node *node)
{
	return node_info(node).rails ? sysfs_number(node, "queues") : 0;
}

TEST_F(pairing, an_endpoint_that_the_peer_made_first_is_claimed)
{
	struct link *ab = link_open(self->a, &self->b->address, UCX1_EP_PAIRED), *ba;

	EXPECT_EQ(NULL, other_end(ab->ep, self->at_b));
	EXPECT_EQ(1, endpoints_held(self->b));
	EXPECT_EQ(0, node_info(self->b).endpoints);

	ba = link_open(self->b, &self->a->address, UCX1_EP_PAIRED);
	EXPECT_EQ(ba->ep, other_end(ab->ep, self->at_b));
	EXPECT_EQ(ab->ep, other_end(ba->ep, self->at_a));
	EXPECT_EQ(1, endpoints_held(self->b));
	EXPECT_EQ(!is_local(variant->settings), queues_held(self->b));
}

TEST_F(pairing, one_that_is_never_claimed_goes_with_the_peers)
{
	struct link *ab = link_open(self->a, &self->b->address, UCX1_EP_PAIRED);

	other_end(ab->ep, self->at_b);
	MUST(ucx1_ep_close(ab->ep, 0, NULL));
	WAIT_FOR(!endpoints_held(self->b) && !queues_held(self->b));
}

TEST_F(pairing, a_worker_connects_to_itself)
{
	struct link *link = link_open(self->a, &self->a->address, UCX1_EP_PAIRED);

	EXPECT_EQ(link->ep, other_end(link->ep, self->at_a));
	EXPECT_EQ(!is_local(variant->settings), queues_held(self->a));
	EXPECT_EQ(NULL,
		  other_end(ep_open(self->a, &self->a->address, UCX1_EP_ONE_WAY), self->at_a));
}

TEST_F(pairing, an_unused_endpoint_causes_no_traffic)
{
	uint64_t sent, commands;
	struct ucx1_ep *ep;

	NEED_LAB("count commands");
	commands = quiet_commands();
	sent = control_count("sent");
	ep = ep_open(self->a, &self->b->address, 0);
	ep_open(self->a, &self->b->address, 0);
	progress_for(100);
	EXPECT_EQ(UCX1_EP_UNUSED, ep_info(ep).state);
	EXPECT_EQ(0, ep_flush(ep));
	EXPECT_EQ(0, ucx1_ep_close(ep, 0, NULL));
	/* Without a queue there is no data either. */
	EXPECT_EQ(commands, quiet_commands());
	node_close(self->a);
	progress_for(20);
	EXPECT_EQ(sent, control_count("sent"));
}

TEST_F(pairing, only_dc_sends_without_a_handshake)
{
	struct link *link;

	NEED_ADAPTER(variant->settings, "that has a handshake");
	NEED_LAB("drop the handshake");
	lab_knob("drop_ud", UINT32_MAX);
	link = link_open(self->a, &self->b->address, 0);
	POST(ucx1_am_short(link->ep, ID, 0, NULL, 0));
	progress_for(100);
	EXPECT_EQ(variant->transport == UCX1_TRANSPORT_DC, self->at_b->count);
	lab_knob("drop_ud", 0);
	WAIT_FOR(self->at_b->count == 1);
}

/* A link whose handshake does not arrive until lab_restore(). */
static struct link *held_link(struct node *from, struct node *to)
{
	struct link *link;

	lab_knob("delay_us", HELD_US);
	link = link_open(from, &to->address, UCX1_EP_PAIRED);
	for (int i = 0; i < EARLY; i++)
		MUST(ucx1_am_short(link->ep, ID, i, NULL, 0));
	return link;
}

TEST_F(pairing, early_work_is_replayed_in_order_and_flushed)
{
	struct region *remote = region_open(self->b, 4096, UCX1_MEM_ALL);
	uint64_t value = 0x1234, seen = 0;
	struct request flush;
	struct link *link;

	NEED_ADAPTER(variant->settings, "that has a handshake");
	NEED_LAB("hold the handshake back");
	link = held_link(self->a, self->b);
	MUST(ucx1_put_short(link->ep, &value, sizeof(value), remote->address, remote->rkey));
	MUST(ucx1_get_copy(link->ep, &seen, sizeof(seen), remote->address, remote->rkey, NULL));
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(link->ep, 0, request_init(&flush)));
	progress_for(30);
	EXPECT_EQ(UCX1_EP_CONNECTING, ep_info(link->ep).state);
	EXPECT_EQ(EARLY + 2, ep_info(link->ep).queued);
	EXPECT_EQ(0, flush.calls);

	lab_restore();
	for (int i = EARLY; i < 4 * EARLY; i++)
		POST(ucx1_am_short(link->ep, ID, i, NULL, 0));
	EXPECT_EQ(0, await(&flush.completion));
	EXPECT_EQ(value, seen);
	WAIT_FOR(self->at_b->count >= 4 * EARLY);
	EXPECT_TRUE(inbox_in_order(self->at_b, 4 * EARLY));
}

TEST_F(pairing, a_close_while_connecting_delivers_first)
{
	struct request close;

	NEED_LAB("hold the handshake back");
	ASSERT_EQ(UCX1_IN_PROGRESS,
		  ucx1_ep_close(held_link(self->b, self->a)->ep, 0, request_init(&close)));
	progress_for(30);
	lab_restore();
	EXPECT_EQ(0, await(&close.completion));
	WAIT_FOR(self->at_a->count >= EARLY);
	EXPECT_TRUE(inbox_in_order(self->at_a, EARLY));
}

TEST_F(pairing, a_cancel_or_a_timeout_while_connecting_sends_nothing)
{
	struct request cancelled, timed_out;

	NEED_ADAPTER(variant->settings, "that has a handshake");
	NEED_LAB("hold the handshake back");
	MUST(ucx1_ep_close(held_link(self->a, self->b)->ep, UCX1_CANCEL, request_init(&cancelled)));
	MUST(ucx1_ep_close(held_link(self->a, self->b)->ep, 0, request_init(&timed_out)));
	EXPECT_EQ(0, await(&cancelled.completion));
	EXPECT_EQ(-ETIMEDOUT, await(&timed_out.completion));

	/* The requests that were on their way leave nothing behind. */
	lab_restore();
	progress_for(50);
	WAIT_FOR(!endpoints_held(self->b) && !queues_held(self->b));
	EXPECT_EQ(0, endpoints_held(self->a));
	EXPECT_EQ(0, self->at_b->count);
}

TEST_F(pairing, a_message_for_an_endpoint_that_is_gone_names_no_other)
{
	struct link *ab, *ba, *next;

	pair_open(self->a, self->b, &ab, &ba);
	ASSERT_EQ(ba->ep, other_end(ab->ep, self->at_b));
	inbox_clear(self->at_b);

	self->b->stopped = true;
	POST(ucx1_am_short(ab->ep, ID, 0, NULL, 0));
	ASSERT_EQ(0, ep_flush(ab->ep));
	ASSERT_EQ(0, ucx1_ep_close(ba->ep, 0, NULL));
	next = link_open(self->b, &self->a->address, UCX1_EP_PAIRED);
	self->b->stopped = false;

	WAIT_FOR(self->at_b->count);
	EXPECT_EQ(NULL, self->at_b->letters[0].ep);
	EXPECT_EQ(0, node_info(self->b).dropped);
	EXPECT_EQ(-ESHUTDOWN, link_await_error(ab));
	EXPECT_EQ(0, next->errors);
}

TEST_F(pairing, an_other_end_that_is_gone_is_reported_as_removed)
{
	struct link *ba;

	ASSERT_EQ(0, ucx1_ep_close(ep_open(self->a, &self->b->address, 0), 0, NULL));
	ba = link_open(self->b, &self->a->address, UCX1_EP_PAIRED);
	EXPECT_EQ(-ESHUTDOWN, link_await_error(ba));
	EXPECT_TRUE(MENTIONS(ba->reason, "removed"));
}

TEST_HARNESS_MAIN
