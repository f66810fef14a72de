// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit.h"
#include "player.h"
#include "round.h"

#define TICK_US 10000

static struct seat {
	pid_t pid; /* 0 if it is empty */
	struct life *life;
	uint64_t stopped_until;
} seats[PLAYERS];

static const struct setup *setup;
static enum weather weather;
static const char *fixed_transport;

static void start_player(struct seat *seat)
{
	static const char *const timeouts[] = { "200ms", "500ms", "1s", "2s" };
	unsigned int number = ledger->life_count, place = seat - seats;
	struct life *life = &ledger->lives[number];

	life->transport = place == 0 || one_in(2) ? fixed_transport : "auto";
	if (weather == HARSH && place % 2)
		life->peer_timeout = timeouts[below(COUNT(timeouts))];
	ledger->life_count++;
	ledger->playing[place] = number;

	fflush(stdout);
	*seat = (struct seat) { .pid = fork(), .life = life };
	if (seat->pid < 0)
		err(1, "fork");
	if (!seat->pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		play(number);
	}
}

static void reap(void)
{
	for (struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		bool killed;
		int status;

		if (!seat->pid || waitpid(seat->pid, &status, WNOHANG) <= 0)
			continue;
		seat->pid = 0;
		killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && seat->life->ending;
		if (status && !killed) {
			seat->life->ending = true;
			violation(RULE_CAUSE, NULL, NULL, "life %td ended with wait status %#x",
				  seat->life - ledger->lives, status);
		}
	}
}

/* False if patience runs out first. */
static bool await(bool (*is_done)(void))
{
	uint64_t deadline = now_ms() + setup->patience_ms;

	for (reap(); !is_done(); reap()) {
		if (now_ms() > deadline)
			return false;
		usleep(5 * TICK_US);
	}
	return true;
}

static void kill_player(struct seat *seat)
{
	seat->life->ending = true;
	kill(seat->pid, SIGKILL);
}

/* A kill and a stop come first, so that even a short run has both. */
static void upset(unsigned int count)
{
	struct seat *seat = &seats[below(PLAYERS)];
	unsigned int choice = count < 2 ? count * 4 : below(6);
	bool lasting = setup->long_upsets && one_in(20);

	if (!seat->pid || seat->life->ending)
		return;
	/* Leave a life for each seat that may be waiting for one. */
	if (choice >= 2 || ledger->life_count > LIVES - PLAYERS) {
		kill(seat->pid, SIGSTOP);
		seat->stopped_until = now_ms() + between(50, lasting ? 15000 : 1000);
		score->deeds[STOPS]++;
	} else if (choice) {
		/* It closes its worker when it sees this. */
		seat->life->ending = true;
		score->deeds[WORKER_CLOSES]++;
	} else {
		kill_player(seat);
		score->deeds[KILLS]++;
	}
}

/* Returns whether a player is still stopped. */
static bool tend_seats(bool refill)
{
	bool stopped = false;

	reap();
	for (struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		if (!seat->pid && refill && ledger->life_count < LIVES)
			start_player(seat);
		if (!seat->pid || !seat->stopped_until)
			continue;
		if (now_ms() < seat->stopped_until) {
			stopped = true;
		} else {
			kill(seat->pid, SIGCONT);
			seat->stopped_until = 0;
		}
	}
	return stopped;
}

static void set_cut(bool cut)
{
	if (lab_set(setup->lab, "link_cut", cut))
		errx(1, "the adapter refuses link_cut");
	score->deeds[CUTS] += cut;
}

static unsigned int choose_cut_ms(void)
{
	if (setup->long_upsets && one_in(6))
		return between(3000, 20000);
	return weather == HARSH ? between(1200, 2500) : between(50, 1500);
}

/* Play goes on for a while after the cut, so that its victims are used again. */
static void upset_players(void)
{
	bool cuts = setup->lab && weather != CALM, cut = false;
	uint64_t next = now_ms() + between(500, 1200), cut_at = now_ms() + between(1500, 2500);
	uint64_t mend_at = cut_at + (cuts ? choose_cut_ms() : 0), end = mend_at + 1500;

	for (unsigned int count = 0; tend_seats(now_ms() < end) || now_ms() < end || cut;) {
		uint64_t now = now_ms();

		if (cuts && cut != (now >= cut_at && now < mend_at)) {
			cut = !cut;
			set_cut(cut);
		}
		if (now >= next && now < end) {
			upset(count++);
			next = now + between(200, 1000);
		}
		usleep(TICK_US);
	}
}

static bool all_ready(void)
{
	for (const struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		if (seat->pid && !seat->life->address_length)
			return false;
	}
	return true;
}

static bool all_settled(void)
{
	for (const struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		if (seat->pid && seat->life->settled != ledger->phase)
			return false;
	}
	return true;
}

static bool all_gone(void)
{
	for (const struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		if (seat->pid)
			return false;
	}
	return true;
}

static bool nothing_owed(void)
{
	return !audit_is_owed();
}

static const struct message *first_open_send(const struct end *end)
{
	for (unsigned int i = 0; i < end->count; i++) {
		if (end->messages[i].status == OPEN)
			return &end->messages[i];
	}
	return NULL;
}

static void report_stuck(const struct life *life, const char *doing)
{
	unsigned int number = life - ledger->lives;
	bool found = false;

	for (const struct end *end = ledger->ends; end <= &ledger->ends[ledger->last_end]; end++) {
		if (end->owner != number || !end->pending)
			continue;
		violation(RULE_ENDING, end, first_open_send(end),
			  "%u sends, flushes or closes are open after %s", end->pending, doing);
		found = true;
	}
	if (!found)
		violation(RULE_ENDING, NULL, NULL, "life %u is stuck in %s, with %u receives open",
			  number, doing, life->open_receives);
}

static void settle(enum phase phase, const char *doing)
{
	ledger->phase = phase;
	if (await(all_settled)) {
		/* What never comes is for the audit to report. */
		await(nothing_owed);
		return;
	}
	ledger->hung = true;
	for (const struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		if (seat->pid && seat->life->settled != ledger->phase)
			report_stuck(seat->life, doing);
	}
}

static void dismiss_players(void)
{
	ledger->phase = QUIT;
	if (await(all_gone))
		return;
	for (struct seat *seat = seats; seat < seats + PLAYERS; seat++) {
		if (!seat->pid)
			continue;
		violation(RULE_ENDING, NULL, NULL, "life %td does not exit",
			  seat->life - ledger->lives);
		kill_player(seat);
	}
	if (!await(all_gone))
		errx(1, "a player outlives SIGKILL");
}

void run_round(const struct setup *given, enum weather chosen)
{
	setup = given;
	weather = chosen;
	ledger = map_shared(sizeof(*ledger));
	ledger->seed = mix((uint64_t)score->seed << 32 | score->round);
	dice = ledger->seed;
	/* A dc worker cannot reach an rc one, so a round has one of the two, and auto. */
	fixed_transport = setup->has_dc && (score->seed + score->round) % 2 ? "dc" : "rc";
	if (setup->local)
		fixed_transport = "auto";

	for (struct seat *seat = seats; seat < seats + PLAYERS; seat++)
		start_player(seat);
	if (!await(all_ready))
		violation(RULE_ENDING, NULL, NULL, "a worker does not open");
	upset_players();
	settle(DRAIN, "draining");
	settle(CLOSE, "closing");
	dismiss_players();
	audit();
	munmap(ledger, sizeof(*ledger));
}
