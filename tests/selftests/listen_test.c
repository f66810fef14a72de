// SPDX-License-Identifier: GPL-2.0-only
/* Connecting by IP address, on loopback. */
#include <arpa/inet.h>

#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define ID 3
#define CLIENTS 12
#define EARLY 10

/* The requests that a listener has been given. */
struct door {
	struct ucx1_listener *listener;
	struct sockaddr_storage address;
	socklen_t length;
	struct ucx1_conn_request *requests[CLIENTS];
	const struct ucx1_conn_info *infos[CLIENTS];
	unsigned int count;
};

static void knock(void *arg, struct ucx1_conn_request *request, const struct ucx1_conn_info *info)
{
	struct door *door = arg;

	door->requests[door->count] = request;
	door->infos[door->count++] = info;
}

static struct sockaddr *address_of(struct door *door)
{
	return (struct sockaddr *)&door->address;
}

static struct link *dial(struct node *node, struct door *door,
			 const struct ucx1_dial_options *options)
{
	struct link *link = zalloc(sizeof(*link));
	struct ucx1_ep_options ep_options = link_options(link, 0);

	MUST(ucx1_dial(node->worker, address_of(door), door->length, options, &ep_options,
		       &link->ep));
	return link;
}

static struct link *let_in(struct node *node, struct ucx1_conn_request *request)
{
	struct link *link = zalloc(sizeof(*link));
	struct ucx1_ep_options options = link_options(link, 0);

	MUST(ucx1_accept(request, node->worker, &options, &link->ep));
	return link;
}

FIXTURE(listening)
{
	struct node *client, *server;
	struct door door;
};

FIXTURE_VARIANT(listening)
{
	int family;
	const char *settings;
};

FIXTURE_VARIANT_ADD(listening, ipv4) { AF_INET, "transport=auto" };
FIXTURE_VARIANT_ADD(listening, ipv6) { AF_INET6, "transport=rc" };
FIXTURE_VARIANT_ADD(listening, shm) { AF_INET, LOCAL };

FIXTURE_SETUP(listening)
{
	struct door *door = &self->door;

	scene_begin();
	self->client = node_open(LIGHT " %s", variant->settings);
	self->server = node_open(LIGHT " %s", variant->settings);
	door->address.ss_family = variant->family;
	if (variant->family == AF_INET)
		((struct sockaddr_in *)&door->address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		((struct sockaddr_in6 *)&door->address)->sin6_addr = in6addr_loopback;
	door->length = sizeof(door->address);
	MUST(ucx1_listen(self->server->worker, address_of(door), door->length, knock, door,
			 &door->listener));
	MUST(ucx1_listener_address(door->listener, address_of(door), &door->length));
}

FIXTURE_TEARDOWN(listening)
{
	scene_end();
}

static void send_early(struct link *link)
{
	for (int i = 0; i < EARLY; i++)
		MUST(ucx1_am_short(link->ep, ID, i, NULL, 0));
}

TEST_F(listening, accept_carries_private_data_and_early_work)
{
	struct inbox *at_client = inbox_open(self->client, ID), *at_server;
	uint8_t secret[UCX1_PRIVATE_MAX];
	struct ucx1_dial_options options = { sizeof(options), sizeof(secret), secret,
					     1ULL << 60 | 5 };
	const struct ucx1_conn_info *info;
	struct link *out, *in;

	at_server = inbox_open(self->server, ID);
	pattern_fill(secret, sizeof(secret), 1);
	out = dial(self->client, &self->door, &options);
	send_early(out);
	WAIT_FOR(self->door.count);
	info = self->door.infos[0];
	EXPECT_EQ(options.client_id, info->client_id);
	ASSERT_EQ(sizeof(secret), info->private_length);
	EXPECT_TRUE(pattern_matches(info->private_data, sizeof(secret), 1));
	EXPECT_EQ(variant->family, info->from->sa_family);
	EXPECT_EQ(UCX1_EP_CONNECTING, ep_info(out->ep).state);

	in = let_in(self->server, self->door.requests[0]);
	send_early(in);
	WAIT_FOR(at_client->count >= EARLY && at_server->count >= EARLY);
	EXPECT_TRUE(inbox_in_order(at_client, EARLY) && inbox_in_order(at_server, EARLY));
	EXPECT_EQ(out->ep, at_client->letters[0].ep);
	EXPECT_EQ(in->ep, at_server->letters[0].ep);

	MUST(ucx1_ep_close(out->ep, 0, NULL));
	EXPECT_EQ(-ESHUTDOWN, link_await_error(in));
}

TEST_F(listening, requests_may_be_accepted_in_any_order_by_any_worker)
{
	struct node *other = node_open(LIGHT);
	struct inbox *inbox = inbox_open(other, ID);
	struct link *in[CLIENTS];

	for (uint64_t id = 0; id < CLIENTS; id++) {
		struct ucx1_dial_options options = { .size = sizeof(options), .client_id = id };

		MUST(ucx1_am_short(dial(self->client, &self->door, &options)->ep, ID, id, NULL, 0));
	}
	WAIT_FOR(self->door.count == CLIENTS);
	for (int i = CLIENTS - 1; i >= 0; i--) {
		uint64_t id = self->door.infos[i]->client_id;

		in[id] = let_in(other, self->door.requests[i]);
	}
	/* The listener has done its part. */
	node_close(self->server);
	WAIT_FOR(inbox->count == CLIENTS);
	for (int i = 0; i < CLIENTS; i++)
		EXPECT_EQ(in[inbox->letters[i].header]->ep, inbox->letters[i].ep);
}

TEST_F(listening, a_rejection_ends_the_clients_work)
{
	struct link *link = dial(self->client, &self->door, NULL);
	struct request flush;

	send_early(link);
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(link->ep, 0, request_init(&flush)));
	WAIT_FOR(self->door.count);
	ASSERT_EQ(0, ucx1_reject(self->door.requests[0]));
	EXPECT_EQ(-ECONNREFUSED, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "rejected"));
	EXPECT_EQ(-ECONNREFUSED, flush.completion.status);
}

