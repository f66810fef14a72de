// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "count.h"
#include "step.h"
#include "stream.h"

#define WARM_UP 1000
#define TYPICAL_OF 7
#define MAX_ROUNDS 100000
#define ADAPTER_US 1000

struct stream {
	const char *name;
	void (*start)(size_t length);
	size_t length;
	unsigned int rounds; /* of progress: a rendezvous needs two */
	unsigned int thinning; /* since the model really copies the bytes */
};

static const struct stream streams[] = {
	{ "tag_8", duet_tagged, 8, 1, 1 },
	{ "put", duet_put, 8, 1, 1 },
	{ "get", duet_get, 8, 1, 1 },
	{ "fetch_add", duet_fetch_add, 8, 1, 1 },
	{ "tag_256", duet_tagged, 256, 1, 1 },
	{ "tag_4k", duet_tagged, 4096, 1, 1 },
	{ "tag_64k", duet_tagged, 65536, 2, 10 },
	{ "tag_1m", duet_tagged, STREAM_LARGEST, 2, 100 },
	{ 0 },
};

static const char *const adapter_costs[] = { "doorbells", "wqe_bytes", "dma_reads", "cqes" };
#define ADAPTER_COSTS (sizeof(adapter_costs) / sizeof(adapter_costs[0]))

uint8_t stream_source[STREAM_LARGEST] __attribute__((aligned(4096)));
uint8_t stream_sink[STREAM_LARGEST] __attribute__((aligned(4096)));
uint64_t stream_word;
bool duet_busy;

static uint64_t spent, calls, extra_rounds;

static __attribute__((noinline)) void count_call(void (*call)(size_t length), size_t length)
{
	uint32_t start = ticks();

	call(length);
	spent += ticks() - start;
	calls++;
}

static void do_nothing(size_t length)
{
}

static void prepare(const struct stream *stream, uint64_t mark)
{
	memcpy(stream_source, &mark, sizeof(mark));
	memcpy(stream_source + stream->length - sizeof(mark), &mark, sizeof(mark));
	stream_word = stream->start == duet_put ? 0 : mark;
}

static void verify(const struct stream *stream, uint64_t mark)
{
	bool right = stream->start == duet_put ?
			     stream_word == mark :
			     !memcmp(stream_source, stream_sink, stream->length);

	if (!right || (stream->start == duet_fetch_add && stream_word != mark + 1))
		errx(1, "%s was not delivered", stream->name);
}

/* Only what goes through @run is measured. */
static void operate(const struct stream *stream, void (*run)(void (*call)(size_t), size_t length))
{
	static uint64_t mark = PAYLOAD;

	prepare(stream, ++mark);
	run(stream->start, stream->length);
	for (unsigned int round = 1;; round++) {
		/* Polling until the adapter has finished would measure the adapter. */
		if (stream->rounds > 1 || round > 1)
			usleep(ADAPTER_US);
		run(duet_progress, 0);
		if (round < stream->rounds)
			continue;
		run(duet_collect, 0);
		if (!duet_busy)
			break;
		if (round == MAX_ROUNDS)
			errx(1, "%s did not end", stream->name);
		extra_rounds++;
	}
	verify(stream, mark);
}

static void report_of(const struct stream *stream, const char *what, double value)
{
	char name[128];

	snprintf(name, sizeof(name), "%s_%s", stream->name, what);
	report(name, value);
}

static void measure_stream(const struct stream *stream, unsigned int count, uint64_t bracket)
{
	uint64_t before[ADAPTER_COSTS];

	for (unsigned int i = 0; i < WARM_UP / stream->thinning; i++)
		operate(stream, count_call);
	for (size_t i = 0; i < ADAPTER_COSTS; i++)
		before[i] = adapter_counter(adapter_costs[i]);
	spent = 0;
	calls = 0;
	extra_rounds = 0;
	for (unsigned int i = 0; i < count; i++)
		operate(stream, count_call);

	report_of(stream, "mean", (double)(spent - calls * bracket) / count);
	report_of(stream, "extra_rounds", (double)extra_rounds / count);
	for (size_t i = 0; i < ADAPTER_COSTS; i++)
		report_of(stream, adapter_costs[i],
			  (double)(adapter_counter(adapter_costs[i]) - before[i]) / count);
}

static uint32_t sample_bracket(void)
{
	/* So that the compiler makes the call. */
	void (*volatile call)(size_t length) = do_nothing;

	spent = 0;
	count_call(call, 0);
	return spent;
}

void measure_streams(void)
{
	unsigned int count = strtoul(getenv("BENCH_MESSAGES") ?: "0", NULL, 10);
	uint64_t bracket = count_median(sample_bracket);

	if (!count)
		errx(2, "BENCH_MESSAGES is not a number of messages");
	memset(stream_source, 1, sizeof(stream_source));
	duet_open();
	report("messages", count);
	for (const struct stream *stream = streams; stream->name; stream++)
		measure_stream(stream, count / stream->thinning ?: 1, bracket);
}

static void measure_typical(const struct stream *stream)
{
	uint32_t samples[ADAPTER_COSTS][TYPICAL_OF], fences[TYPICAL_OF], locked[TYPICAL_OF];
	char name[64];

	for (unsigned int i = 0; i < TYPICAL_OF; i++)
		operate(stream, count_call);
	for (int sample = 0; sample < TYPICAL_OF; sample++) {
		for (size_t i = 0; i < ADAPTER_COSTS; i++)
			samples[i][sample] = -adapter_counter(adapter_costs[i]);
		stepped = (struct stepped) {};
		operate(stream, step_through);
		fences[sample] = stepped.fences;
		locked[sample] = stepped.locked;
		for (size_t i = 0; i < ADAPTER_COSTS; i++)
			samples[i][sample] += adapter_counter(adapter_costs[i]);
	}

	report_of(stream, "typical_fences", middle_of(fences, TYPICAL_OF));
	report_of(stream, "typical_locked", middle_of(locked, TYPICAL_OF));
	for (size_t i = 0; i < ADAPTER_COSTS; i++) {
		snprintf(name, sizeof(name), "typical_%s", adapter_costs[i]);
		report_of(stream, name, middle_of(samples[i], TYPICAL_OF));
	}
}

void measure_side_costs(void)
{
	step_init();
	memset(stream_source, 1, sizeof(stream_source));
	duet_open();
	for (const struct stream *stream = streams; stream->name; stream++)
		measure_typical(stream);
}
