// SPDX-License-Identifier: BSD-2-Clause
/* What an endpoint that has been used, and is idle now, takes of memory. */
#include <err.h>
#include <string.h>
#include <sys/prctl.h>

#include "bench/crew.h"
#include "subject.h"

#define DC_ENDPOINTS 20000
#define RC_ENDPOINTS 500
/* Enough for the pools of buffers and queues to reach their working size. */
#define WARM_UP 100

static double read_bytes(const char *path, const char *key)
{
	return read_number(path, key) * 1024;
}

/* Rings are the kernel's pages, and show only as pinned. */
static double process_bytes(void)
{
	return read_bytes("/proc/self/smaps_rollup", "Anonymous:") +
	       read_bytes("/proc/self/smaps_rollup", "Pss_Shmem:") +
	       read_bytes("/proc/self/status", "VmPin:");
}

static double kernel_bytes(void)
{
	return read_bytes("/proc/meminfo", "Slab:") + read_bytes("/proc/meminfo", "PageTables:");
}

static void add_endpoints(unsigned int count)
{
	while (count--) {
		receiver_greet();
		receiver_await(1);
	}
}

void measure_memory(void)
{
	unsigned int count = strcmp(transport, "rc") ? DC_ENDPOINTS : RC_ENDPOINTS;
	double process, kernel;

	/* Huge pages would round the answer to 2 MiB, up or down. */
	if (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0))
		err(1, "prctl");
	receiver_start(0);
	node_open(NODE_SLEEPS, NULL);
	add_endpoints(WARM_UP);

	process = process_bytes();
	kernel = kernel_bytes();
	add_endpoints(count);
	report("endpoint_bytes", (process_bytes() - process) / count);
	report("kernel_bytes", (kernel_bytes() - kernel) / count);
	crew_dismiss();
}
