// SPDX-License-Identifier: BSD-2-Clause
/*
 * Times libucx1's calls on this processor. The rings and the doorbell are
 * ordinary memory and this program writes the completions, so the adapter is left out.
 */
#include <err.h>
#include <stdio.h>
#include <time.h>

#include "proto/proto.h"

#define BLOCKS 256
#define ENTRIES 256
#define ENTRY_SIZE 128
#define CALLS 1000
#define TRIALS 201
#define TAG 7
#define CACHE_LINE 64

/* All that the calls touch, but for the request layer's own. */
static struct {
	uint8_t registers[2 * WQE_MAX_BLOCKS * WQE_BLOCK];
	uint8_t ring[(BLOCKS + WQE_MAX_BLOCKS) * WQE_BLOCK];
	uint8_t completions[ENTRIES * ENTRY_SIZE];
	struct srq_entry receives[ENTRIES];
	struct ucx1_ep ep;
	struct channel channel;
	struct ucx1_worker worker;
	struct ucx1_ioc_context_display shown;
	struct ucx1_rkey rkey;
	uint32_t records[3], events;
	uint64_t payload[3], target;
} fake __attribute__((aligned(4096)));

static void make_worker(void)
{
	struct ucx1_worker *worker = &fake.worker;

	worker->root = worker;
	worker->events = &fake.events;
	worker->shown = &fake.shown;
	worker->header_size = MESSAGE_HEADER;
	worker->doorbell = (struct doorbell) { (uintptr_t)fake.registers,
					       sizeof(fake.registers) / 2 };
	worker->srq = (struct srq) { fake.receives, &fake.records[0], ENTRIES, ENTRIES - 1, 0, 0 };
	memset(fake.completions, UINT8_MAX, sizeof(fake.completions));
	cq_init(&worker->cq, fake.completions, ENTRIES, ENTRY_SIZE, &fake.records[1]);
	if (ucx1_options_init(&worker->options, sizeof(worker->options)) || proto_create(worker))
		errx(1, "%s", ucx1_last_error());

	fake.channel.sq =
		(struct sq) { .ring = fake.ring, .record = &fake.records[2], .mask = BLOCKS - 1 };
	fake.channel.fast_end = INT32_MAX;
	fake.ep.worker = worker;
	fake.ep.fast = &fake.channel;
	fake.ep.credits = INT32_MAX;
	fake.rkey.keys[0].writable = sizeof(fake.payload);
}

static int put_word(void)
{
	return ucx1_put_short(&fake.ep, fake.payload, 8, 0, &fake.rkey);
}

static int send_word(void)
{
	return ucx1_am_short(&fake.ep, 0, 0, fake.payload, 8);
}

static int send_longer(void)
{
	return ucx1_am_short(&fake.ep, 0, 0, fake.payload, sizeof(fake.payload));
}

static int send_tagged(void)
{
	return ucx1_tag_send(&fake.ep, fake.payload, 8, TAG, NULL, NULL);
}

static int poll_empty(void)
{
	return ucx1_worker_progress(&fake.worker);
}

static int receive_tagged(void)
{
	struct mlx5_cqe64 *cqe = fake.worker.cq.next;
	uint64_t message[] = { TAG, fake.target + 1 };
	struct ucx1_request *request;

	ucx1_tag_receive(&fake.worker, &fake.target, 8, (struct ucx1_match) { TAG, UINT64_MAX },
			 NULL, &request);
	memcpy(cqe, message, sizeof(message));
	cqe->imm_inval_pkey = to_be32(WIRE_TAG);
	cqe->byte_cnt = to_be32(sizeof(message));
	cqe->op_own = MLX5_CQE_RESP_SEND_IMM << 4 | MLX5_INLINE_SCATTER_32 | fake.worker.cq.lap;
	ucx1_worker_progress(&fake.worker);
	return ucx1_request_release(request, 0) ?: fake.target != message[1];
}

static int do_nothing(void)
{
	return 0;
}

static void evict(const void *start, size_t size)
{
	for (size_t at = 0; at < size; at += CACHE_LINE)
		__asm__ volatile("clflush (%0)" : : "r"((const uint8_t *)start + at) : "memory");
}

static double now_ns(void)
{
	struct timespec now;

	__asm__ volatile("mfence" ::: "memory");
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)(now.tv_sec % 1000000) * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The median time of one call: among many in a row, or alone with its data out of the caches. */
static double time_call(int (*volatile call)(void), bool cold)
{
	const struct proto *proto = fake.worker.proto;
	int count = cold ? 1 : CALLS, failed = 0;
	double times[TRIALS];

	for (int trial = 0; trial < TRIALS; trial++) {
		if (cold) {
			evict(proto->expected.buckets, (proto->expected.mask + 1) * sizeof(void *));
			evict(proto->pooled, proto->pooled ? sizeof(*proto->pooled) : 0);
			evict(proto, sizeof(*proto));
			evict(&fake, sizeof(fake));
		}
		times[trial] = -now_ns();
		for (int i = 0; i < count; i++)
			failed |= call();
		times[trial] += now_ns();
	}
	if (failed)
		errx(1, "a call failed: %s", ucx1_last_error());
	qsort(times, TRIALS, sizeof(times[0]), compare);
	return times[TRIALS / 2] / count;
}

static void measure(const char *name, int (*call)(void))
{
	printf("ucx1.native.%s_warm %.2f\n", name, time_call(call, false));
	printf("ucx1.native.%s_cold %.0f\n", name,
	       time_call(call, true) - time_call(do_nothing, true));
}

int main(void)
{
	make_worker();
	measure("put", put_word);
	measure("message", send_word);
	measure("longer_message", send_longer);
	measure("tag_send", send_tagged);
	measure("tag_receive", receive_tagged);
	measure("progress", poll_empty);
	if (fake.channel.sq.head != 4 * TRIALS * (CALLS + 1))
		errx(1, "%u WQEs were posted", fake.channel.sq.head);
	return 0;
}
