// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/raw.h"
#include "injector.h"

#define DEBUGFS "/sys/kernel/debug/"

static const char *folder;

static void set(const char *name, uint64_t value)
{
	char path[128], text[32];

	snprintf(path, sizeof(path), DEBUGFS "%s/%s", folder, name);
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

	snprintf(path, sizeof(path), DEBUGFS "%s/%s", folder, name);
	return read_number(path);
}

static uint64_t module_start(void)
{
	return read_number("/sys/module/ucx1/sections/.text");
}

static bool kernel_injects(void)
{
	return !access(DEBUGFS "failslab/require-start", W_OK);
}

/* The lowest above @floor, of those called @name if that is given; or UINT64_MAX. */
static uint64_t module_symbol(const char *name, uint64_t floor)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	uint64_t lowest = UINT64_MAX;
	char line[512], wanted[128];

	if (!symbols)
		FAIL("/proc/kallsyms: %m");
	snprintf(wanted, sizeof(wanted), "%s%s\t[ucx1]", name ? " " : "", name ?: "");
	while (fgets(line, sizeof(line), symbols)) {
		uint64_t address = strtoull(line, NULL, 16);

		if (address > floor && address < lowest && strstr(line, wanted))
			lowest = address;
	}
	fclose(symbols);
	return lowest;
}

static void spare_in_kernel(const char *function)
{
	uint64_t start = module_symbol(function, 0);

	if (start == UINT64_MAX)
		FAIL("the module has no function %s", function);
	set("reject-start", start);
	set("reject-end", module_symbol(NULL, start));
}

/* The kernel fails an allocation when its count of them reaches the interval. */
static void arm_kernel(unsigned int step)
{
	set("interval", get("interval") + step);
	set("times", 1);
}

static bool kernel_has_fired(void)
{
	return !get("times");
}

static void allocate_slabs(void)
{
	int fd = open("/dev/ucx1", O_RDWR);

	if (fd >= 0)
		close(fd);
}

static void allocate_pages(void)
{
	int fd = open("/dev/ucx1", O_RDWR);
	struct raw *raw;

	if (fd < 0)
		return;
	close(fd);
	raw = raw_blank();
	CALL(raw, OPEN, &raw->open);
	raw_drop(raw);
}

/* A failure that has not come is used up, so that the kernel's count stays known. */
static void use_up(void (*allocate)(void))
{
	if (module_start() != get("require-start"))
		FAIL("the module has been loaded at another address");
	while (!kernel_has_fired())
		allocate();
}

static void disarm_slabs(void)
{
	use_up(allocate_slabs);
}

static void disarm_pages(void)
{
	use_up(allocate_pages);
}

static void start_kernel(void (*allocate)(void))
{
	set("times", 0);
	set("verbose", 0);
	set("ignore-gfp-wait", 0);
	set("require-start", module_start());
	set("require-end", module_start() + read_number("/sys/module/ucx1/coresize"));
	set("probability", 100);
	arm_kernel(1);
	use_up(allocate);
}

static void start_slabs(void)
{
	folder = "failslab";
	start_kernel(allocate_slabs);
}

static void start_pages(void)
{
	folder = "fail_page_alloc";
	set("ignore-gfp-highmem", 0);
	set("min-order", 0);
	start_kernel(allocate_pages);
}

static void stop_kernel(void)
{
	set("probability", 0);
	set("reject-start", 0);
	set("reject-end", 0);
}

const struct injector slab_injector = {
	.steps = "slab allocations",
	.is_present = kernel_injects,
	.start = start_slabs,
	.spare = spare_in_kernel,
	.arm = arm_kernel,
	.has_fired = kernel_has_fired,
	.disarm = disarm_slabs,
	.stop = stop_kernel,
};

const struct injector page_injector = {
	.steps = "page allocations",
	.is_present = kernel_injects,
	.start = start_pages,
	.spare = spare_in_kernel,
	.arm = arm_kernel,
	.has_fired = kernel_has_fired,
	.disarm = disarm_pages,
	.stop = stop_kernel,
};

static void arm_adapter(unsigned int step)
{
	quiet_commands();
	lab_knob("fail_command", step);
}

static bool adapter_has_fired(void)
{
	return !lab_count("fail_command");
}

static void disarm_adapter(void)
{
	lab_knob("fail_command", 0);
}

const struct injector command_injector = {
	.steps = "commands",
	.is_present = in_lab,
	.start = disarm_adapter,
	.arm = arm_adapter,
	.has_fired = adapter_has_fired,
	.disarm = disarm_adapter,
	.stop = disarm_adapter,
};
