// SPDX-License-Identifier: GPL-2.0-only
/* Flow control. Where the adapter's timeout is set to FOR_EVER, only the protocol can recover. */
#include "common/rig.h"
#include "kselftest_harness.h"

#define WINDOW 8
#define FOR_EVER "ack_timeout=100s"

/* clang-format off */
FIXTURE(credits) {};

FIXTURE_VARIANT(credits)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(credits, rc) { RC " window=8" };
FIXTURE_VARIANT_ADD(credits, dc) { DC " window=8" };
/* clang-format on */

FIXTURE_SETUP(credits)
{
	NEED_TRANSPORT(variant->settings);
	fixture_begin();
}

FIXTURE_TEARDOWN(credits)
{
	fixture_end();
}

/* Sends to a stopped receiver until only credits can be what is lacking. Returns how many. */
static unsigned int spend_credits(const struct rig *rig, uint64_t first)
{
	unsigned int sent = 0;

	rig->receiver->stopped = true;
	while (sent <= 4 * WINDOW && !rig_send(rig, first + sent)) {
		MUST(ep_flush(rig->ep));
		sent++;
	}
	return sent;
}

static void expect_traffic(const struct rig *rig, unsigned int first, unsigned int total)
{
	struct stream stream = { .rig = *rig, .taken = first, .total = total };

	rig->receiver->stopped = false;
	stream_start(&stream);
	WAIT_FOR(rig->inbox->count >= total);
	if (!inbox_in_order(rig->inbox, total) || rig->link->errors)
		FAIL("messages were lost, or the endpoint failed");
}

TEST_F(credits, only_messages_spend_them)
{
	struct rig rig = rig_open("%s", variant->settings);
	uint32_t left = WINDOW;

	NEED_ATOMICS();
	rig.receiver->stopped = true;
	for (enum form form = 0; form < FORMS; form++) {
		struct transfer transfer = { form, 0, 8, .header = form };

		MUST(rig_transfer(&rig, &transfer, NULL));
		left -= is_message(form);
		EXPECT_EQ(left, ep_info(rig.ep).credits);
	}
	EXPECT_EQ(left, spend_credits(&rig, WINDOW - left));
	for (enum form form = 0; form < FORMS; form++)
		EXPECT_EQ(is_message(form),
			  rig_transfer(&rig, &(struct transfer) { form, 0, 8 }, NULL) == -EAGAIN);
	EXPECT_EQ(0, rig_add(&rig, 0, NULL));
	EXPECT_EQ(0, ep_flush(rig.ep));
	EXPECT_EQ(WINDOW, ep_info(rig_sibling(&rig).ep).credits);
	expect_traffic(&rig, WINDOW, 100);
}

TEST_F(credits, can_be_switched_off)
{
	struct rig rig = rig_open("%s window=off segment_size=1k", variant->settings);

	EXPECT_EQ(4 * WINDOW + 1, spend_credits(&rig, 0));
	expect_traffic(&rig, 4 * WINDOW + 1, 1000);
	EXPECT_EQ(0, node_info(rig.sender).credit_requests);
	EXPECT_EQ(0, node_info(rig.receiver).grants_sent);
}

TEST_F(credits, asked_for_at_half_the_window)
{
	struct rig rig = rig_open("%s", variant->settings);
	uint64_t sent = 0;

	/* The request goes with the first message beyond the half, and wins that half back. */
	MUST(rig_send(&rig, sent++));
	for (uint64_t round = 1; round <= 3; round++) {
		for (int i = 0; i < WINDOW / 2; i++) {
			EXPECT_EQ(round - 1, node_info(rig.sender).credit_requests);
			MUST(rig_send(&rig, sent++));
		}
		WAIT_FOR(node_info(rig.sender).grants_received == round);
		EXPECT_EQ(round, node_info(rig.sender).credit_requests);
		EXPECT_EQ(round, node_info(rig.receiver).grants_sent);
		EXPECT_EQ(WINDOW - 1, ep_info(rig.ep).credits);
	}
	EXPECT_TRUE(inbox_in_order(rig.inbox, sent));
	EXPECT_EQ(0, node_info(rig.sender).received);
}

