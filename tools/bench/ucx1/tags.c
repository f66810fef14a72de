// SPDX-License-Identifier: BSD-2-Clause
/* Tagged messages between two workers of one process. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/count.h"
#include "subject.h"

#define TAG 7
#define CROWD 100000
#define LARGEST 131072
#define ROUNDS 64

static struct ucx1_worker *sender, *receiver;
static struct ucx1_ep *ep;
static uint64_t payload = PAYLOAD, target;
static uint8_t source[LARGEST], sink[LARGEST];

static struct ucx1_match exactly(uint64_t tag)
{
	return (struct ucx1_match) { tag, UINT64_MAX };
}

static void open_pair(void)
{
	char address[UCX1_ADDRESS_MAX];
	int length;

	sender = open_worker();
	receiver = open_worker();
	length = check(ucx1_worker_address(receiver, address, sizeof(address)));
	check(ucx1_connect(sender, address, length, NULL, &ep));
	greet(sender, ep);
}

static void close_pair(void)
{
	check(ucx1_worker_close(sender));
	check(ucx1_worker_close(receiver));
}

static void finish(struct ucx1_request *request)
{
	double deadline = now_ms() + 1000;

	for (unsigned int polls = 1; check(ucx1_request_status(request)); polls++) {
		check(ucx1_worker_progress(sender));
		check(ucx1_worker_progress(receiver));
		if (!(polls % 1024) && now_ms() > deadline)
			errx(1, "a tagged message was not delivered");
	}
	check(ucx1_request_release(request, 0));
}

/* Posting a receive, and the progress call that matches it. */
static uint32_t sample_match(void)
{
	struct ucx1_request *request;
	uint32_t start = ticks(), spent;
	int posted = ucx1_tag_receive(receiver, &target, 8, exactly(TAG), NULL, &request), sent;

	spent = ticks() - start;
	sent = ucx1_tag_send(ep, &payload, 8, TAG, NULL, NULL);
	start = ticks();
	ucx1_worker_progress(receiver);
	spent += ticks() - start;

	check(posted);
	check(sent);
	finish(request);
	if (target != payload++)
		errx(1, "a tagged message was garbled");
	while (check(ucx1_worker_progress(sender)) + check(ucx1_worker_progress(receiver)))
		;
	return spent;
}

static void post_others(uint64_t first, uint64_t end)
{
	for (uint64_t tag = first; tag < end; tag++)
		check(ucx1_tag_receive(receiver, sink, 8, exactly(TAG + 1 + tag), NULL, NULL));
}

void measure_tags(void)
{
	open_pair();
	post_others(0, FEW);
	report("match_few", count_instructions(sample_match));
	post_others(FEW, CROWD);
	report("match_many", count_instructions(sample_match));
	close_pair();
}

/* Both ends together, until both requests have ended. */
static uint32_t transfer(size_t length)
{
	struct ucx1_request *receive, *send = NULL;
	uint32_t start, spent;

	source[length - 1]++;
	start = ticks();
	check(ucx1_tag_receive(receiver, sink, length, exactly(TAG), NULL, &receive));
	check(ucx1_tag_send(ep, source, length, TAG, NULL, &send));
	finish(receive);
	if (send)
		finish(send);
	spent = ticks() - start;
	if (memcmp(source, sink, length))
		errx(1, "a tagged message was garbled");
	return spent;
}

static void measure_protocol(const char *name, const char *zcopy, const char *rendezvous)
{
	char figure[64];

	setenv("UCX1_ZCOPY_THRESHOLD", zcopy, 1);
	setenv("UCX1_RENDEZVOUS_THRESHOLD", rendezvous, 1);
	open_pair();
	for (size_t length = 256; length <= LARGEST; length *= 2) {
		uint64_t sum = 0;

		for (int i = -ROUNDS; i < ROUNDS; i++) {
			uint32_t spent = transfer(length);

			sum += i < 0 ? 0 : spent;
		}
		snprintf(figure, sizeof(figure), "%s_%zu", name, length);
		report(figure, (double)sum / ROUNDS);
	}
	close_pair();
}

void measure_protocols(void)
{
	memset(source, 1, sizeof(source));
	measure_protocol("copied", "2g", "16m");
	measure_protocol("zcopy", "1", "16m");
	measure_protocol("rendezvous", "1", "1");
}
