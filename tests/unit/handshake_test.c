// SPDX-License-Identifier: GPL-2.0-only
/*
 * Explores the module's handshake between two contexts, each with a session
 * and one RC link, driven as kernel/wireup/link.c and receive.c drive it.
 *
 * A packet stays on the wire for ever and may be delivered at any step or at
 * none, which covers every loss, repeat and reordering. From each state that
 * is reached, the fabric is also made reliable to see where things end.
 */
#include <stdarg.h>

#include "kselftest_harness.h"
#include "wireup/handshake.h"

#define SERIALS 4 /* that fit on the wire, 0 included */
#define TYPES 4
#define MAX_STATES (1 << 20)
#define TABLE_SIZE (2 * MAX_STATES)
#define MAX_FRESH 64
#define SETTLING_ROUNDS 8

enum kind {
	SESSION,
	RC,
	KINDS
};

struct packet {
	u8 sender, kind, type, from, to, session;
};

struct link {
	struct ucx1_shake shake; /* its serial is 0 while there is no link */
	u8 learned; /* whose QP it was told of */
	bool configured;
};

struct side {
	struct link links[KINDS];
	u64 sent[KINDS]; /* a bit for each packet */
	u64 unnoted[KINDS]; /* notices that are still being repeated */
	u8 serials[KINDS];
	u8 session_of[SERIALS]; /* by the RC link's serial */
};

struct world {
	struct side sides[2];
	u8 closes, restarts;
};

struct limits {
	u8 closes, restarts;
	u8 serials[KINDS]; /* incarnations on each side */
	bool warm; /* start with the sessions connected */
	unsigned int depth;
};

/* One step of the exploration, or the settling of one state. */
struct run {
	struct world world;
	const struct limits *limits; /* NULL while settling */
	struct packet fresh[MAX_FRESH];
	unsigned int fresh_count;
	const char *fault;
};

static void require(struct run *run, bool condition, const char *fault)
{
	if (!condition && !run->fault)
		run->fault = fault;
}

static struct link *link_of(struct run *run, int side, enum kind kind)
{
	return &run->world.sides[side].links[kind];
}

static u64 packet_bit(int type, int from, int to)
{
	return 1ULL << ((type * SERIALS + from) * SERIALS + to);
}

static struct packet packet_at(const struct world *world, int sender, enum kind kind, int bit)
{
	struct packet packet = {
		.sender = sender,
		.kind = kind,
		.type = bit / (SERIALS * SERIALS),
		.from = bit / SERIALS % SERIALS,
		.to = bit % SERIALS,
	};

	packet.session = world->sides[sender].session_of[packet.from];
	return packet;
}

static void transmit(struct run *run, struct packet packet, bool notice)
{
	struct side *side = &run->world.sides[packet.sender];
	u64 bit;

	if (!run->limits) {
		require(run, run->fresh_count < MAX_FRESH, "packets cause packets without end");
		if (!run->fault)
			run->fresh[run->fresh_count++] = packet;
		return;
	}
	bit = packet_bit(packet.type, packet.from, packet.to);
	side->sent[packet.kind] |= bit;
	if (notice)
		side->unnoted[packet.kind] |= bit;
}

static void send_state(struct run *run, int side, enum kind kind)
{
	struct link *link = link_of(run, side, kind);
	struct packet packet = {
		.sender = side,
		.kind = kind,
		.type = ucx1_shake_message(&link->shake),
		.from = link->shake.serial,
		.to = link->shake.peer_serial,
		.session = link_of(run, side, SESSION)->shake.serial,
	};

	if (packet.type == UCX1_SHAKE_REPLY || packet.type == UCX1_SHAKE_ACK)
		require(run, link->configured, "a link says that it is ready before it is");
	transmit(run, packet, packet.type == UCX1_SHAKE_CLOSE);
}

/* A session takes its link with it, and one notice stands for both. */
static void end_link(struct run *run, int side, enum kind kind, bool tell)
{
	if (ucx1_shake_close(&link_of(run, side, kind)->shake) && tell)
		send_state(run, side, kind);
	memset(link_of(run, side, kind), 0, sizeof(struct link));
	memset(link_of(run, side, RC), 0, sizeof(struct link));
}

static bool have_link(struct run *run, int side, enum kind kind)
{
	struct side *own = &run->world.sides[side];

	if (own->links[kind].shake.serial)
		return true;
	if (run->limits && own->serials[kind] == run->limits->serials[kind])
		return false;

	ucx1_shake_init(&own->links[kind].shake, ++own->serials[kind]);
	if (run->limits && kind == RC)
		own->session_of[own->serials[RC]] = own->links[SESSION].shake.serial;
	return true;
}