TEST_F(credits, dropped_messages_give_them_back)
{
	struct rig rig = rig_open("%s", variant->settings);

	for (int i = 0; i < 10 * WINDOW; i++)
		POST(ucx1_am_short(rig.ep, RIG_ID + 1, 0, NULL, 0));
	WAIT_FOR(node_info(rig.receiver).dropped == 10 * WINDOW);
}

TEST_F(credits, smallest_window)
{
	struct rig rig = rig_open("%s window=2", variant->settings);

	EXPECT_EQ(2, spend_credits(&rig, 0));
	expect_traffic(&rig, 2, 300);
}

TEST_F(credits, full_receiver_never_fails_an_endpoint)
{
	struct rig rig = rig_open("%s window=off receive_buffers=4 rnr_delay=10us rnr_retries=0",
				  variant->settings);
	uint64_t naks = in_lab() ? lab_count("rnr_naks") : 0;
	struct request flush;

	rig.receiver->stopped = true;
	for (uint64_t i = 0; i < 20; i++)
		MUST(rig_send(&rig, i));
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(rig.ep, 0, request_init(&flush)));
	/* More refusals than any count of retries that an adapter can be given. */
	if (in_lab())
		WAIT_FOR(lab_count("rnr_naks") > naks + 8);
	progress_for(20);
	EXPECT_EQ(0, flush.calls);
	EXPECT_EQ(UCX1_EP_READY, ep_info(rig.ep).state);
	expect_traffic(&rig, 20, 40);
	EXPECT_EQ(0, await(&flush.completion));
}

/* clang-format off */
FIXTURE(grants) {};
/* clang-format on */

FIXTURE_SETUP(grants)
{
	NEED_DC();
	fixture_begin();
}

FIXTURE_TEARDOWN(grants)
{
	fixture_end();
}

TEST_F(grants, need_no_endpoint_and_no_free_dci)
{
	struct rig rig = rig_open(DCS " window=8 dci_count=1 " FOR_EVER), back;

	expect_traffic(&rig, 0, 50);
	EXPECT_EQ(0, node_info(rig.receiver).endpoints);

	/* The receiver's only DCI is stuck on a third worker, with a line behind it. */
	back = rig_between(rig.receiver,
			   node_open(SMALL " " DC " receive_buffers=4 rnr_delay=491ms"));
	back.receiver->stopped = true;
	for (uint64_t i = 0; i < WINDOW; i++)
		MUST(rig_send(&back, i));
	rig_fill(&back);
	expect_traffic(&rig, 50, 100);
	EXPECT_EQ(0, node_info(rig.receiver).dci_resets);
}

TEST_F(grants, requests_repeat_and_stale_grants_add_nothing)
{
	struct rig rig = rig_open(DC " window=8");
	struct ucx1_worker_info info;

	ASSERT_EQ(WINDOW, spend_credits(&rig, 0));
	WAIT_FOR(node_info(rig.sender).credit_requests >= 3);
	rig.receiver->stopped = false;
	WAIT_FOR(ep_info(rig.ep).credits);
	progress_for(10);
	info = node_info(rig.sender);
	EXPECT_EQ(info.credit_requests, node_info(rig.receiver).grants_sent);
	EXPECT_GE(info.stale_grants, 1);
	ASSERT_EQ(WINDOW / 2, spend_credits(&rig, WINDOW));
	expect_traffic(&rig, WINDOW + WINDOW / 2, 100);
}

/* Lets the stopped receiver answer into a fabric that loses everything. */
static void lose_grant(const struct rig *rig)
{
	uint64_t sent = node_info(rig->receiver).grants_sent;

	rig->sender->stopped = true;
	rig->receiver->stopped = false;
	lab_knob("drop_next", UINT64_MAX);
	WAIT_FOR(node_info(rig->receiver).grants_sent > sent);
	lab_knob("drop_next", 0);
	rig->sender->stopped = false;
}