TEST_F(listening, closing_rejects_and_then_the_port_refuses)
{
	struct link *link = dial(self->client, &self->door, NULL);
	struct ucx1_ep *ep;

	WAIT_FOR(self->door.count);
	ASSERT_EQ(0, ucx1_listener_close(self->door.listener));
	EXPECT_EQ(-ECONNREFUSED, link_await_error(link));

	/* Nothing is sent and there is no callback, but the state tells. */
	MUST(ucx1_dial(self->client->worker, address_of(&self->door), self->door.length, NULL, NULL,
		       &ep));
	WAIT_FOR(ep_info(ep).state == UCX1_EP_FAILED);
	EXPECT_EQ(-ECONNREFUSED, ep_info(ep).error);
	EXPECT_TRUE(MENTIONS(ep_info(ep).reason, "nothing listens"));
}

TEST_F(listening, a_request_wakes_a_sleeping_server)
{
	node_arm(self->server);
	self->server->stopped = true;
	ASSERT_FALSE(node_wakes(self->server, 20));
	dial(self->client, &self->door, NULL);
	WAIT_FOR(node_wakes(self->server, 1));
	self->server->stopped = false;
	WAIT_FOR(self->door.count);
}

TEST_F(listening, each_side_gives_up_on_a_silent_other)
{
	struct node *hasty = node_open(LIGHT " connect_timeout=300ms");
	struct node *hasty_server = node_open(LIGHT " connect_timeout=500ms");
	struct node *busy = node_open(LIGHT);
	struct link *link = dial(hasty, &self->door, NULL);

	EXPECT_EQ(-ETIMEDOUT, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "connect_timeout"));

	/* The client's worker lives, but its endpoint has gone. */
	WAIT_FOR(self->door.count);
	EXPECT_EQ(-ECONNRESET, link_await_error(let_in(hasty_server, self->door.requests[0])));

	dial(busy, &self->door, NULL);
	WAIT_FOR(self->door.count == 2);
	busy->stopped = true;
	EXPECT_EQ(-ETIMEDOUT, link_await_error(let_in(hasty_server, self->door.requests[1])));
}

TEST_F(listening, a_mismatch_is_named_on_both_sides)
{
	struct ucx1_ep *ep;
	struct link *link;
	struct node *dc;

	NEED_DC();
	link = dial(node_open(LIGHT " transport=rc"), &self->door, NULL);
	dc = node_open(LIGHT " transport=dc");
	WAIT_FOR(self->door.count);
	EXPECT_EQ(-EHOSTUNREACH, ucx1_accept(self->door.requests[0], dc->worker, NULL, &ep));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "only rc"));
	EXPECT_EQ(-EHOSTUNREACH, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "transport"));
}

TEST_F(listening, what_is_no_request_reaches_no_handler)
{
	static const size_t lengths[] = { 1, 100, 4096 };
	uint8_t noise[4096];

	pattern_fill(noise, sizeof(noise), 1);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		int fd = socket(variant->family, SOCK_STREAM, 0);

		ASSERT_EQ(0, connect(fd, address_of(&self->door), self->door.length));
		ASSERT_EQ(lengths[i], send(fd, noise, lengths[i], 0));
		close(fd);
		WAIT_FOR(node_info(self->server).dropped == i + 1);
	}
	EXPECT_EQ(0, self->door.count);
	dial(self->client, &self->door, NULL);
	WAIT_FOR(self->door.count);
}

TEST_F(listening, bad_arguments_are_named)
{
	struct ucx1_dial_options options = { sizeof(options), UCX1_PRIVATE_MAX + 1, "", 0 };
	struct ucx1_worker *worker = self->client->worker;
	struct sockaddr *address = address_of(&self->door);
	socklen_t length = self->door.length;
	struct ucx1_listener *listener;
	struct ucx1_ep *ep;

	EXPECT_EQ(-EMSGSIZE, ucx1_dial(worker, address, length, &options, NULL, &ep));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "UCX1_PRIVATE_MAX"));
	EXPECT_EQ(-EAFNOSUPPORT, ucx1_dial(worker, address, length - 1, NULL, NULL, &ep));
	EXPECT_EQ(-EADDRINUSE, ucx1_listen(worker, address, length, knock, NULL, &listener));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "address and port"));
	EXPECT_EQ(0, endpoints_held(self->client));
}

TEST_HARNESS_MAIN
