// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into ranks that yield when idle. On a busy host each yield gives other programs
 * whole time slices, while a rank that has slept runs again at once.
 */
#include <sched.h>
#include <unistd.h>

#define NAP_US 50

int sched_yield(void)
{
	return usleep(NAP_US);
}
