// SPDX-License-Identifier: GPL-2.0-only
/* A client that is too busy to say who it is does not lose its call to a crowd of silent ones. */
#include <arpa/inet.h>

#include "common/duo.h"
#include "common/lobby.h"
#include "common/puppet.h"
#include "common/scene.h"
#include "doze.h"
#include "kselftest_harness.h"

/* As in lib/connect/listen.c. */
#define MAX_UNREAD 256
#define UNREAD_PATIENCE_MS 10000

/* By then the server's host has forgotten a socket that it has closed. */
#define FORGOTTEN_MS 100000

static void call_after(unsigned int busy_ms)
{
	struct node *client = node_open(LIGHT), *server = node_open(LIGHT);
	struct lobby *lobby = lobby_open(server, 0);
	struct sockaddr_in address = { AF_INET, htons(lobby->port), { htonl(INADDR_LOOPBACK) } };
	struct inbox *inbox = inbox_open(server, 0);
	struct link *link = dial_loopback(client, lobby->port);

	client->stopped = true;
	for (int i = 0; i < MAX_UNREAD; i++)
		CHECK_EQ(0, connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address,
				    sizeof(address)));
	doze_until(now_ms() + busy_ms);
	client->stopped = false;

	DOZE_FOR(lobby->caller || link->errors);
	CHECK_EQ(0, link->error);
	lobby_accept(lobby);
	POST(ucx1_am_short(link->ep, 0, 0, NULL, 0));
	WAIT_FOR(inbox->count);
}

TEST(busy_client_calls_again)
{
	call_after(UNREAD_PATIENCE_MS + 2000);
}

/* clang-format off */
FIXTURE(much_later) {};
FIXTURE_SETUP(much_later) {}
FIXTURE_TEARDOWN(much_later) {}
/* clang-format on */

TEST_F_TIMEOUT(much_later, client_calls_again_after_a_reset, 300)
{
	call_after(FORGOTTEN_MS);
}

TEST_HARNESS_MAIN
