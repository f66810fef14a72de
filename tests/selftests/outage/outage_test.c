// SPDX-License-Identifier: GPL-2.0-only
/* With default settings, a slow peer is waited for, and a silent one for 30 to 60 s. */
#include "common/duo.h"
#include "common/lobby.h"
#include "common/puppet.h"
#include "common/scene.h"
#include "doze.h"
#include "kselftest_harness.h"

#define SURVIVED_MS 30000
#define GIVEN_UP_MS 60000
/* Work that met the cut is repeated after an ack_timeout. */
#define REPEAT_MS 10000
#define BUSY_MS 12000
#define LONG_TEST_S 300

#define ID 3
#define MARK 0x1122334455667788ULL

static const char *const transports[] = { "transport=rc", "transport=dc", "transport=auto" };

#define TRANSPORTS ARRAY_SIZE(transports)

FIXTURE(outage) {};

FIXTURE_SETUP(outage)
{
	NEED_LAB("cut the link");
	fixture_begin();
}

FIXTURE_TEARDOWN(outage)
{
	fixture_end();
	puppets_end();
}

enum load {
	IDLE,
	SENDING,
	PUTTING,
	GETTING,
	ADDING,
	LOADS
};

static const char *const load_names[LOADS] = { "idle", "sending", "putting", "getting", "adding" };

/* Two workers, with a pair for each load. Each load has the word of its number. */
struct route {
	const char *settings;
	struct link *out[LOADS], *in[LOADS];
	struct ucx1_completion work[LOADS];
	struct inbox *inbox;
	struct region *remote;
	uint64_t *words, fetched[LOADS];
};

static struct route *route_open(const char *settings, const char *peer_settings)
{
	struct node *from = node_open("%s", settings), *to = node_open("%s", peer_settings);
	struct route *route = zalloc(sizeof(*route));

	route->settings = settings;
	route->inbox = inbox_open(to, ID);
	route->remote = region_open(to, sizeof(route->fetched), UCX1_MEM_ALL);
	route->words = (uint64_t *)route->remote->bytes;
	route->words[GETTING] = MARK;
	route->words[ADDING] = MARK;
	for (int i = 0; i < LOADS; i++) {
		pair_open(from, to, &route->out[i], &route->in[i]);
		POST(ucx1_am_short(route->out[i]->ep, ID, i, NULL, 0));
		MUST(ep_flush(route->out[i]->ep));
	}
	WAIT_FOR(route->inbox->count == LOADS);
	inbox_clear(route->inbox);
	return route;
}

static void route_load(struct route *route)
{
	struct ucx1_atomic add = { UCX1_ATOMIC_ADD, 8, 1, .result = &route->fetched[ADDING] };
	const struct ucx1_rkey *key = route->remote->rkey;
	uint64_t at = route->remote->address, mark = MARK;
	struct link **out = route->out;

	POST(ucx1_am_short(out[SENDING]->ep, ID, 0, NULL, 0));
	POST(ucx1_put_short(out[PUTTING]->ep, &mark, 8, at + 8 * PUTTING, key));
	POST(ucx1_get_copy(out[GETTING]->ep, &route->fetched[GETTING], 8, at + 8 * GETTING, key,
			   NULL));
	POST(ucx1_atomic(out[ADDING]->ep, &add, at + 8 * ADDING, key, NULL));
	for (int i = SENDING; i < LOADS; i++)
		CHECK_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(out[i]->ep, 0, &route->work[i]));
}

static void route_check_alive(struct route *route)
{
	for (int i = 0; i < LOADS; i++) {
		in_case("%s, %s: %s", route->settings, load_names[i], route->out[i]->reason);
		CHECK_EQ(0, route->out[i]->error);
		CHECK_EQ(0, route->in[i]->error);
	}
}

