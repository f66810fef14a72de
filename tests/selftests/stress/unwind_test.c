// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fails in turn each allocation that has the module on its stack, in whatever thread
 * and however deep in the kernel. Every object must come back.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#include "common/raw.h"
#include "kselftest_harness.h"

#define INJECTORS "/sys/kernel/debug/"
#define MOST_STEPS 5000
/* Probing makes 1536 buffers in one loop, of which only some are failed. */
#define PROBE_EDGE 150
#define PROBE_STRIDE 64

static const char *injector;

static void set(const char *name, uint64_t value)
{
	char path[128], text[32];

	snprintf(path, sizeof(path), INJECTORS "%s/%s", injector, name);
	snprintf(text, sizeof(text), "%ju", (uintmax_t)value);
	write_file(path, text);
}

static uint64_t read_number(const char *path)
{
	char text[32] = "";
	int fd = open(path, O_RDONLY);

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		FAIL("cannot read %s: %m", path);
	close(fd);
	return strtoull(text, NULL, 0);
}

static uint64_t get(const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), INJECTORS "%s/%s", injector, name);
	return read_number(path);
}

/* The kernel fails an allocation when its count of them reaches the interval. */
static void arm(unsigned int step)
{
	set("interval", get("interval") + step);
	set("times", 1);
}

/* Returns whether the failure had come. If not, it is used up, so that the count stays known. */
static bool disarm(void)
{
	bool came = !get("times");

	while (get("times")) {
		struct raw *raw;
		int fd = open("/dev/ucx1", O_RDWR);

		if (fd < 0)
			continue;
		close(fd);
		if (strcmp(injector, "fail_page_alloc"))
			continue;
		raw = raw_blank();
		CALL(raw, OPEN, &raw->open);
		raw_drop(raw);
	}
	return came;
}

static uint64_t module_start(void)
{
	return read_number("/sys/module/ucx1/sections/.text");
}

FIXTURE(unwind) {};

FIXTURE_VARIANT(unwind)
{
	const char *injector;
};

FIXTURE_VARIANT_ADD(unwind, slab) { "failslab" };
FIXTURE_VARIANT_ADD(unwind, pages) { "fail_page_alloc" };

FIXTURE_SETUP(unwind)
{
	NEED(!access(INJECTORS "failslab/require-start", W_OK), "the debug kernel");
	injector = variant->injector;
	scene_begin();
	set_liveness(4 * SHORT_LIVENESS_MS);
	set("times", 0);
	set("verbose", 0);
	set("ignore-gfp-wait", 0);
	if (!strcmp(injector, "fail_page_alloc")) {
		set("ignore-gfp-highmem", 0);
		set("min-order", 0);
	}
	set("require-start", module_start());
	set("require-end", module_start() + read_number("/sys/module/ucx1/coresize"));
	set("probability", 100);
	arm(1);
	disarm();
}

FIXTURE_TEARDOWN(unwind)
{
	set("probability", 0);
	raw_end();
}

/* Some allocations can be done without, so it may succeed all the same. */
struct trial {
	struct raw *a, *b;
	int (*run)(struct trial *trial);
	bool blank; /* the first has no context yet */
	bool tags;
};

static struct raw *blank_for(const struct trial *trial)
{
	struct raw *raw = raw_blank();

	raw->open.tag_entries = trial->tags ? 4 : 0;
	return raw;
}

static void try_each_step(const char *what, struct trial trial)
{
	struct census before = census_take();
	unsigned int step = 0, refusals = 0;
	bool came;

	do {
		int result;

		trial.a = trial.blank ? blank_for(&trial) : raw_finish(blank_for(&trial));
		trial.b = trial.blank ? NULL : raw_finish(blank_for(&trial));
		arm(++step);
		result = trial.run(&trial);
		came = disarm();
		if (result && !came)
			FAIL("%s gives %d without a failure", what, result);
		refusals += !!result;
		/* The file is still good for a second try. */
		if (result && trial.run(&trial))
			FAIL("%s fails again after step %u gave %d", what, step, result);
		raw_drop(trial.a);
		if (trial.b)
			raw_drop(trial.b);
		census_await(&before);
	} while (came && step < MOST_STEPS);

	printf("# %s: %u allocations failed, %u refusals\n", what, step - 1, refusals);
	if (came || (!refusals && !strcmp(injector, "failslab")))
		FAIL("%s has not been put to the test", what);
}

