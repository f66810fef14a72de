// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded over either libucp.so.0. A guest has one processor for all ranks, and
 * MPICH would spin through each time slice while the rank that it waits for cannot run.
 */
#include <dlfcn.h>
#include <sched.h>
#include <ucp/api/ucp.h>

unsigned int ucp_worker_progress(ucp_worker_h worker)
{
	static typeof(ucp_worker_progress) *next;
	unsigned int count;

	if (!next)
		next = dlsym(RTLD_NEXT, "ucp_worker_progress");
	count = next(worker);
	if (!count)
		sched_yield();
	return count;
}
