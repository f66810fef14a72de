// SPDX-License-Identifier: GPL-2.0-only
/* Probes find dead links, and nothing else. */
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define IDLE_ENDPOINTS 1000

FIXTURE(liveness)
{
	struct node *node;
	struct puppet *peer;
};

FIXTURE_SETUP(liveness)
{
	NEED_GUEST("shorten liveness_ms");
	scene_begin();
	set_liveness(SHORT_LIVENESS_MS);
	self->peer = puppet_start("", 1);
	ASK(self->peer, ORDER_LIVENESS, .number = SHORT_LIVENESS_MS);
	self->node = node_open(LIGHT);
}

FIXTURE_TEARDOWN(liveness)
{
	set_link(true);
	scene_end();
}

/* A paired link that both ends watch. */
static struct link *pair_with(struct node *node, struct puppet *peer)
{
	puppet_connect(peer, &node->address, UCX1_EP_PAIRED);
	return puppet_reach(node, peer, UCX1_EP_PAIRED);
}

static bool works(struct link *link, struct puppet *peer)
{
	uint8_t bytes[64];

	POST(ucx1_get_copy(link->ep, bytes, sizeof(bytes), peer->memory, peer->rkey, NULL));
	return !ep_flush(link->ep) && pattern_matches(bytes, sizeof(bytes), 1) && !link->errors;
}

TEST_F(liveness, a_stopped_process_is_not_dead)
{
	struct link *link = pair_with(self->node, self->peer);

	puppet_signal(self->peer, SIGSTOP);
	node_arm(self->node);
	EXPECT_FALSE(node_wakes(self->node, 2 * SHORT_LIVENESS_MS));
	EXPECT_TRUE(works(link, self->peer));
	puppet_signal(self->peer, SIGCONT);
	EXPECT_EQ(0, ASK(self->peer, ORDER_PEEK).error);
}

TEST_F(liveness, a_cut_link_wakes_both_ends)
{
	struct link *link;
	uint64_t cut;

	NEED_LAB("cut the link");
	link = pair_with(self->node, self->peer);
	node_arm(self->node);
	cut = now_ms();
	lab_knob("link_cut", 1);
	ASSERT_TRUE(node_wakes(self->node, PATIENCE_MS));
	TH_LOG("found after %ju ms, with a limit of %d", (uintmax_t)(now_ms() - cut),
	       SHORT_LIVENESS_MS);
	/* The exact bound is tested in simulated time; here, that the parameter sets it. */
	EXPECT_LT(now_ms() - cut, 2500);
	EXPECT_EQ(-ETIMEDOUT, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "silent"));
	WAIT_FOR(ASK(self->peer, ORDER_PEEK).error == -ETIMEDOUT);

	lab_knob("link_cut", 0);
	EXPECT_TRUE(works(pair_with(self->node, self->peer), self->peer));
}

TEST_F(liveness, work_on_a_port_that_is_down_ends_before_the_adapter_gives_up)
{
	struct request request;
	struct link *link;
	uint64_t word;

	NEED_LAB("lose the link and keep the routes");
	link = puppet_reach(node_open(LIGHT " transport=rc ack_timeout=100s"), self->peer, 0);
	set_link(false);
	POST(ucx1_get_copy(link->ep, &word, sizeof(word), self->peer->memory, self->peer->rkey,
			   request_init(&request)));
	EXPECT_EQ(-ETIMEDOUT, link_await_error(link));
	EXPECT_EQ(-ETIMEDOUT, request.completion.status);
	EXPECT_EQ(1, request.calls);
}

TEST_F(liveness, a_port_flap_loses_nothing)
{
	struct link *links[2];

	NEED_LAB("lose the link and keep the routes");
	set_liveness(DEFAULT_LIVENESS_MS);
	ASK(self->peer, ORDER_LIVENESS, .number = DEFAULT_LIVENESS_MS);
	links[0] = puppet_reach(node_open(LIGHT " transport=rc ack_timeout=200ms"), self->peer, 0);
	links[1] = puppet_reach(node_open(LIGHT " %s ack_timeout=200ms", dc_if_any()), self->peer,
				0);

	for (unsigned int i = 0; i < 2; i++) {
		set_link(false);
		POST(ucx1_am_short(links[i]->ep, PUPPET_ID, i, NULL, 0));
		progress_for(50);
		ASSERT_EQ(i, ASK(self->peer, ORDER_PEEK).received);
		set_link(true);
		EXPECT_TRUE(works(links[i], self->peer));
		WAIT_FOR(ASK(self->peer, ORDER_PEEK).received == i + 1);
	}
	EXPECT_TRUE(ASK(self->peer, ORDER_REPORT).in_order);
}