/* Each load takes effect once, and the idle endpoint can be used. */
static void route_check_resumed(struct route *route, uint64_t end)
{
	for (int i = SENDING; i < LOADS; i++) {
		in_case("%s, %s", route->settings, load_names[i]);
		DOZE_BEFORE(end, !route->work[i].count);
		CHECK_EQ(0, route->work[i].status);
	}
	DOZE_FOR(route->inbox->count);
	POST(ucx1_am_short(route->out[IDLE]->ep, ID, 1, NULL, 0));
	DOZE_FOR(route->inbox->count > 1);
	CHECK(inbox_in_order(route->inbox, 2));
	CHECK_EQ(MARK, route->words[PUTTING]);
	CHECK_EQ(MARK, route->fetched[GETTING]);
	CHECK_EQ(MARK, route->fetched[ADDING]);
	CHECK_EQ(MARK + 1, route->words[ADDING]);
	route_check_alive(route);
}

static void route_check_timed_out(struct route *route, uint64_t end)
{
	for (int i = 0; i < LOADS; i++) {
		in_case("%s, %s", route->settings, load_names[i]);
		DOZE_BEFORE(end, route->out[i]->errors);
		CHECK_EQ(-ETIMEDOUT, link_await_error(route->out[i]));
		CHECK_EQ(0, route->work[i].count);
		CHECK_EQ(i == IDLE ? 0 : -ETIMEDOUT, route->work[i].status);
	}
}

/* Returns when the cut began. */
static uint64_t cut_under_load(struct route **routes, size_t count)
{
	uint64_t cut;

	settle();
	cut = now_ms();
	lab_knob("link_cut", 1);
	for (size_t i = 0; i < count; i++)
		route_load(routes[i]);
	return cut;
}

static uint64_t outlast_a_cut(struct route *routes[TRANSPORTS])
{
	uint64_t cut;

	for (size_t i = 0; i < TRANSPORTS; i++)
		routes[i] = route_open(transports[i], transports[i]);
	cut = cut_under_load(routes, TRANSPORTS);
	doze_until(cut + SURVIVED_MS);
	for (size_t i = 0; i < TRANSPORTS; i++) {
		route_check_alive(routes[i]);
		for (int load = SENDING; load < LOADS; load++)
			CHECK_EQ(1, routes[i]->work[load].count);
	}
	return cut;
}

TEST_F_TIMEOUT(outage, of_30_s_is_survived_idle_or_busy, LONG_TEST_S)
{
	struct route *routes[TRANSPORTS];
	uint64_t cut = outlast_a_cut(routes);

	lab_knob("link_cut", 0);
	for (size_t i = 0; i < TRANSPORTS; i++)
		route_check_resumed(routes[i], cut + SURVIVED_MS + REPEAT_MS);
	/* No verdict on the silence comes late. */
	doze_until(cut + GIVEN_UP_MS);
	for (size_t i = 0; i < TRANSPORTS; i++)
		route_check_alive(routes[i]);
}

TEST_F_TIMEOUT(outage, that_lasts_fails_both_ends_within_60_s, LONG_TEST_S)
{
	struct route *routes[TRANSPORTS];
	uint64_t end = outlast_a_cut(routes) + GIVEN_UP_MS;

	for (size_t i = 0; i < TRANSPORTS; i++) {
		route_check_timed_out(routes[i], end);
		for (int load = 0; load < LOADS; load++) {
			DOZE_BEFORE(end, routes[i]->in[load]->errors);
			CHECK_EQ(-ETIMEDOUT, routes[i]->in[load]->error);
		}
	}
}

TEST_F_TIMEOUT(outage, peer_timeout_binds_only_its_own_worker, LONG_TEST_S)
{
	struct route *routes[4];
	uint64_t cut;

	drop_privileges(MIB(64));
	routes[0] = route_open("transport=rc peer_timeout=200ms", "transport=rc");
	routes[1] = route_open("transport=dc peer_timeout=200ms", "transport=dc");
	routes[2] = route_open("transport=rc", "transport=rc");
	routes[3] = route_open("transport=dc", "transport=dc");
	cut = cut_under_load(routes, ARRAY_SIZE(routes));
	/* Ten times the limit, and still too soon for the default ack_timeout to be the cause. */
	route_check_timed_out(routes[0], cut + 2000);
	route_check_timed_out(routes[1], cut + 2000);
	doze_until(cut + 3000);

	lab_knob("link_cut", 0);
	route_check_resumed(routes[2], now_ms() + REPEAT_MS);
	route_check_resumed(routes[3], now_ms() + REPEAT_MS);
}

