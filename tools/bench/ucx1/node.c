// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <errno.h>
#include <string.h>

#include "subject.h"

/* Far above any figure, so that a missed wake-up shows. */
#define SLEEP_MS 5000

const char *const library_name = "ucx1";

const struct scenario library_scenarios[] = {
	{ "calls", measure_calls },	    { "scaling", measure_scaling },
	{ "tags", measure_tags },	    { "protocols", measure_protocols },
	{ "cache", measure_cache },	    { "memory", measure_memory },
	{ "footprint", measure_footprint }, { "liveness", measure_liveness },
	{ "growth", measure_growth },	    { "lists", measure_lists },
	{ "software", measure_software },   { 0 },
};

static struct {
	struct ucx1_worker *worker;
	enum node_flags flags;
	void (*on_message)(uint64_t payload);
	bool lost_peer;
} node;

int check(int result)
{
	if (result < 0)
		errx(1, "%s (%s)", ucx1_last_error(), strerror(-result));
	return result;
}

struct ucx1_worker *open_worker(void)
{
	struct ucx1_options options;
	struct ucx1_worker *worker;

	check(ucx1_options_init(&options, sizeof(options)));
	check(ucx1_options_set(&options, "transport", transport));
	if (!on_soft_roce())
		options.doorbell = UCX1_DOORBELL_BLUEFLAME;
	check(ucx1_worker_open(&options, &worker));
	return worker;
}

void greet(struct ucx1_worker *worker, struct ucx1_ep *ep)
{
	struct ucx1_completion flushed = { 0 };
	const uint64_t payload = PAYLOAD;
	int result;

	while ((result = ucx1_am_short(ep, 0, 0, &payload, sizeof(payload))) == -EAGAIN)
		check(ucx1_worker_wait(worker, NULL, PATIENCE_S * 1000));
	check(result);
	check(ucx1_ep_flush(ep, 0, &flushed));
	check(ucx1_worker_wait(worker, &flushed, PATIENCE_S * 1000));
}

static void on_message(void *arg, const struct ucx1_message *message)
{
	uint64_t payload = 0;

	if (message->length == sizeof(payload))
		memcpy(&payload, message->data, sizeof(payload));
	node.on_message(payload);
}

static void on_error(struct ucx1_ep *ep, int error, void *user)
{
	if (error != -ECONNRESET)
		check(error);
	node.lost_peer = true;
}

/* The library loads nothing. */
void node_preload(void)
{
}

void node_open(enum node_flags flags, void (*handler)(uint64_t payload))
{
	node.worker = open_worker();
	node.flags = flags;
	node.on_message = handler;
	if (handler)
		check(ucx1_am_set_handler(node.worker, 0, on_message, NULL));
}

size_t node_address(void *address)
{
	return check(ucx1_worker_address(node.worker, address, ADDRESS_MAX));
}

void node_greet(const void *address, size_t length)
{
	struct ucx1_ep_options options = {
		.size = sizeof(options),
		.on_error = node.flags & NODE_WATCHES ? on_error : NULL,
	};
	struct ucx1_ep *ep;

	check(ucx1_connect(node.worker, address, length, &options, &ep));
	greet(node.worker, ep);
}

void node_wait(void)
{
	int result = ucx1_worker_wait(node.worker, NULL, SLEEP_MS);

	if (result != -ETIME)
		check(result);
}

bool node_lost_peer(void)
{
	return node.lost_peer;
}