static unsigned int finish_firmware(struct run *run, struct link *link)
{
	if (link->shake.state == UCX1_SHAKE_PREPARING)
		return ucx1_shake_prepared(&link->shake);
	require(run, link->learned && link->learned == link->shake.peer_serial,
		"a QP is pointed at another incarnation than its link");
	require(run, !link->configured, "a QP is configured twice");
	link->configured = true;
	return ucx1_shake_configured(&link->shake);
}

static bool in_firmware(const struct link *link)
{
	return link->shake.state == UCX1_SHAKE_PREPARING ||
	       link->shake.state == UCX1_SHAKE_CONFIGURING;
}

static void check_report(struct run *run, int side, enum kind kind)
{
	const struct ucx1_shake *shake = &link_of(run, side, kind)->shake;
	u64 ready;

	if (!run->limits)
		return;
	ready = packet_bit(UCX1_SHAKE_REPLY, shake->peer_serial, shake->serial) |
		packet_bit(UCX1_SHAKE_ACK, shake->peer_serial, shake->serial);
	require(run, run->world.sides[!side].sent[kind] & ready,
		"a link is connected although the peer's QP was never pointed at it");
}

static void act(struct run *run, int side, enum kind kind, unsigned int actions, int from)
{
	struct link *link = link_of(run, side, kind);

	if (actions & UCX1_DO_FAIL) {
		end_link(run, side, kind, false);
		return;
	}
	if (actions & UCX1_DO_LEARN) {
		require(run, !link->learned, "a link learns of two QPs");
		link->learned = from;
	}
	while (kind == SESSION && in_firmware(link))
		actions = finish_firmware(run, link);
	if (actions & UCX1_DO_SEND)
		send_state(run, side, kind);
	if (actions & UCX1_DO_REPORT)
		check_report(run, side, kind);
}

static void start(struct run *run, int side)
{
	for (enum kind kind = SESSION; kind < KINDS && have_link(run, side, kind); kind++)
		act(run, side, kind, ucx1_shake_start(&link_of(run, side, kind)->shake), 0);
}

static bool check_session(struct run *run, int side, int serial)
{
	struct ucx1_shake *session = &link_of(run, side, SESSION)->shake;

	act(run, side, SESSION, ucx1_shake_check_session(session, serial), serial);
	return session->peer_serial == serial;
}

static void deliver(struct run *run, struct packet packet)
{
	bool request = packet.type == UCX1_SHAKE_REQUEST;
	int side = !packet.sender;
	struct ucx1_shake *shake = &link_of(run, side, packet.kind)->shake;
	unsigned int actions;

	if (request && !have_link(run, side, SESSION))
		return;
	if (packet.kind == RC && packet.type != UCX1_SHAKE_CLOSE &&
	    (request || packet.to == shake->serial) && !check_session(run, side, packet.session))
		return;
	if (request && !have_link(run, side, packet.kind))
		return;

	actions = shake->serial ? ucx1_shake_receive(shake, packet.type, packet.from, packet.to) :
				  ucx1_shake_receive_unknown(packet.type);
	if (!request && (actions & (UCX1_DO_LEARN | UCX1_DO_REPORT)))
		require(run, packet.to == shake->serial, "a late reply configures a newer link");
	if (actions & UCX1_DO_REFUSE)
		transmit(run,
			 (struct packet) { side, packet.kind, UCX1_SHAKE_CLOSE, packet.to,
					   packet.from, 0 },
			 false);
	act(run, side, packet.kind, actions, packet.from);
}

/* Lets the firmware finish and repeats what is unanswered. No deadline comes to the rescue. */
static void settle_round(struct run *run)
{
	for (int side = 0; side < 2; side++) {
		for (enum kind kind = SESSION; kind < KINDS; kind++) {
			struct link *link = link_of(run, side, kind);

			if (ucx1_shake_waiting(&link->shake))
				send_state(run, side, kind);
			while (in_firmware(link))
				act(run, side, kind, finish_firmware(run, link), 0);
		}
	}
	for (unsigned int i = 0; i < run->fresh_count; i++)
		deliver(run, run->fresh[i]);
	run->fresh_count = 0;
}

static bool at_rest(struct run *run)
{
	for (int i = 0; i < 2 * KINDS; i++) {
		const struct ucx1_shake *shake = &link_of(run, i / KINDS, i % KINDS)->shake;

		if (shake->serial && shake->state != UCX1_SHAKE_CONNECTED)
			return false;
	}
	return true;
}

