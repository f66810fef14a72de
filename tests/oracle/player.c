// SPDX-License-Identifier: GPL-2.0-only
/* What a player chooses to do, in each phase of a round. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "player.h"

#define LINKS_WANTED 8
#define FILLERS 12

struct ucx1_worker *worker;
unsigned int me;
bool leaving;
static struct life *life;

void must(int result, const char *call)
{
	if (result >= 0)
		return;
	violation(RULE_CAUSE, NULL, NULL, "%s gives life %u %s: %s", call, me, status_name(result),
		  ucx1_last_error());
	_exit(1);
}

void *allocate(size_t size)
{
	void *memory = malloc(size ?: 1);

	if (!memory)
		abort();
	return memory;
}

static bool is_playing(void)
{
	return ledger->phase == PLAY && !life->ending;
}

static int progress(void)
{
	int count = ucx1_worker_progress(worker);

	must(count, "ucx1_worker_progress()");
	for (unsigned int i = 0; i < link_count; i++) {
		if (links[i]->reads || links[i]->end->error || ledger->phase == DRAIN)
			stream_read(links[i]);
	}
	return count;
}

static void sleep_on_descriptor(int ms)
{
	struct pollfd descriptor = { .fd = ucx1_worker_fd(worker), .events = POLLIN };

	if (!progress() && !ucx1_worker_arm(worker))
		poll(&descriptor, 1, ms);
}

static struct link *any_link(void)
{
	return link_count ? links[below(link_count)] : NULL;
}

/* Half of the ledger is kept for ends that answer others. */
static bool may_connect(unsigned int peer)
{
	return peer != me && ledger->lives[peer].address_length && life->made[peer] < ORDINALS &&
	       ledger->last_end < ENDS / 2 - PLAYERS;
}

static enum making counted(void)
{
	return one_in(2) ? PAIRED : PLAIN;
}

/* To some peers a player makes no end that pairs, unless a stream waits for one at last. */
static bool shuns(unsigned int peer)
{
	return !(mix(ledger->seed + me * LIVES + peer) % 5);
}

static bool is_behind(unsigned int peer)
{
	return life->made[peer] < ledger->lives[peer].made[me];
}

static void do_connect(void)
{
	unsigned int peer = ledger->playing[below(PLAYERS)], choice = below(6);

	if (link_count >= LINKS_WANTED || !may_connect(peer))
		return;
	if (choice < 2)
		link_connect(peer, choice ? DIALLED : ONE_WAY);
	else if (!shuns(peer))
		link_connect(peer, counted());
}

/* Makes the other ends of a peer's endpoints, whatever has become of them and of the peer. */
static void do_answer(void)
{
	unsigned int peer = below(ledger->life_count);

	links_answer_call();
	while (!shuns(peer) && is_behind(peer) && !one_in(32))
		link_connect(peer, counted());
}

static void do_send(void)
{
	struct link *link = any_link();

	for (int left = between(1, 6); link && left; left--)
		send_one(link, false);
	if (link && one_in(3))
		link_flush(link);
}

static void do_receive(void)
{
	if (one_in(2))
		receive_post();
	while (!one_in(16) && receive_claim())
		;
	while (!one_in(3) && receive_held())
		;
}

static void do_close(void)
{
	struct link *link = any_link();

	if (!link)
		return;
	if (one_in(5)) {
		link_cancel(link);
		return;
	}
	/* Work that is still under way is what a close may get wrong. */
	while (one_in(2))
		send_one(link, false);
	link_close(link, one_in(4) ? UCX1_CANCEL : 0);
}

/* Closes the ends that have failed, once their streams have given what they had. */
static void do_reap(void)
{
	for (unsigned int i = link_count; i--;) {
		const struct end *end = links[i]->end;

		if (end->cancelled || (end->error && links[i]->read_ended) ||
		    end->count == MESSAGES)
			link_close(links[i], one_in(4) ? UCX1_CANCEL : 0);
	}
}

static void do_cancel_request(void)
{
	struct link *link = any_link();

	if (one_in(2))
		send_cancel_one();
	else if (one_in(2))
		receive_cancel(false);
	else if (link && link->read)
		ucx1_request_cancel(link->read);
}

static void do_start_reading(void)
{
	struct link *link = any_link();

	if (link)
		link->reads = true;
}

static void do_sleep(void)
{
	if (one_in(2))
		sleep_on_descriptor(between(1, 20));
	else
		ucx1_worker_wait(worker, NULL, between(1, 5));
}

static struct link *dropped_link(void)
{
	for (unsigned int i = 0; i < link_count; i++) {
		if (end_number(links[i]->end) == life->dropped)
			return links[i];
	}
	return NULL;
}

/*
 * Goes on sending without progress, so that the library does not learn what has happened to
 * the other ends. It lasts longer if a peer drops one of them, and that end gets most.
 */
static void do_nap(void)
{
	uint64_t until = now_ms() + between(50, 700);
	bool light = !one_in(4);

	score->deeds[NAPS]++;
	life->dropped = 0;
	life->napping = true;
	while (is_playing() && link_count && now_ms() < until + (life->dropped ? 600 : 0)) {
		struct link *link = (one_in(2) ? dropped_link() : NULL) ?: any_link();

		send_one(link, light);
		if (one_in(light ? 64 : 8))
			link_flush(link);
		usleep(between(200, 4000));
	}
	life->napping = false;
}

/* One whose other end is in use by a player that is napping. */
static struct link *link_to_napper(void)
{
	for (int tries = 0; tries < 8 && link_count; tries++) {
		struct link *link = any_link();
		const struct end *other = end_other(link->end);

		if (other && other->count && !other->closing && !other->error &&
		    !link->end->error && ledger->lives[other->owner].napping)
			return link;
	}
	return NULL;
}

