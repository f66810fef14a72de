// SPDX-License-Identifier: GPL-2.0-only
/*
 * A random test of Documentation/delivery.md. Several processes do all that a program may do
 * to each other, and a ledger judges what was delivered.
 *
 * UCX1_TEST_SEED      repeats the choices, though not their timing
 * UCX1_TEST_SECONDS   after which no round starts, once there has been one of each kind
 * UCX1_SHM            off for a test of the adapter, and otherwise it is one of shared memory
 * UCX1_TEST_PATIENCE  seconds to wait for anything that must end
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "dice.h"
#include "round.h"
#include "score.h"

#define LONG_RUN_SECONDS 300

static unsigned int setting(const char *name, unsigned int otherwise)
{
	const char *text = getenv(name);
	unsigned int value;
	char *rest;

	if (!text || !*text)
		return otherwise;
	value = strtoul(text, &rest, 10);
	if (*rest)
		errx(2, "%s must be a number", name);
	return value;
}

static bool has(enum ucx1_transport transport)
{
	struct ucx1_worker_info info = { .size = sizeof(info) };
	struct ucx1_worker *worker;

	if (ucx1_worker_open(NULL, &worker) || ucx1_worker_query(worker, &info))
		errx(1, "%s", ucx1_last_error());
	ucx1_worker_close(worker);
	return info.transports & 1 << transport;
}

int main(void)
{
	static char output[BUFSIZ];
	unsigned int seconds = setting("UCX1_TEST_SECONDS", 25);
	uint64_t end = now_ms() + seconds * 1000ULL;
	struct setup setup = {
		.lab = has(UCX1_TRANSPORT_SHM) ? NULL : lab_open(),
		.has_dc = has(UCX1_TRANSPORT_DC),
		.local = has(UCX1_TRANSPORT_SHM),
		.long_upsets = seconds >= LONG_RUN_SECONDS,
		.patience_ms = setting("UCX1_TEST_PATIENCE", 90) * 1000,
	};

	setvbuf(stdout, output, _IOFBF, sizeof(output));
	score_init(setting("UCX1_TEST_SEED", 1));
	pattern_init();
	printf("# UCX1_TEST_SEED=%u\n", score->seed);
	/* Soft-RoCE passes a packet for its own host by every queue that could drop it. */
	if (!setup.lab)
		printf("# no link cuts: only the emulated adapter can lose its own packets\n");

	for (; score->round < WEATHERS || now_ms() < end; score->round++)
		run_round(&setup, score->round % WEATHERS);
	printf("# %8u rounds\n", score->round);
	return !score_report(setup.lab);
}