static int open_file(struct trial *trial)
{
	int fd = open("/dev/ucx1", O_RDWR);

	return fd < 0 ? -errno : close(fd);
}

static int open_context(struct trial *trial)
{
	return CALL(trial->a, OPEN, &trial->a->open);
}

TEST_F_TIMEOUT(unwind, opening, 1200)
{
	try_each_step("open()", (struct trial) { .run = open_file, .blank = true });
	try_each_step("OPEN", (struct trial) { .run = open_context, .blank = true });
	if (device_has(UCX1_CAP_TAG_DC))
		try_each_step("OPEN with tags",
			      (struct trial) { .run = open_context, .blank = true, .tags = true });
}

static int register_memory(struct trial *trial)
{
	static char memory[3 << 12];
	struct ucx1_ioc_register cmd = { .access = UCX1_REGION_LOCAL_WRITE | UCX1_REGION_WATCH,
					 .address = (uintptr_t)memory,
					 .length = sizeof(memory) };

	return CALL(trial->a, REGISTER, &cmd);
}

static int create_dci(struct trial *trial)
{
	return CALL(trial->a, CREATE_DCI, &(struct ucx1_ioc_create_queue) {});
}

static int create_tag_queue(struct trial *trial)
{
	return CALL(trial->a, CREATE_TAG_QUEUE, &(struct ucx1_ioc_create_queue) {});
}

static int take_device_memory(struct trial *trial)
{
	return CALL(trial->a, DEVICE_MEMORY, &(struct ucx1_ioc_device_memory) { .length = 1 });
}

TEST_F_TIMEOUT(unwind, making_objects, 1200)
{
	try_each_step("REGISTER", (struct trial) { .run = register_memory });
	if (device_has(UCX1_CAP_DC))
		try_each_step("CREATE_DCI", (struct trial) { .run = create_dci });
	if (device_has(UCX1_CAP_TAG_DC))
		try_each_step("CREATE_TAG_QUEUE",
			      (struct trial) { .run = create_tag_queue, .tags = true });
	if (device_has(UCX1_CAP_DEVICE_MEMORY))
		try_each_step("DEVICE_MEMORY", (struct trial) { .run = take_device_memory });
}

static int connect_contexts(struct trial *trial)
{
	struct ucx1_ioc_create_endpoint cmd = { .match = UCX1_MATCH_OWN_NUMBER,
						.peer = trial->b->identity };
	int err = CALL(trial->a, CREATE_ENDPOINT, &cmd);
	uint32_t handle = cmd.out_state.handle;

	if (!err)
		err = raw_start(trial->a, handle, UCX1_START_PAIR | UCX1_START_RC);
	if (err)
		return err;
	return (int)raw_await(trial->a, handle, UCX1_ENDPOINT_PAIRED | UCX1_ENDPOINT_RC).failure;
}

TEST_F_TIMEOUT(unwind, wireup, 1200)
{
	try_each_step("connecting", (struct trial) { .run = connect_contexts });
}

static int load_module(void)
{
	int fd = open(getenv("LAB_MODULE") ?: "", O_RDONLY), result;

	result = (int)syscall(SYS_finit_module, fd, getenv("LAB_MODULE_OPTIONS") ?: "", 0);
	close(fd);
	return result;
}

static void unload_module(void)
{
	SLEEP_UNTIL(!syscall(SYS_delete_module, "ucx1", O_NONBLOCK) || errno == ENOENT);
}

/* Unloading warns of any object that is left, which fails the guest's run. */
TEST_F_TIMEOUT(unwind, probing, 2400)
{
	uint64_t start = module_start();
	struct census before = census_take();
	unsigned int step = 0, tried = 0, stride = 1;
	bool came;

	for (;; tried++) {
		unload_module();
		arm(step += stride);
		load_module();
		came = !get("times");
		if (came) {
			unload_module();
			ASSERT_EQ(0, load_module());
		}
		ASSERT_EQ(start, module_start());
		disarm();
		census_await(&before);
		if (!came && stride == 1)
			break;
		if (!came) {
			/* Back to the last one that came, and on from there one by one. */
			step -= PROBE_STRIDE;
			stride = 1;
		} else if (step == PROBE_EDGE && tried < PROBE_EDGE) {
			stride = PROBE_STRIDE;
		}
	}
	TH_LOG("loading: %u of %u allocations failed", tried, step - 1);
	EXPECT_GT(tried, 0);
}

TEST_HARNESS_MAIN
