// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "step.h"
#include "bench/ticks.h"
#include "lab.h"
#include "meter.h"

#define ADAPTERS 2
#define CALIBRATIONS 5
#define TEST_COPY 16384
/* In a count of this many instructions, the timer's share is too small to matter. */
#define LONG_COUNT 2000000

static struct lab *adapters[ADAPTERS];
static uint32_t overhead;

static struct {
	struct reading reading;
	uint64_t disturbances;
	bool stepping, ticked;
} meter;

static uint64_t adapter_total(const char *counter)
{
	uint64_t total = 0, value;

	for (int i = 0; i < ADAPTERS && adapters[i]; i++) {
		if (lab_get(adapters[i], counter, &value))
			errx(1, "the adapter does not count %s", counter);
		total += value;
	}
	return total;
}

static uint64_t count_disturbances(void)
{
	struct rusage usage;

	if (getrusage(RUSAGE_THREAD, &usage))
		err(1, "getrusage");
	return usage.ru_nivcsw + usage.ru_minflt + adapter_total("commands");
}

/* The coarse clock moves only in the timer's interrupt. */
static long last_timer_interrupt(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_nsec;
}

static __attribute__((noinline)) uint32_t count_call(void (*volatile part)(void))
{
	uint32_t start = ticks();

	part();
	return ticks() - start;
}

void meter_start(bool stepping)
{
	meter.stepping = stepping;
	meter.ticked = false;
	meter.disturbances = count_disturbances();
	meter.reading = (struct reading) {
		.doorbells = -adapter_total("doorbells"),
		.dma_reads = -adapter_total("dma_reads"),
	};
	stepped = (struct stepped) {};
}

void meter_run(void (*part)(void))
{
	long interrupt = last_timer_interrupt();
	uint32_t spent;

	if (meter.stepping) {
		step_through(part);
		return;
	}
	spent = count_call(part);
	meter.reading.instructions += spent - overhead;
	meter.ticked |= interrupt != last_timer_interrupt();
}

void meter_copy_uncounted(void *to, const void *from, size_t size)
{
	uint32_t start = ticks();

	memcpy(to, from, size);
	meter.reading.instructions -= ticks() - start;
}

struct reading meter_stop(void)
{
	struct reading reading = meter.reading;

	reading.doorbells += adapter_total("doorbells");
	reading.dma_reads += adapter_total("dma_reads");
	reading.fences = stepped.fences;
	reading.locked = stepped.locked;
	reading.disturbed = meter.disturbances != count_disturbances() ||
			    (meter.ticked && reading.instructions < LONG_COUNT);
	return reading;
}

static void run_nothing(void)
{
}

static void run_100_nops(void)
{
	__asm__ volatile(".rept 100; nop; .endr");
}

static void run_copy(void)
{
	static char bytes[2][TEST_COPY];
	/* So that the compiler calls the C library. */
	void *(*volatile copy)(void *to, const void *from, size_t size) = memcpy;

	copy(bytes[0], bytes[1], TEST_COPY);
}

static uint32_t count_least(void (*part)(void))
{
	uint32_t least = UINT32_MAX;

	for (int i = 0; i < CALIBRATIONS; i++) {
		uint32_t spent = count_call(part);

		least = spent < least ? spent : least;
	}
	return least;
}

void meter_init(void)
{
	for (int i = 0; i < ADAPTERS; i++)
		adapters[i] = lab_open_adapter(i);
	if (!adapters[0])
		errx(1, "this runs only as root in a lab guest; try 'make bench-grid'");

	overhead = count_least(run_nothing);
	if (count_least(run_100_nops) - overhead != 100)
		errx(1, "100 NOPs do not count as 100: this needs tools/lab/run --count");
	if (count_least(run_copy) >= TEST_COPY / 2)
		errx(1, "memcpy() counts once for each byte: this needs the tunables of 'measure'");
	step_init();
}
