// SPDX-License-Identifier: GPL-2.0-only
/* The module's liveness logic, between one host and 10,000 others, in simulated time. */
#include "kselftest_harness.h"
#include "wireup/liveness.h"
#include "wireup/packet.h"

#define HOSTS 10000
#define DEFAULT_LIMIT 60000
/* Between probes of an idle host under that limit, at least. */
#define PACE 1750
/* The clock wraps during every run. */
#define START (0U - 3000)

/* What the hub and one other host know of each other. */
struct pair {
	struct ucx1_liveness ends[2];
	u32 silence_at_death; /* 0 while the hub thinks the host alive */
};

FIXTURE(fabric)
{
	struct pair *pairs;
	u32 now, limit, tick;
	unsigned int seed, loss_percent;
	unsigned int probes[2], packets, most_in_a_tick, deaths;
};

static void hear(FIXTURE_DATA(fabric) * self, struct ucx1_liveness *end)
{
	ucx1_liveness_heard(end, self->now, rand_r(&self->seed));
}

static bool arrives(FIXTURE_DATA(fabric) * self)
{
	self->packets++;
	return rand_r(&self->seed) % 100 >= self->loss_percent;
}

static void check(FIXTURE_DATA(fabric) * self, struct pair *pair, int end)
{
	u32 silence = self->now - pair->ends[end].heard;

	if (ucx1_liveness_is_dead(&pair->ends[end], silence, self->limit)) {
		pair->silence_at_death = silence;
		self->deaths++;
	} else if (ucx1_liveness_probe(&pair->ends[end], self->now, self->limit)) {
		self->probes[end]++;
		if (!arrives(self))
			return;
		hear(self, &pair->ends[!end]);
		if (arrives(self))
			hear(self, &pair->ends[end]);
	}
}

static void run_for(FIXTURE_DATA(fabric) * self, u32 ms)
{
	for (u32 ticks = ms / self->tick; ticks; ticks--) {
		unsigned int before = self->packets;

		self->now += self->tick;
		for (int i = 0; i < 2 * HOSTS; i++) {
			/* Neither end always has the earlier timer. */
			if (!self->pairs[i / 2].silence_at_death)
				check(self, &self->pairs[i / 2], (i + i / 2) % 2);
		}
		if (self->packets - before > self->most_in_a_tick)
			self->most_in_a_tick = self->packets - before;
	}
}

/* A timer is rounded up to jiffies, and fires up to one later. */
static void set_limit(FIXTURE_DATA(fabric) * self, u32 limit)
{
	self->limit = limit;
	self->tick = (limit / UCX1_LIVENESS_TICKS + 3) / 4 * 4 + 4;
}

FIXTURE_SETUP(fabric)
{
	self->pairs = calloc(HOSTS, sizeof(*self->pairs));
	ASSERT_NE(NULL, self->pairs);
	self->now = START;
	set_limit(self, DEFAULT_LIMIT);
	for (int i = 0; i < 2 * HOSTS; i++)
		hear(self, &self->pairs[i / 2].ends[i % 2]);
}

FIXTURE_TEARDOWN(fabric)
{
	free(self->pairs);
}

TEST_F(fabric, idle_hosts_cost_one_exchange_in_a_few_seconds)
{
	const unsigned int seconds = 60;

	run_for(self, seconds * 1000);
	TH_LOG("%d hosts: the hub sends %u probes/s, and %u packets/s with its answers", HOSTS,
	       self->probes[0] / seconds, self->packets / 2 / seconds);
	TH_LOG("for each host: %.0f bytes/s each way, and %zu bytes of liveness state",
	       self->packets / 2.0 * sizeof(struct ucx1_packet) / seconds / HOSTS,
	       sizeof(struct ucx1_liveness));
	EXPECT_EQ(0, self->deaths);
	/* Whichever end probes first spares the other. */
	EXPECT_LE(self->probes[0] + self->probes[1], HOSTS * seconds * 1000 / PACE);
	EXPECT_GE(self->probes[0] + self->probes[1], HOSTS * seconds * 1000 / (2 * PACE));
}

TEST_F(fabric, hosts_that_connect_together_do_not_probe_together)
{
	set_limit(self, 5000);
	run_for(self, 2 * self->limit);
	EXPECT_LT(self->most_in_a_tick / 2, HOSTS / 3);
}

TEST_F(fabric, a_host_that_is_heard_is_not_probed)
{
	for (int i = 0; i < 8; i++) {
		run_for(self, PACE - 1);
		for (int j = 0; j < 2 * HOSTS; j++)
			hear(self, &self->pairs[j / 2].ends[j % 2]);
	}
	EXPECT_EQ(0, self->packets);
}

TEST_F(fabric, loss_kills_nobody)
{
	self->loss_percent = 10;
	run_for(self, 4 * DEFAULT_LIMIT);
	EXPECT_EQ(0, self->deaths);
}

TEST_F(fabric, silence_is_found_within_any_limit)
{
	static const u32 limits[] = { 200, 333, DEFAULT_LIMIT, 3600000 };

	self->loss_percent = 100;
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		set_limit(self, limits[i]);
		for (int j = 0; j < 2 * HOSTS; j++) {
			self->pairs[j / 2].silence_at_death = 0;
			hear(self, &self->pairs[j / 2].ends[j % 2]);
		}
		run_for(self, 2 * limits[i]);
		for (int j = 0; j < HOSTS; j++) {
			ASSERT_GT(self->pairs[j].silence_at_death, limits[i] / 8 * 7);
			ASSERT_LE(self->pairs[j].silence_at_death, limits[i]);
		}
	}
}

TEST_F(fabric, an_outage_of_half_the_limit_kills_nobody_whenever_it_begins)
{
	static const u32 limits[] = { 200, 333, 5000, DEFAULT_LIMIT };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		set_limit(self, limits[i]);
		for (u32 phase = 0; phase < 4; phase++) {
			self->loss_percent = 0;
			run_for(self, limits[i] / 3 + phase * self->tick);
			self->loss_percent = 100;
			run_for(self, limits[i] / 2 + self->tick);
		}
		self->loss_percent = 0;
		run_for(self, limits[i] / 3);
	}
	EXPECT_EQ(0, self->deaths);
}

TEST(the_adapter_still_retries_after_half_the_limit)
{
	for (u64 limit = 200; limit <= 3600000; limit += limit / 10) {
		u64 last_retry_us = 7 * (4096ULL << ucx1_liveness_ack_timeout(limit)) / 1000;

		EXPECT_GT(last_retry_us, limit * 600);
		EXPECT_LE(last_retry_us, limit * 1250);
	}
}

TEST_F(fabric, a_stall_of_this_host_kills_nobody)
{
	self->now += 10 * DEFAULT_LIMIT;
	run_for(self, DEFAULT_LIMIT);
	EXPECT_EQ(0, self->deaths);
}

TEST_F(fabric, lowering_the_limit_kills_nobody)
{
	run_for(self, 1000);
	set_limit(self, 200);
	run_for(self, 400);
	EXPECT_EQ(0, self->deaths);
}

TEST_HARNESS_MAIN
