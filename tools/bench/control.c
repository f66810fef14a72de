// SPDX-License-Identifier: BSD-2-Clause
/* What starting, connecting and dying cost, measured alike for both libraries. */
#include <err.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "crew.h"

#define COMMAND_US 200
/* So slow that the processor's share of the time does not matter. */
#define SLOW_COMMAND_US 50000
#define CROWD 16
#define CONNECTIONS 32

static void open_and_greet(void)
{
	node_open(0, NULL);
	receiver_greet();
}

/* From before the first fork() until each process has had a message delivered. */
static struct moment start_processes(unsigned int count, unsigned int command_us)
{
	struct moment start, end;

	receiver_start(0);
	set_command_delay(command_us);
	start = moment_now();
	for (unsigned int i = 0; i < count; i++)
		crew_start(open_and_greet);
	end = receiver_await(count);
	set_command_delay(0);
	crew_dismiss();
	return (struct moment) { end.ms - start.ms, end.commands - start.commands };
}

void measure_startup(void)
{
	struct moment cost;
	double extra_ms;

	node_preload();
	/* The drivers make some objects for their first user only. */
	start_processes(1, 0);

	cost = start_processes(1, COMMAND_US);
	report("start_commands", cost.commands);
	report("start_ms", cost.ms);

	extra_ms = start_processes(1, 2 * SLOW_COMMAND_US).ms;
	extra_ms -= start_processes(1, SLOW_COMMAND_US).ms;
	report("start_series", (int)(extra_ms * 1000 / SLOW_COMMAND_US + 0.5));

	cost = start_processes(CROWD, COMMAND_US);
	report("crowd_commands", (double)cost.commands / CROWD);
	report("crowd_ms", cost.ms);
}

static void greet_and_settle(unsigned int count)
{
	double until;

	for (unsigned int i = 0; i < count; i++)
		receiver_greet();
	receiver_await(count);
	for (until = now_ms() + 1000; now_ms() < until;)
		node_wait();
}

void measure_connections(void)
{
	uint64_t before;

	receiver_start(0);
	node_open(NODE_SLEEPS, NULL);
	/* The first one also pays for what the worker has put off. */
	greet_and_settle(1);
	before = adapter_counter("commands");
	greet_and_settle(CONNECTIONS);
	/* The adapter counts for both sides. */
	report("endpoint_commands",
	       (double)(adapter_counter("commands") - before) / CONNECTIONS / 2);
	crew_dismiss();
}

void measure_pinned(void)
{
	receiver_start(0);
	node_open(0, NULL);
	receiver_greet();
	receiver_await(1);
	report("worker_kib", read_number("/proc/self/status", "VmPin:"));
	crew_dismiss();
}

static pid_t victim;
static double *killed_at;

static void kill_when_idle(void)
{
	receiver_await(1);
	sleep(1);
	*killed_at = now_ms();
	kill(victim, SIGKILL);
}

void measure_death(void)
{
	double deadline;

	killed_at = mmap(NULL, sizeof(*killed_at), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (killed_at == MAP_FAILED)
		err(1, "mmap");
	victim = receiver_start(NODE_WATCHES);
	crew_start(kill_when_idle);
	node_open(NODE_SLEEPS | NODE_WATCHES, NULL);
	receiver_greet();

	deadline = now_ms() + PATIENCE_S * 1000;
	while (!node_lost_peer() && now_ms() < deadline)
		node_wait();
	if (!*killed_at)
		errx(1, "the peer was given up before it was killed");
	report(node_lost_peer() ? "death_ms" : "death_ms.over", now_ms() - *killed_at);
	crew_dismiss();
}
