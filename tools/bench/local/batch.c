// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>

#include "base/compiler.h"
#include "batch.h"
#include "common/clock.h"
#include "team.h"

#define BATCH_NS (10 * NS_PER_MS)
/* A little more, so that a batch that goes faster than the last still counts. */
#define AIM_NS (11 * NS_PER_MS)
#define GROWTH_MAX 8
#define PAIR_BATCHES 3

static void (*pair_work)(uint64_t count);
static void (*pair_meanwhile)(void);

double time_alone(void (*work)(uint64_t count), unsigned int batches)
{
	double best = INFINITY;
	uint64_t count = 1;

	work(count);
	while (batches) {
		uint64_t start = now_ns(), elapsed;

		work(count);
		elapsed = now_ns() - start;
		if (elapsed < BATCH_NS) {
			count = smaller(count * GROWTH_MAX, count * AIM_NS / (elapsed + 1) + 1);
			continue;
		}
		if ((double)elapsed / count < best)
			best = (double)elapsed / count;
		batches--;
	}
	return best;
}

/* Returns the leader's @count to both members. */
static uint64_t agree(uint64_t count)
{
	uint64_t *order = team_note(0);

	if (!team.rank)
		*order = count;
	team_poll(pair_meanwhile);
	return *order;
}

/* The batch ends when both members have finished. */
static void run_batch(uint64_t count)
{
	pair_work(count);
	team_poll(pair_meanwhile);
}

static void lead_batch(uint64_t count)
{
	run_batch(agree(count));
}

double time_pair(void (*work)(uint64_t count), void (*meanwhile)(void))
{
	double ns = 0;

	pair_work = work;
	pair_meanwhile = meanwhile;
	if (!team.rank)
		ns = time_alone(lead_batch, PAIR_BATCHES);
	/* The leader's one call here ends the other's loop. */
	for (uint64_t count = agree(0); count; count = agree(0))
		run_batch(count);
	return ns;
}
