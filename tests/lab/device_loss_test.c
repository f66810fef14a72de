// SPDX-License-Identifier: GPL-2.0-only
/* The adapter goes away, while it is in use, and comes back. */
#include <kselftest_harness.h>
#include <libgen.h>
#include <limits.h>

#include "pair.h"

#define DEVICE "/sys/class/infiniband/mlx5_0/device"
#define DRIVER "/sys/bus/pci/drivers/mlx5_core"
#define RECOVERY_US 20000000
#define TIME_LIMIT 120

static const struct pair_options options = { .transport = RC };

FIXTURE(removal)
{
	struct pair pair;
	char path[PATH_MAX];
	const char *function;
};

FIXTURE_SETUP(removal)
{
	ASSERT_NE(NULL, realpath(DEVICE, self->path));
	self->function = basename(self->path);
	ASSERT_EQ(0, pair_open(&self->pair, &options));
}

FIXTURE_TEARDOWN(removal)
{
	pair_close(&self->pair);
}

static bool store(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");
	bool written;

	if (!file)
		return false;
	written = fputs(text, file) >= 0;
	return !fclose(file) && written;
}

static bool rebind(const char *function)
{
	return store(DRIVER "/unbind", function) && store(DRIVER "/bind", function);
}

/* With new handles, for the lab too. */
static bool works_again(void)
{
	struct pair pair;
	bool works = !pair_open(&pair, &options) && !pair_do(&pair, IBV_WR_RDMA_WRITE, 8) &&
		     pair_buffers_match(&pair, 8);

	pair_close(&pair);
	return works;
}

static bool recovers(struct pair *pair)
{
	uint64_t deadline = now_us() + RECOVERY_US;

	while (pair_count(pair, "fatal") || access(DEVICE "/infiniband_verbs", F_OK) ||
	       !works_again()) {
		if (now_us() > deadline)
			return false;
		usleep(100000);
	}
	return true;
}

TEST_F_TIMEOUT(removal, unbind_and_bind, TIME_LIMIT)
{
	uint64_t refusals = pair_count(&self->pair, "refusals");

	ASSERT_TRUE(rebind(self->function));
	EXPECT_EQ(IBV_EVENT_DEVICE_FATAL, pair_async_event(&self->pair));
	EXPECT_TRUE(works_again());
	EXPECT_EQ(refusals, pair_count(&self->pair, "refusals"));
}

TEST_F_TIMEOUT(removal, remove_and_rescan, TIME_LIMIT)
{
	uint64_t refusals = pair_count(&self->pair, "refusals");

	ASSERT_TRUE(store(DEVICE "/remove", "1"));
	EXPECT_EQ(IBV_EVENT_DEVICE_FATAL, pair_async_event(&self->pair));
	EXPECT_EQ(0, pair_count(&self->pair, "objects.qp"));
	ASSERT_TRUE(store("/sys/bus/pci/rescan", "1"));
	EXPECT_TRUE(works_again());
	EXPECT_EQ(refusals, pair_count(&self->pair, "refusals"));
}

TEST_F_TIMEOUT(removal, fatal_error, TIME_LIMIT)
{
	struct pair *pair = &self->pair;
	struct work work = pair_work(pair, IBV_WR_RDMA_WRITE, 8);
	uint64_t refusals = pair_count(pair, "refusals"), start = now_us();

	/* Neither what is held back nor what is posted later may reach memory. */
	ASSERT_EQ(0, lab_set(pair->lab, "placement_delay_us", HOLD_US));
	ASSERT_EQ(0, lab_set(pair->lab, "completion_delay_us", HOLD_US));
	ASSERT_EQ(0, pair_post(pair, &work));
	ASSERT_EQ(0, lab_set(pair->lab, "fatal", 1));
	lab_reset_faults(pair->lab);
	ASSERT_EQ(0, pair_post(pair, &work));
	EXPECT_TRUE(end_stays_quiet(&pair->sender));

	ASSERT_EQ(IBV_EVENT_DEVICE_FATAL, pair_async_event(pair));
	TH_LOG("reported after %.1f s", (now_us() - start) / 1e6);
	ASSERT_TRUE(recovers(pair));
	TH_LOG("recovered after %.1f s", (now_us() - start) / 1e6);
	EXPECT_EQ(0, pair->target.buffer[0]);
	EXPECT_EQ(refusals, pair_count(pair, "refusals"));
	/* Or the driver would not recover from the next error within a minute. */
	EXPECT_TRUE(rebind(self->function));
}

TEST_HARNESS_MAIN
