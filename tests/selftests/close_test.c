// SPDX-License-Identifier: GPL-2.0-only
/* Closing needs nothing of the peer's process, and ends in bounded time. */
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define PEERS 4
#define MESSAGES 8
#define FEW_BUFFERS "receive_buffers=4"
#define ONE_TOO_MANY 5

FIXTURE(closing) {};

FIXTURE_VARIANT(closing)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(closing, rc) { "transport=rc" };
FIXTURE_VARIANT_ADD(closing, dc) { "transport=dc" };
FIXTURE_VARIANT_ADD(closing, moving) { "transport=auto rc_threshold=4" };
FIXTURE_VARIANT_ADD(closing, shm) { LOCAL };

FIXTURE_SETUP(closing)
{
	NEED_TRANSPORT(variant->settings);
	scene_begin();
}

FIXTURE_TEARDOWN(closing)
{
	scene_end();
}

static void send_some(struct ucx1_ep *ep, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		POST(ucx1_am_short(ep, PUPPET_ID, i, NULL, 0));
}

static void start_close(struct ucx1_ep *ep, struct request *request)
{
	if (!MUST(ucx1_ep_close(ep, 0, request_init(request))))
		request->calls = 1;
}

TEST_F(closing, all_to_all_with_half_not_polling)
{
	struct node *node = node_open(LIGHT " %s", variant->settings);
	struct puppet *peers[PEERS];
	struct request closes[PEERS];
	struct link *links[PEERS];

	/* A puppet's link i leads to puppet i, and its own number's to this process. */
	for (int i = 0; i < PEERS; i++)
		peers[i] = puppet_start(variant->settings, i);
	for (int i = 0; i < PEERS; i++) {
		links[i] = link_open(node, &peers[i]->address, UCX1_EP_PAIRED);
		for (int j = 0; j < PEERS; j++) {
			puppet_connect(peers[i], i == j ? &node->address : &peers[j]->address,
				       UCX1_EP_PAIRED);
			MUST(ASK(peers[i], ORDER_SEND, .link = j, .number = MESSAGES).result);
		}
	}
	ASK(peers[0], ORDER_IGNORE);
	puppet_signal(peers[1], SIGSTOP);

	for (int i = 0; i < PEERS; i++)
		send_some(links[i]->ep, MESSAGES);
	for (int link = 0; link < PEERS; link++) {
		for (int i = PEERS / 2; i < PEERS; i++)
			TELL(peers[i], ORDER_CLOSE_LINK, .link = link);
		start_close(links[link]->ep, &closes[link]);
	}
	for (int link = 0; link < PEERS; link++) {
		int status = await(&closes[link].completion);

		/* An active peer may have closed first. */
		EXPECT_TRUE(!status || (link >= PEERS / 2 && status == -ESHUTDOWN));
		EXPECT_EQ(1, closes[link].calls);
		for (int i = PEERS / 2; i < PEERS; i++)
			EXPECT_EQ(0, puppet_collect(peers[i], ORDER_CLOSE_LINK).result);
	}
	EXPECT_EQ(0, node_info(node).endpoints);

	puppet_signal(peers[1], SIGCONT);
	WAIT_FOR(ASK(peers[1], ORDER_PEEK, .link = 1).error == -ESHUTDOWN);
}

TEST_F(closing, what_cannot_be_delivered_times_out_and_holds_up_nobody)
{
	struct node *node = node_open(LIGHT " %s dci_count=2 window=off close_timeout=300ms",
				      variant->settings);
	struct puppet *healthy = puppet_start(variant->settings, 0);
	struct request closes[PEERS], last;
	struct link *links[PEERS], *link;
	char settings[128];

	NEED_ADAPTER(variant->settings, "whose receive buffers run out");
	snprintf(settings, sizeof(settings), "%s " FEW_BUFFERS, variant->settings);
	for (int i = 0; i < PEERS; i++) {
		struct puppet *peer = puppet_start(settings, i);

		links[i] = puppet_reach(node, peer, 0);
		puppet_signal(peer, SIGSTOP);
	}
	for (int i = 0; i < PEERS; i++) {
		send_some(links[i]->ep, ONE_TOO_MANY);
		start_close(links[i]->ep, &closes[i]);
	}

	link = link_open(node, &healthy->address, 0);
	send_some(link->ep, MESSAGES);
	ASSERT_EQ(0, ep_flush(link->ep));
	start_close(link->ep, &last);
	EXPECT_EQ(0, await(&last.completion));
	for (int i = 0; i < PEERS; i++) {
		EXPECT_EQ(-ETIMEDOUT, await(&closes[i].completion));
		EXPECT_EQ(1, closes[i].calls);
	}
	EXPECT_EQ(0, node_info(node).endpoints);
	WAIT_FOR(!node_info(node).busy_dcis);
	WAIT_FOR(ASK(healthy, ORDER_REPORT).received == MESSAGES);
}

TEST_F(closing, what_was_sent_before_the_close_arrives)
{
	struct node *node = node_open(LIGHT " %s", variant->settings);
	struct puppet *peer = puppet_start(variant->settings, 0);
	struct link *link = link_open(node, &peer->address, UCX1_EP_PAIRED);
	struct request request;

	puppet_signal(peer, SIGSTOP);
	send_some(link->ep, MESSAGES);
	start_close(link->ep, &request);
	EXPECT_EQ(0, await(&request.completion));
	node_close(node);

	puppet_signal(peer, SIGCONT);
	WAIT_FOR(ASK(peer, ORDER_REPORT).received == MESSAGES);
	EXPECT_TRUE(ASK(peer, ORDER_REPORT).in_order);
}

TEST_F(closing, a_worker_with_work_outstanding_closes_at_once)
{
	struct node *node = node_open(LIGHT " %s window=off", variant->settings);
	struct puppet *peer = puppet_start(FEW_BUFFERS, 0);
	struct link *link = puppet_reach(node, peer, 0);
	struct request flush;

	NEED_ADAPTER(variant->settings, "whose receive buffers run out");
	puppet_signal(peer, SIGSTOP);
	send_some(link->ep, ONE_TOO_MANY);
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(link->ep, 0, request_init(&flush)));
	node_close(node);
	EXPECT_EQ(1, flush.calls);
	EXPECT_EQ(-ECANCELED, flush.completion.status);
}

static unsigned int mappings_of_the_module(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned int count = 0;
	char line[512];

	if (!maps)
		FAIL("/proc/self/maps: %m");
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, " /dev/ucx1") || strstr(line, " /ucx1 ") ||
			 strstr(line, " /memfd:ucx1");
	fclose(maps);
	return count;
}

TEST_F(closing, a_closed_worker_leaves_no_mapping)
{
	struct node *node = node_open(LIGHT " %s", variant->settings);
	struct puppet *peer = puppet_start("", 0);

	send_some(puppet_reach(node, peer, 0)->ep, MESSAGES);
	WAIT_FOR(ASK(peer, ORDER_REPORT).received == MESSAGES);
	ASSERT_LT(0, mappings_of_the_module());
	node_close(node);
	EXPECT_EQ(0, mappings_of_the_module());
}

TEST_HARNESS_MAIN