/* Without progress, so that no request is repeated meanwhile. */
static void send_burst(const struct rig *rig, unsigned int count)
{
	for (uint64_t i = 0; i < count; i++)
		MUST(rig_send(rig, i));
}

TEST_F(grants, lost_one_is_made_good_within_100_ms)
{
	struct rig rig;

	NEED_LAB("lose a grant");
	rig = rig_open(DC " window=8 " FOR_EVER);
	send_burst(&rig, WINDOW);
	lose_grant(&rig);
	ASSERT_EQ(-EAGAIN, rig_send(&rig, WINDOW));
	/* The adapter answers at once, so a slow machine only needs its turns. */
	progress_for(90);
	for (int turn = 0; turn < 1000; turn++)
		progress_all();
	EXPECT_EQ(WINDOW / 2, ep_info(rig.ep).credits);
	expect_traffic(&rig, WINDOW, 100);
}

/* The sender has credits left, so it does not ask again. */
TEST_F(grants, sent_again_after_a_dci_failure)
{
	struct rig rig;

	NEED_LAB("lose a grant");
	rig = rig_open(DC " window=8 ack_timeout=16ms retries=0");
	send_burst(&rig, WINDOW / 2 + 1);
	lose_grant(&rig);
	WAIT_FOR(ep_info(rig.ep).credits == WINDOW - 1);
	EXPECT_EQ(1, node_info(rig.sender).credit_requests);
	WAIT_FOR(node_info(rig.receiver).dci_resets);
	expect_traffic(&rig, WINDOW / 2 + 1, 100);
}

/* The new endpoint takes the old one's place in the tables, and waits for a grant too. */
TEST_F(grants, for_a_closed_endpoint_reach_no_other)
{
	struct rig rig = rig_open(DC " window=8"), second;
	struct ucx1_completion closed = {};

	rig.receiver->stopped = true;
	send_burst(&rig, WINDOW / 2 + 1);
	MUST(ucx1_ep_close(rig.ep, 0, &closed));
	MUST(await(&closed));
	second = rig_between(rig.sender, node_open(SMALL " " DC));
	ASSERT_EQ(WINDOW, spend_credits(&second, 0));
	rig.receiver->stopped = false;
	WAIT_FOR(node_info(rig.sender).stale_grants);
	EXPECT_EQ(0, ep_info(second.ep).credits);
}

static void ask_and_hang(struct child *parent, void *address)
{
	struct node *node = node_open(SMALL " " DC " window=2");
	struct ucx1_ep *ep = ep_open(node, address, 0);

	while (!ucx1_am_short(ep, RIG_ID + 1, 0, NULL, 0))
		progress_all();
	WAIT_FOR(node_info(node).credit_requests >= 3);
	MUST(ep_flush(ep));
	child_send(parent, "", 1);
	pause();
}

static void kill_peers_that_are_owed(const struct rig *rig, size_t count)
{
	struct child children[count];
	char ready;

	rig->receiver->stopped = true;
	for (size_t i = 0; i < count; i++)
		children[i] = child_start(ask_and_hang, &rig->receiver->address);
	for (size_t i = 0; i < count; i++) {
		child_receive(&children[i], &ready, 1);
		child_signal(&children[i], SIGKILL);
	}
}

/* Its repeated requests must not take both of the DCIs that grants have. */
TEST_F(grants, one_dead_peer_delays_nobody)
{
	struct rig rig = rig_open(DC " window=8 " FOR_EVER);

	kill_peers_that_are_owed(&rig, 1);
	expect_traffic(&rig, 0, 200);
}

TEST_F(grants, several_dead_peers_are_given_up)
{
	struct rig rig = rig_open(DC " window=8 ack_timeout=8ms retries=1");

	kill_peers_that_are_owed(&rig, 3);
	expect_traffic(&rig, 0, 200);
	WAIT_FOR(!node_info(rig.receiver).busy_dcis);
	EXPECT_GE(node_info(rig.receiver).dci_resets, 1);
}

TEST_HARNESS_MAIN
