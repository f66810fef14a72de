// SPDX-License-Identifier: BSD-2-Clause
/* The buffers of one run, and each operation on them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf/perf.h"

#define DATA_ID 1

bool is_message(enum operation operation)
{
	return operation <= OP_STREAM;
}

static size_t slot_of(const struct run *run, uint64_t number)
{
	return number % run->order.window;
}

static uint8_t *bytes_of(const struct run *run, uint64_t number)
{
	return run->bytes + slot_of(run, number) * run->order.size;
}

/* Without verification a slot keeps its bytes, and what is got never changes. */
static uint8_t pattern(const struct run *run, uint64_t number, size_t offset)
{
	bool varies = run->order.verify && run->order.operation != OP_GET;
	uint64_t seed = varies ? number : slot_of(run, number);

	return 1 + (seed * 131 + offset + offset / 251) % 251;
}

void run_fill(struct run *run, uint64_t number)
{
	uint8_t *bytes = bytes_of(run, number);

	for (size_t i = 0; i < run->order.size; i++)
		bytes[i] = pattern(run, number, i);
}

void run_check(struct run *run, uint64_t number)
{
	const uint8_t *bytes = bytes_of(run, number);
	size_t i = 0;

	while (i < run->order.size && bytes[i] == pattern(run, number, i))
		i++;
	run->wrong += i < run->order.size;
}

/* Checks what the last message left in each slot. */
void run_check_last(struct run *run)
{
	for (uint64_t back = 1; back <= run->order.window && back <= run->order.count; back++)
		run_check(run, run->order.count - back);
}

static void start_am_receive(struct run *run, uint64_t number, struct ucx1_incoming *message)
{
	side_ok(run->side,
		ucx1_incoming_receive(message, bytes_of(run, number), run->order.size, NULL,
				      &run->requests[slot_of(run, number)]),
		"receiving");
}

/* A sender may be more than a window ahead, so those that wait for a slot are listed. */
static void take_am(void *arg, struct ucx1_incoming *message)
{
	struct run *run = arg;
	struct kept *kept;

	if (run->arrived++ < run->wanted) {
		start_am_receive(run, run->arrived - 1, message);
		return;
	}
	kept = calloc(1, sizeof(*kept));
	if (!kept) {
		snprintf(run->side->error, sizeof(run->side->error), "out of memory");
		return;
	}
	side_ok(run->side, ucx1_incoming_keep(message, &kept->message), "keeping a message");
	STAILQ_INSERT_TAIL(&run->kept, kept, entry);
}

static struct ucx1_incoming *take_kept(struct run *run)
{
	struct kept *kept = STAILQ_FIRST(&run->kept);
	struct ucx1_incoming *message = kept->message;

	STAILQ_REMOVE_HEAD(&run->kept, entry);
	free(kept);
	return message;
}

/* With @access for the peer, or 0. */
bool run_open(struct run *run, struct side *side, struct order order, unsigned int access)
{
	size_t length = (size_t)order.size * order.window + 1;

	*run = (struct run) { .side = side, .order = order, .bytes = calloc(1, length) };
	STAILQ_INIT(&run->kept);
	if (!run->bytes)
		snprintf(side->error, sizeof(side->error), "out of memory for %zu bytes", length);
	else if (access)
		side_ok(side,
			ucx1_mem_register(side->worker, run->bytes, length, access, &run->mem),
			"the server's buffer");
	return side_ok(side, ucx1_am_set_receiver(side->worker, DATA_ID, take_am, run),
		       "receiving");
}

/* After an error, the side has to be closed first: its work may still use the buffers. */
void run_close(struct run *run)
{
	while (!STAILQ_EMPTY(&run->kept))
		take_kept(run);
	if (run->side->worker) {
		ucx1_am_set_receiver(run->side->worker, DATA_ID, NULL, NULL);
		if (run->mem)
			ucx1_mem_deregister(run->mem);
	}
	ucx1_rkey_free(run->rkey);
	free(run->bytes);
}

static int post(struct run *run, uint64_t number, struct ucx1_request **request)
{
	uint8_t *bytes = bytes_of(run, number);
	struct ucx1_remote remote = { run->remote + (bytes - run->bytes), run->rkey };
	const struct ucx1_atomic add = { UCX1_ATOMIC_ADD, sizeof(uint64_t), 1, 0, bytes };
	const struct ucx1_am am = { .id = DATA_ID };
	struct ucx1_ep *ep = run->side->ep;
	size_t size = run->order.size;

	switch (run->order.operation) {
	case OP_TAG:
		return ucx1_tag_send(ep, bytes, size, DATA_ID, NULL, request);
	case OP_AM:
		return ucx1_am_send(ep, bytes, size, &am, NULL, request);
	case OP_STREAM:
		return ucx1_stream_send(ep, bytes, size, NULL, request);
	case OP_PUT:
		return ucx1_put(ep, bytes, size, remote, NULL, request);
	case OP_GET:
		return ucx1_get(ep, bytes, size, remote, NULL, request);
	default:
		remote.address = run->remote;
		return ucx1_atomic_request(ep, &add, remote, NULL, request);
	}
}

/* Each of these two is followed by run_await(). */
void run_send(struct run *run, uint64_t number)
{
	side_ok(run->side, post(run, number, &run->requests[slot_of(run, number)]),
		operation_names[run->order.operation]);
}

void run_clear(struct run *run, uint64_t number)
{
	memset(bytes_of(run, number), 0, run->order.size);
}

void run_receive(struct run *run, uint64_t number)
{
	const struct ucx1_request_options all = { .size = sizeof(all), .flags = UCX1_WAIT_ALL };
	struct ucx1_request **request = &run->requests[slot_of(run, number)];
	const struct ucx1_match match = { DATA_ID, UINT64_MAX };
	uint8_t *bytes = bytes_of(run, number);
	struct side *side = run->side;
	int result = 0;

	if (run->order.verify)
		run_clear(run, number);
	if (run->order.operation == OP_TAG)
		result = ucx1_tag_receive(side->worker, bytes, run->order.size, match, NULL,
					  request);
	else if (run->order.operation == OP_STREAM)
		result = ucx1_stream_receive(side->ep, bytes, run->order.size, &all, request);
	else if (run->wanted++ < run->arrived && !STAILQ_EMPTY(&run->kept))
		start_am_receive(run, number, take_kept(run));
	side_ok(side, result, "receiving");
}

void run_await(struct run *run, uint64_t number)
{
	struct ucx1_request **request = &run->requests[slot_of(run, number)];
	struct patience patience = {};

	while (number >= run->arrived && number < run->wanted && side_poll(run->side, &patience))
		;
	side_wait(run->side, *request);
	*request = NULL;
}