static void set_lid(uint64_t lid)
{
	lab_knob("lid", lid);
	SLEEP_UNTIL(strtoull(sysfs_text("%s/lid", port_name()), NULL, 10) == lid);
}

TEST_F(liveness, a_new_lid_fails_both_ends_and_new_addresses_work)
{
	struct address *address = &self->node->address;
	struct inbox *inbox = inbox_open(self->node, PUPPET_ID);
	struct link *link;
	uint64_t lid;

	NEED_INFINIBAND();
	link = pair_with(self->node, self->peer);
	lid = lab_count("lid");
	node_arm(self->node);
	set_lid(lid + 0x200);
	EXPECT_TRUE(node_wakes(self->node, PATIENCE_MS));
	EXPECT_EQ(-ENETRESET, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "address has changed", "again"));
	WAIT_FOR(ASK(self->peer, ORDER_PEEK).error == -ENETRESET);

	MUST(ucx1_worker_address(self->node->worker, address->bytes, sizeof(address->bytes)));
	self->peer->address = ASK(self->peer, ORDER_PEEK).address;
	EXPECT_TRUE(works(pair_with(self->node, self->peer), self->peer));
	EXPECT_EQ(0, ASK(self->peer, ORDER_SEND, .link = 1, .number = 1).result);
	WAIT_FOR(inbox->count);
	node_close(self->node);
	set_lid(lid);
}

TEST_F(liveness, lowering_the_limit_kills_nobody)
{
	struct link *link;

	set_liveness(DEFAULT_LIVENESS_MS);
	ASK(self->peer, ORDER_LIVENESS, .number = DEFAULT_LIVENESS_MS);
	link = pair_with(self->node, self->peer);
	usleep(SHORT_LIVENESS_MS * 1000);
	set_liveness(SHORT_LIVENESS_MS);
	usleep(SHORT_LIVENESS_MS * 1000 / 2);
	EXPECT_TRUE(works(link, self->peer));
}

/* Whether some were sent, and no more than two hosts need for one pair of them. */
static bool few_packets_while_idle(void)
{
	uint64_t start = now_ms(), sent = control_count("sent");

	usleep(2 * SHORT_LIVENESS_MS * 1000);
	sent = control_count("sent") - sent;
	return sent && sent <= 2 * (2 + (now_ms() - start) / (SHORT_LIVENESS_MS / 8));
}

static void set_both_limits(struct puppet *peer, unsigned int ms)
{
	set_liveness(ms);
	ASK(peer, ORDER_LIVENESS, .number = ms);
}

TEST_F_TIMEOUT(liveness, probes_are_per_host_and_not_per_endpoint, 90)
{
	struct puppet *second = puppet_start("", 1);
	struct link *links[IDLE_ENDPOINTS];

	puppet_reach(self->node, self->peer, 0);
	usleep(20000);
	EXPECT_TRUE(few_packets_while_idle());

	/* So much connecting can keep a busy guest from answering within the short limit. */
	set_both_limits(self->peer, DEFAULT_LIVENESS_MS);
	for (int i = 0; i < IDLE_ENDPOINTS; i++)
		links[i] = link_open(self->node, i % 2 ? &second->address : &self->peer->address,
				     0);
	for (int i = 0; i < 8; i++)
		puppet_reach(node_open(LIGHT), second, 0);
	/* Without DC most find no queue left, but none may take a busy host for a silent one. */
	for (int i = 0; i < IDLE_ENDPOINTS; i++) {
		WAIT_FOR(ep_info(links[i]->ep).state != UCX1_EP_CONNECTING);
		ASSERT_NE(-ETIMEDOUT, links[i]->error);
	}
	set_both_limits(self->peer, SHORT_LIVENESS_MS);
	usleep(20000);
	EXPECT_TRUE(few_packets_while_idle());
}

TEST_HARNESS_MAIN
