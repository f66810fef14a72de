// SPDX-License-Identifier: GPL-2.0-only
/*
 * The tests that have puppets for peers, with the puppets on a second host, and
 * what can only happen to another host. It is one program so that it is one boot.
 */
#include "kselftest_harness.h"
#include "other_host.h"

#undef TEST_HARNESS_MAIN
#define TEST_HARNESS_MAIN

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "close_test.c"
#include "death_test.c"
#include "fork_test.c"
#include "liveness_test.c"
#include "wireup_test.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define LISTENER_PORT 7101
#define CLOSED_PORT 7102
#define RELOAD "rmmod ucx1 && insmod \"$LAB_MODULE\" $LAB_MODULE_OPTIONS"

FIXTURE(other_host)
{
	struct node *node;
	struct puppet *peer;
};

FIXTURE_SETUP(other_host)
{
	scene_begin();
	self->peer = puppet_start("", 1);
	self->node = node_open(LIGHT);
}

FIXTURE_TEARDOWN(other_host)
{
	scene_end();
}

static struct link *dial_other_host(struct node *node, int family, uint16_t port)
{
	struct link *link = zalloc(sizeof(*link));
	struct ucx1_ep_options options = link_options(link, 0);
	struct sockaddr_storage address;
	socklen_t length = other_host_address(family, port, &address);

	MUST(ucx1_dial(node->worker, (struct sockaddr *)&address, length, NULL, &options,
		       &link->ep));
	return link;
}

TEST_F(other_host, listens_and_refuses_on_ipv4_and_ipv6)
{
	ASK(self->peer, ORDER_LISTEN, .number = LISTENER_PORT);
	for (int i = 0; i < 2; i++) {
		int family = i ? AF_INET6 : AF_INET;

		EXPECT_TRUE(works(dial_other_host(self->node, family, LISTENER_PORT), self->peer));
		EXPECT_EQ(-ECONNREFUSED,
			  link_await_error(dial_other_host(self->node, family, CLOSED_PORT)));
	}
}

TEST_F(other_host, a_busy_endpoint_moves_to_rc_in_order)
{
	struct link *link = link_open(self->node, &self->peer->address, 0);
	unsigned int sent = 0, after = 0;

	NEED_DC();
	set_on_both(self->peer, "reorder", 1);
	for (uint64_t end = now_ms() + PATIENCE_MS; after < GREETINGS && now_ms() < end; sent++) {
		POST(ucx1_am_short(link->ep, PUPPET_ID, sent, NULL, 0));
		after += ep_info(link->ep).transport == UCX1_TRANSPORT_RC;
	}
	EXPECT_EQ(GREETINGS, after);
	WAIT_FOR(ASK(self->peer, ORDER_PEEK).received == sent);
	EXPECT_TRUE(ASK(self->peer, ORDER_REPORT).in_order);
}

static void on_both(struct puppet *peer, const char *command)
{
	struct order order = { .type = ORDER_SHELL };

	snprintf(order.text, sizeof(order.text), "%s", command);
	if (puppet_ask(peer, &order).result)
		FAIL("this has failed on the other host: %s", command);
	shell("%s", command);
}

static bool has_moved(struct node *node, struct puppet *peer)
{
	struct address here = node->address, there = ASK(peer, ORDER_PEEK).address;

	MUST(ucx1_worker_address(node->worker, here.bytes, sizeof(here.bytes)));
	if (!memcmp(here.bytes, node->address.bytes, here.length) ||
	    !memcmp(there.bytes, peer->address.bytes, there.length))
		return false;
	node->address = here;
	peer->address = there;
	return true;
}

TEST_F(other_host, carries_on_over_ipv6_once_ipv4_has_gone)
{
	struct link *link;

	NEED_ETHERNET();
	link = pair_with(self->node, self->peer);
	on_both(self->peer, "ip address del 198.51.100.$((LAB_HOST + 1))/24 dev rdma0");
	EXPECT_EQ(-ENETRESET, link_await_error(link));
	WAIT_FOR(has_moved(self->node, self->peer));
	EXPECT_TRUE(works(pair_with(self->node, self->peer), self->peer));
	on_both(self->peer, "ip address add 198.51.100.$((LAB_HOST + 1))/24 dev rdma0");
	on_both(self->peer,
		"until grep -qs ffff:c633 /sys/class/infiniband/*/ports/1/gids/?; do sleep 0.1; done");
}

TEST_F(other_host, reloads_its_module)
{
	struct link *link = puppet_reach(self->node, self->peer, UCX1_EP_PAIRED);
	struct puppet *successor;

	/* The news of the death goes with the old module. */
	NEED_LAB("lose the news of a death");
	ASK(self->peer, ORDER_KNOB, .text = "drop_ud", .number = UINT32_MAX);
	puppet_signal(self->peer, SIGKILL);
	set_liveness(3 * PATIENCE_MS);
	ASSERT_EQ(0, ASK(self->peer, ORDER_SHELL, .text = RELOAD).result);
	ASK(self->peer, ORDER_RESTORE);
	successor = puppet_start("", 1);
	ASSERT_EQ(0, link->errors);

	/* The new module answers probes at the same LID, which keeps no old endpoint alive. */
	set_liveness(SHORT_LIVENESS_MS);
	EXPECT_TRUE(works(pair_with(self->node, successor), successor));
	link_await_error(link);
	EXPECT_TRUE(link->error == -ENETRESET || link->error == -ETIMEDOUT);
	EXPECT_TRUE(works(pair_with(self->node, successor), successor));
}

/* No test can follow this one. */
TEST_F(other_host, loses_power)
{
	struct node *sleeper = node_open(LIGHT " transport=rc");
	struct reader *reader;
	struct link *idle;

	set_liveness(SHORT_LIVENESS_MS);
	idle = puppet_reach(sleeper, self->peer, 0);
	reader = reader_start(self->node, self->peer, 1);
	node_arm(sleeper);
	sleeper->stopped = true;

	/* Soft-RoCE has no such switch, but a host without its address is as silent. */
	if (in_lab())
		TELL(self->peer, ORDER_KNOB, .text = "power_off", .number = 1);
	else
		TELL(self->peer, ORDER_SHELL, .text = "ip address flush dev rdma0");
	WAIT_FOR(read_until_error(&reader, 1));
	puppet_abandon(self->peer);
	EXPECT_EQ(-ETIMEDOUT, reader->link->error);
	EXPECT_TRUE(all_have_ended(reader));
	EXPECT_GT(reader->failed, 0);

	EXPECT_TRUE(node_wakes(sleeper, PATIENCE_MS));
	sleeper->stopped = false;
	EXPECT_EQ(-ETIMEDOUT, link_await_error(idle));
	EXPECT_TRUE(MENTIONS(idle->reason, "silent"));
}

int main(int argc, char **argv)
{
	const char *hosts = getenv("LAB_HOSTS"), *host = getenv("LAB_HOST");

	if (!hosts || !host || strcmp(hosts, "2") != 0)
		ksft_exit_skip("needs tools/lab/run --hosts 2\n");
	if (strcmp(host, "0") != 0) {
		other_host_serve();
		return KSFT_PASS;
	}
	other_host_use();
	return test_harness_run(argc, argv);
}