static const char *settle(const struct world *world)
{
	const struct side *a, *b;
	struct run run;

	run.world = *world;
	run.limits = NULL;
	run.fresh_count = 0;
	run.fault = NULL;
	for (int i = 0; i < 2 * KINDS; i++) {
		for (u64 bits = world->sides[i / KINDS].unnoted[i % KINDS]; bits; bits &= bits - 1)
			deliver(&run,
				packet_at(world, i / KINDS, i % KINDS, __builtin_ctzll(bits)));
	}
	for (int round = 0; round < SETTLING_ROUNDS && !at_rest(&run); round++)
		settle_round(&run);
	require(&run, at_rest(&run), "a link is stuck");

	a = &run.world.sides[0];
	b = &run.world.sides[1];
	for (enum kind kind = SESSION; kind < KINDS; kind++) {
		require(&run,
			a->links[kind].shake.peer_serial == b->links[kind].shake.serial &&
				b->links[kind].shake.peer_serial == a->links[kind].shake.serial,
			"a pair is half open");
	}
	if (!world->closes && !world->restarts && (a->serials[RC] || b->serials[RC]))
		require(&run, a->links[RC].shake.serial == 1 && b->links[RC].shake.serial == 1,
			"the fabric alone has cost a link its life");
	return run.fault;
}

struct state {
	struct world world;
	u32 parent;
	char step[28];
};

struct search {
	struct limits limits;
	struct state *states;
	u32 *table; /* of indices into @states, plus one */
	u32 count, current, connected;
	const char *fault;
};

/* Worlds start as zeros and are copied whole, so their padding is always the same. */
static bool same_world(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct world));
}

static u32 hash_world(const struct world *world)
{
	u64 words[sizeof(*world) / sizeof(u64)], hash = 0;

	memcpy(words, world, sizeof(words));
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		hash = (hash ^ words[i] ^ hash >> 31) * 0x9e3779b97f4a7c15ULL;
	return hash >> 32;
}

/* Keeps the outcome of a step if it is new, and gets @run ready for the next. */
static void __printf(3, 4) reach(struct search *search, struct run *run, const char *step, ...)
{
	u32 slot = hash_world(&run->world) % TABLE_SIZE;
	struct state *state = &search->states[search->count];
	va_list args;

	while (search->table[slot] &&
	       !same_world(&search->states[search->table[slot] - 1].world, &run->world))
		slot = (slot + 1) % TABLE_SIZE;

	if (!search->fault && (!search->table[slot] || run->fault)) {
		require(run, search->count < MAX_STATES - 1, "too many states");
		state->world = run->world;
		state->parent = search->current;
		va_start(args, step);
		vsnprintf(state->step, sizeof(state->step), step, args);
		va_end(args);
		search->table[slot] = ++search->count;
		search->connected += link_of(run, 0, RC)->shake.state == UCX1_SHAKE_CONNECTED;
		search->fault = run->fault ?: settle(&run->world);
	}
	run->world = search->states[search->current].world;
}

static void try_deliveries(struct search *search, struct run *run, int sender, enum kind kind)
{
	static const char *const types[TYPES] = { "request", "reply", "ack", "close" };
	struct side *side = &run->world.sides[sender];

	for (u64 bits = side->sent[kind]; bits; bits &= bits - 1) {
		struct packet packet = packet_at(&run->world, sender, kind, __builtin_ctzll(bits));

		side->unnoted[kind] &= ~packet_bit(packet.type, packet.from, packet.to);
		deliver(run, packet);
		reach(search, run, "%d gets %s %s %d>%d", !sender, kind == RC ? "RC" : "session",
		      types[packet.type], packet.from, packet.to);
	}
}

static void try_steps(struct search *search, struct run *run, int side)
{
	struct link *link = link_of(run, side, RC);

	start(run, side);
	reach(search, run, "%d connects", side);
	if (in_firmware(link)) {
		act(run, side, RC, finish_firmware(run, link), 0);
		reach(search, run, "%d hears from its firmware", side);
	}
	/* A deadline and a failed firmware command end a link in the same way. */
	if (link->shake.serial && run->world.closes < search->limits.closes) {
		run->world.closes++;
		end_link(run, side, RC, true);
		reach(search, run, "%d closes its link", side);
	}
	if (link_of(run, side, SESSION)->shake.serial &&
	    run->world.restarts < search->limits.restarts) {
		run->world.restarts++;
		end_link(run, side, SESSION, true);
		reach(search, run, "%d gives up its session", side);
	}
	try_deliveries(search, run, side, SESSION);
	try_deliveries(search, run, side, RC);
}