static void reconnect(unsigned int peer, int times)
{
	for (; times && is_playing() && may_connect(peer); times--) {
		struct link *link = link_connect(peer, shuns(peer) ? ONE_WAY : counted());

		if (!link)
			return;
		link->reads = true;
		if (one_in(8))
			send_one(link, false);
		sleep_on_descriptor(2);
		progress();
		link_close(link, one_in(2) ? UCX1_CANCEL : 0);
		progress();
	}
}

static void do_reconnect(void)
{
	reconnect(ledger->playing[below(PLAYERS)], between(10, 40));
}

/* Drops a napping peer and connects many times over, so that whatever named its end is reused. */
static void do_drop(void)
{
	unsigned int peer = ledger->playing[below(PLAYERS)], count = 0;
	struct link *victim = link_to_napper(), *fillers[FILLERS];

	if (!victim)
		return;
	/* Otherwise the places of earlier ends would be reused instead. */
	for (; count < FILLERS && may_connect(peer); count++)
		fillers[count] = link_connect(peer, ONE_WAY);
	ledger->lives[victim->end->peer].dropped = end_number(end_other(victim->end));
	link_close(victim, one_in(2) ? UCX1_CANCEL : 0);
	progress();
	reconnect(peer, between(20, 70));
	while (count--) {
		if (fillers[count])
			link_close(fillers[count], 0);
	}
}

static void act(void)
{
	static const struct {
		void (*run)(void);
		unsigned int weight;
	} actions[] = {
		{ do_send, 120 },	   { do_receive, 100 }, { do_sleep, 60 },
		{ do_connect, 40 },	   { do_answer, 40 },	{ do_reap, 20 },
		{ do_start_reading, 15 },  { do_close, 12 },	{ do_nap, 3 },
		{ do_cancel_request, 15 }, { do_reconnect, 1 }, { do_drop, 6 },
	};
	unsigned int total = 0, choice, at = 0;

	for (size_t i = 0; i < COUNT(actions); i++)
		total += actions[i].weight;
	for (choice = below(total); choice >= actions[at].weight; at++)
		choice -= actions[at].weight;
	actions[at].run();
	for (int left = below(4); left && progress(); left--)
		;
}

static void make_ends_for_streams(unsigned int peer)
{
	const struct life *writer = &ledger->lives[peer];

	for (unsigned int n = life->made[peer]; n < writer->made[me]; n++) {
		while (ledger->ends[writer->ends[me][n]].streams && life->made[peer] <= n)
			link_connect(peer, counted());
	}
}

static bool has_pending_work(void)
{
	for (unsigned int number = 1; number <= ledger->last_end; number++) {
		if (ledger->ends[number].owner == me && ledger->ends[number].pending)
			return true;
	}
	return false;
}

/* Whether every send has ended, and a flush after it. */
static bool drain(void)
{
	for (unsigned int peer = 0; peer < ledger->life_count; peer++)
		make_ends_for_streams(peer);
	for (unsigned int i = 0; i < link_count; i++) {
		/* Some are left for their close to confirm. */
		if (links[i]->drained || links[i]->end->pending)
			continue;
		links[i]->drained = true;
		if (links[i]->end->streams || one_in(2))
			link_flush(links[i]);
	}
	return !has_pending_work();
}

static bool close_all(void)
{
	while (link_count)
		link_close(links[0], 0);
	receive_cancel(true);
	return !has_pending_work() && !life->open_receives;
}

static void wind_down(enum phase phase)
{
	while (links_answer_call() || receive_claim() || receive_held())
		;
	if (phase == DRAIN ? drain() : close_all())
		life->settled = phase;
	sleep_on_descriptor(20);
}

static void open_worker(void)
{
	struct ucx1_options options;
	int length;

	/* The checks count on these. */
	unsetenv("UCX1_RENDEZVOUS_THRESHOLD");
	unsetenv("UCX1_PEER_TIMEOUT");
	if (life->peer_timeout)
		setenv("UCX1_PEER_TIMEOUT", life->peer_timeout, 1);
	setenv("UCX1_TRANSPORT", life->transport, 1);
	must(ucx1_options_init(&options, sizeof(options)), "ucx1_options_init()");
	/* Few ends live long enough to move to RC otherwise. */
	if (one_in(2))
		options.rc_threshold = between(4, 40);
	must(ucx1_worker_open(&options, &worker), "ucx1_worker_open()");
	receive_init();
	links_listen();
	length = ucx1_worker_address(worker, life->address, sizeof(life->address));
	must(length, "ucx1_worker_address()");
	life->address_length = length;
}

/* A run is of the adapter or of shared memory, and never quietly of the other. */
static void check_way(void)
{
	struct ucx1_worker_info info = { .size = sizeof(info) };

	must(ucx1_worker_query(worker, &info), "ucx1_worker_query()");
	if (info.shm_received != (info.transports & 1 << UCX1_TRANSPORT_SHM ? info.received : 0))
		must(-EPROTO, "taking the transport under test");
}

void play(unsigned int number)
{
	me = number;
	life = &ledger->lives[me];
	dice = mix(ledger->seed + me + 1);
	open_worker();

	while (is_playing())
		act();
	for (enum phase phase; (phase = ledger->phase) != QUIT && !life->ending;)
		wind_down(phase);
	/* A tagged message that came at the last moment must not look like a gap. */
	while (receive_claim())
		;
	check_way();
	leaving = true;
	must(ucx1_worker_close(worker), "ucx1_worker_close()");
	_exit(0);
}
