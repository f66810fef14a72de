// SPDX-License-Identifier: GPL-2.0-only
/* The sockets of a listener or a dial stay out of children, and an abandoned dial is noticed. */
#include "common/lobby.h"
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define ID 3
#define DESCRIPTORS 1024

FIXTURE(dialling)
{
	struct node *client, *server;
};

FIXTURE_SETUP(dialling)
{
	scene_begin();
	self->client = node_open(LIGHT);
	self->server = node_open(LIGHT);
}

FIXTURE_TEARDOWN(dialling)
{
	scene_end();
}

static int count_ip_sockets(void)
{
	int count = 0;

	for (int fd = 0; fd < DESCRIPTORS; fd++) {
		socklen_t length = sizeof(int);
		int family;

		if (!getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &length))
			count += family == AF_INET || family == AF_INET6;
	}
	return count;
}

static void report_sockets(struct child *parent, void *arg)
{
	int count = count_ip_sockets();

	child_send(parent, &count, sizeof(count));
}

static void carry_one(struct link *from, struct node *to)
{
	struct inbox *inbox = inbox_open(to, ID);

	POST(ucx1_am_short(from->ep, ID, 0, NULL, 0));
	WAIT_FOR(inbox->count);
}

TEST_F(dialling, child_holds_no_socket)
{
	int before = count_ip_sockets(), in_child;
	struct lobby *lobby = lobby_open(self->server, 0);
	struct link *link = dial_loopback(self->client, lobby->port);
	struct child child;

	WAIT_FOR(lobby->caller);
	/* The listener's, and both ends of the call. */
	ASSERT_EQ(before + 3, count_ip_sockets());
	child = child_start(report_sockets, NULL);
	child_receive(&child, &in_child, sizeof(in_child));
	EXPECT_EQ(before, in_child);
	EXPECT_EQ(0, child_wait(&child));

	/* The parent's all still work. */
	lobby_accept(lobby);
	carry_one(link, self->server);
	link = dial_loopback(self->client, lobby->port);
	lobby_accept(lobby);
	carry_one(link, self->server);
}

TEST_F(dialling, server_restarts_while_its_child_lives)
{
	uint16_t port = unused_port(self->server);
	struct puppet *earlier = puppet_start("", 1);
	struct lobby *lobby;
	struct link *link;

	ASK(earlier, ORDER_LISTEN, .number = port);
	ASSERT_LT(0, ASK(earlier, ORDER_FORK).result);
	puppet_signal(earlier, SIGKILL);
	/* The child may not have run yet. */
	progress_for(50);
	EXPECT_EQ(-ECONNREFUSED, link_await_error(dial_loopback(self->client, port)));

	lobby = lobby_open(self->server, port);
	link = dial_loopback(self->client, port);
	lobby_accept(lobby);
	carry_one(link, self->server);
}

TEST_F(dialling, accepted_endpoint_fails_when_the_dial_is_cancelled)
{
	struct lobby *lobby = lobby_open(self->server, 0);
	struct link *out = dial_loopback(self->client, lobby->port), *in;

	WAIT_FOR(lobby->caller);
	/* It takes the client's progress to pair them. */
	self->client->stopped = true;
	in = lobby_accept(lobby);
	progress_for(50);
	MUST(ucx1_ep_close(out->ep, UCX1_CANCEL, NULL));
	self->client->stopped = false;
	/* The server is told, and does not find out by waiting. */
	EXPECT_NE(-ETIMEDOUT, link_await_error(in));
}

TEST_HARNESS_MAIN