static void connect_sessions(struct run *run)
{
	have_link(run, 0, SESSION);
	act(run, 0, SESSION, ucx1_shake_start(&link_of(run, 0, SESSION)->shake), 0);
	deliver(run, (struct packet) { 0, SESSION, UCX1_SHAKE_REQUEST, 1, 0, 1 });
	deliver(run, (struct packet) { 1, SESSION, UCX1_SHAKE_REPLY, 1, 1, 1 });
	deliver(run, (struct packet) { 0, SESSION, UCX1_SHAKE_ACK, 1, 1, 1 });
}

/* Breadth first, so that a fault comes with its shortest history. Returns the depth reached. */
static unsigned int explore(struct search *search)
{
	static struct run run;
	unsigned int depth = 0;

	run.limits = &search->limits;
	if (search->limits.warm)
		connect_sessions(&run);
	reach(search, &run, "start");

	while (!search->fault && search->current < search->count && depth < search->limits.depth) {
		for (u32 end = search->count; search->current < end; search->current++) {
			run.world = search->states[search->current].world;
			try_steps(search, &run, 0);
			try_steps(search, &run, 1);
		}
		depth++;
	}
	return depth;
}

FIXTURE(handshake)
{
	struct search search;
};

FIXTURE_VARIANT(handshake)
{
	struct limits limits;
	bool complete; /* no state is left at this depth */
};

FIXTURE_VARIANT_ADD(handshake, connect) {
	{ .serials = { 1, 1 }, .depth = 40 },
	true,
};

FIXTURE_VARIANT_ADD(handshake, close) {
	{ .closes = 2, .serials = { 1, 2 }, .warm = true, .depth = 40 },
	true,
};

FIXTURE_VARIANT_ADD(handshake, restart) {
	{ .restarts = 1, .serials = { 2, 2 }, .depth = 12 },
	false,
};

FIXTURE_VARIANT_ADD(handshake, everything) {
	{ .closes = 2, .restarts = 2, .serials = { 3, 3 }, .depth = 9 },
	false,
};

FIXTURE_SETUP(handshake)
{
	self->search.limits = variant->limits;
	self->search.states = calloc(MAX_STATES, sizeof(struct state));
	self->search.table = calloc(TABLE_SIZE, sizeof(u32));
	ASSERT_TRUE(self->search.states && self->search.table);
}

FIXTURE_TEARDOWN(handshake)
{
	free(self->search.states);
	free(self->search.table);
}

TEST_F_TIMEOUT(handshake, ends_paired_or_closed, 120)
{
	struct search *search = &self->search;
	unsigned int depth = explore(search);

	TH_LOG("%u states to depth %u%s", search->count, depth,
	       search->current == search->count ? ", which is all there are" : "");
	ASSERT_EQ(NULL, search->fault)
	{
		TH_LOG("%s; the steps, last first:", search->fault);
		for (u32 i = search->count - 1; i; i = search->states[i].parent)
			TH_LOG("  %s", search->states[i].step);
	}
	EXPECT_GT(search->connected, 0);
	EXPECT_EQ(variant->complete, search->current == search->count);
}

TEST(a_link_connects_to_itself)
{
	struct ucx1_shake shake;

	ucx1_shake_init(&shake, 7);
	ASSERT_EQ(UCX1_DO_PREPARE, ucx1_shake_start(&shake));
	ASSERT_EQ(UCX1_DO_SEND, ucx1_shake_prepared(&shake));
	ASSERT_EQ(UCX1_DO_LEARN | UCX1_DO_CONFIGURE,
		  ucx1_shake_receive(&shake, ucx1_shake_message(&shake), 7, 0));
	ASSERT_EQ(UCX1_DO_SEND, ucx1_shake_configured(&shake));
	ASSERT_EQ(UCX1_DO_SEND | UCX1_DO_REPORT,
		  ucx1_shake_receive(&shake, ucx1_shake_message(&shake), 7, 7));
	EXPECT_EQ(0, ucx1_shake_receive(&shake, ucx1_shake_message(&shake), 7, 7));
}

TEST(serials_may_wrap)
{
	struct ucx1_shake shake;

	ucx1_shake_init(&shake, 1);
	ucx1_shake_receive(&shake, UCX1_SHAKE_REQUEST, 0xffffffff, 0);
	EXPECT_EQ(0, ucx1_shake_receive(&shake, UCX1_SHAKE_REQUEST, 0xfffffffe, 0));
	EXPECT_EQ(UCX1_DO_FAIL, ucx1_shake_receive(&shake, UCX1_SHAKE_REQUEST, 1, 0));
}

TEST_HARNESS_MAIN
