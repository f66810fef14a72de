// SPDX-License-Identifier: BSD-2-Clause
/* Instructions per call, between two workers of one process. ../ucx/calls.c is its twin. */
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <string.h>

#include "bench/count.h"
#include "subject.h"

#define RC_WARM_ROUNDS 16

static struct ucx1_worker *sender, *receiver;
static struct ucx1_ep *endpoints[MANY], *ep;
static unsigned int endpoint_count;
static struct ucx1_rkey *rkey;
static uint64_t payload, target, target_address;

static void on_message(void *arg, const struct ucx1_message *message)
{
	if (message->length >= sizeof(target))
		memcpy(&target, message->data, sizeof(target));
}

/* Sees the payload arrive, and leaves the endpoint idle. */
static void finish(int result)
{
	double deadline = now_ms() + 1000;
	struct ucx1_completion flushed = { 0 };

	check(result);
	check(ucx1_ep_flush(ep, 0, &flushed));
	while (flushed.count || target != payload) {
		check(ucx1_worker_progress(receiver));
		check(ucx1_worker_progress(sender));
		if (now_ms() > deadline)
			errx(1, "an operation was not delivered");
	}
	check(flushed.status);
	payload++;
}

static uint32_t sample_message(void)
{
	uint32_t start = ticks();
	int result = ucx1_am_short(ep, 0, 0, &payload, sizeof(payload));
	uint32_t end = ticks();

	finish(result);
	return end - start;
}

static uint64_t count_batch_doorbells(void)
{
	uint64_t doorbells = adapter_counter("doorbells");

	check(ucx1_worker_begin_batch(sender));
	for (int i = 0; i < BATCH; i++) {
		payload++;
		check(ucx1_put_short(ep, &payload, sizeof(payload), target_address, rkey));
	}
	check(ucx1_worker_end_batch(sender));
	doorbells = adapter_counter("doorbells") - doorbells;
	finish(0);
	return doorbells;
}

static uint32_t sample_progress(void)
{
	uint32_t start = ticks();
	int result = ucx1_worker_progress(sender);
	uint32_t end = ticks();

	check(result);
	return end - start;
}

static uint32_t sample_any_endpoint(void)
{
	static unsigned int index;

	index = (index + STRIDE) % endpoint_count;
	ep = endpoints[index];
	return sample_message();
}

static void open_pair(void)
{
	sender = open_worker();
	receiver = open_worker();
	check(ucx1_am_set_handler(receiver, 0, on_message, NULL));
	payload = PAYLOAD + 1;
}

static void close_pair(void)
{
	check(ucx1_worker_close(sender));
	check(ucx1_worker_close(receiver));
}

/* Each has been used, so that no sample is a first send. */
static void grow_endpoints(unsigned int count)
{
	char address[UCX1_ADDRESS_MAX];
	int length = check(ucx1_worker_address(receiver, address, sizeof(address)));

	while (endpoint_count < count) {
		check(ucx1_connect(sender, address, length, NULL, &ep));
		endpoints[endpoint_count++] = ep;
		greet(sender, ep);
		while (check(ucx1_worker_progress(receiver)))
			;
	}
}

static void expose_target(void)
{
	char key[UCX1_RKEY_MAX];
	struct ucx1_mem *mem;

	check(ucx1_mem_register(receiver, &target, sizeof(target), UCX1_MEM_ALL, &mem));
	check(ucx1_rkey_unpack(key, check(ucx1_rkey_pack(mem, key, sizeof(key))), &rkey));
	target_address = ucx1_rkey_address(rkey);
}

void measure_calls(void)
{
	open_pair();
	grow_endpoints(1);
	expose_target();
	report("progress", count_instructions(sample_progress));
	report("batch_doorbells", (double)count_batch_doorbells());
	ucx1_rkey_free(rkey);
	close_pair();
}

/* The guest's instructions for each endpoint that it adds, the kernel's and the peer's included. */
static double count_growth(unsigned int count)
{
	unsigned int added = count - endpoint_count;
	double start = now_ms();

	grow_endpoints(count);
	return (now_ms() - start) * 1e6 / added;
}

void measure_scaling(void)
{
	bool dc = strcmp(transport, "rc");
	unsigned int many = dc ? MANY : MANY_RC;

	open_pair();
	grow_endpoints(dc ? FEW : 1);
	report("message_few", count_send(sample_any_endpoint));
	report("progress_few", count_instructions(sample_progress));
	report("create_first", count_growth(many / 8));
	grow_endpoints(many - many / 8);
	report("create_last", count_growth(many));
	/* An RC queue's first lease of the completion ring is a short one. */
	for (unsigned int i = 0; !dc && i < RC_WARM_ROUNDS * many; i++)
		sample_any_endpoint();
	report("message_many", count_send(sample_any_endpoint));
	report("progress_many", count_instructions(sample_progress));
	close_pair();
}

/* The device's work is done by the kernel's threads, which share the one processor. */
static void take_turns(void)
{
	sched_yield();
	check(ucx1_worker_progress(receiver));
	check(ucx1_worker_progress(sender));
}

static void deliver(unsigned int count)
{
	int result;

	if (count > 1)
		check(ucx1_worker_begin_batch(sender));
	for (unsigned int i = 0; i < count; i++) {
		payload++;
		while ((result = ucx1_am_short(ep, 0, 0, &payload, sizeof(payload))) == -EAGAIN)
			take_turns();
		check(result);
	}
	if (count > 1)
		check(ucx1_worker_end_batch(sender));
	while (target != payload)
		take_turns();
}

void measure_software(void)
{
	open_pair();
	grow_endpoints(1);
	report("software_single", count_messages(deliver, 1));
	report("software_batch", count_messages(deliver, BATCH));
	close_pair();
}