#define BACKLOG 1000

/* A sender that closes with more messages than its receiver, which is busy, has room for. */
struct closer {
	struct duo duo;
	uint64_t numbers[BACKLOG];
	struct ucx1_completion close;
};

static struct closer *closer_start(const char *settings)
{
	struct closer *closer = zalloc(sizeof(*closer));

	closer->duo = duo_open("%s", settings);
	closer->duo.to->node->stopped = true;
	for (int i = 0; i < BACKLOG; i++) {
		closer->numbers[i] = i;
		MUST(ucx1_tag_send(closer->duo.from->ep, &closer->numbers[i], 8, 0, NULL, NULL));
	}
	CHECK_EQ(UCX1_IN_PROGRESS, ucx1_ep_close(closer->duo.from->ep, 0, &closer->close));
	return closer;
}

static void closer_finish(struct closer *closer)
{
	closer->duo.to->node->stopped = false;
	for (int i = 0; i < BACKLOG; i++) {
		uint64_t number = BACKLOG;
		struct payload target = { .length = sizeof(number), .bytes = (void *)&number };
		struct job receive = {};

		tag_receive(closer->duo.to->node, &target, ANY_TAG, &receive);
		DOZE_FOR(receive.ended);
		CHECK_EQ(0, receive.status);
		CHECK_EQ(i, number);
	}
	DOZE_FOR(!closer->close.count);
	CHECK_EQ(0, closer->close.status);
}

/* In one test, so that they share the wait. */
TEST_F_TIMEOUT(outage, close_dial_and_accept_wait_for_a_busy_peer, LONG_TEST_S)
{
	struct node *node = node_open(LIGHT), *client = node_open(LIGHT);
	struct inbox *at_client = inbox_open(client, ID);
	struct lobby *lobby = lobby_open(node, 0);
	struct puppet *server = puppet_start("", 1);
	struct link *dialled, *accepted, *busy;
	struct closer *closers[TRANSPORTS];
	uint16_t port = unused_port(node);

	for (size_t i = 0; i < TRANSPORTS; i++)
		closers[i] = closer_start(transports[i]);

	ASK(server, ORDER_LISTEN, .number = port);
	puppet_signal(server, SIGSTOP);
	dialled = dial_loopback(node, port);
	MUST(ucx1_am_short(dialled->ep, PUPPET_ID, 0, NULL, 0));

	busy = dial_loopback(client, lobby->port);
	WAIT_FOR(lobby->caller);
	client->stopped = true;
	accepted = lobby_accept(lobby);
	MUST(ucx1_am_short(accepted->ep, ID, 0, NULL, 0));

	doze_until(now_ms() + BUSY_MS);
	for (size_t i = 0; i < TRANSPORTS; i++) {
		EXPECT_EQ(1, closers[i]->close.count);
		EXPECT_EQ(0, closers[i]->close.status);
	}
	EXPECT_EQ(0, dialled->error);
	ASSERT_EQ(0, accepted->error);

	for (size_t i = 0; i < TRANSPORTS; i++) {
		in_case("%s", transports[i]);
		closer_finish(closers[i]);
	}
	puppet_signal(server, SIGCONT);
	DOZE_FOR(ASK(server, ORDER_PEEK).received);
	client->stopped = false;
	DOZE_FOR(at_client->count);
	EXPECT_EQ(0, ep_flush(dialled->ep));
	EXPECT_EQ(0, ep_flush(accepted->ep));
	EXPECT_EQ(0, busy->error);
}

TEST_HARNESS_MAIN
