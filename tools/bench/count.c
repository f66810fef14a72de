// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <stdlib.h>

#include "bench.h"
#include "count.h"

#define WARM_UP 100
#define STREAMED 4096

static uint32_t sample_nothing(void)
{
	uint32_t start = ticks();

	return ticks() - start;
}

static uint32_t sample_100_nops(void)
{
	uint32_t start = ticks();

	__asm__ volatile(".rept 100; nop; .endr");
	return ticks() - start;
}

static int compare(const void *a, const void *b)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

	return (x > y) - (x < y);
}

static int count_median(uint32_t (*sample)(void))
{
	uint32_t samples[SAMPLES];

	for (int i = 0; i < WARM_UP; i++)
		sample();
	for (int i = 0; i < SAMPLES; i++)
		samples[i] = sample();
	qsort(samples, SAMPLES, sizeof(*samples), compare);
	return samples[SAMPLES / 2];
}

static int measure_bracket(void)
{
	int bracket = count_median(sample_nothing);
	int nops = count_median(sample_100_nops) - bracket;

	if (nops != 100)
		errx(1, "100 NOPs measure %d: this needs tools/lab/run --count", nops);
	return bracket;
}

int count_instructions(uint32_t (*sample)(void))
{
	return count_median(sample) - measure_bracket();
}

int count_send(uint32_t (*sample)(void))
{
	uint64_t before = adapter_counter("blueflame_doorbells");
	int instructions = count_instructions(sample);

	if (adapter_counter("blueflame_doorbells") - before < SAMPLES)
		errx(1, "the sends did not use BlueFlame");
	return instructions;
}

double count_messages(void (*deliver)(unsigned int count), unsigned int count)
{
	uint32_t start;

	measure_bracket();
	for (int i = 0; i < WARM_UP; i++)
		deliver(count);
	start = ticks();
	for (unsigned int sent = 0; sent < STREAMED; sent += count)
		deliver(count);
	return (double)(ticks() - start) / STREAMED;
}
