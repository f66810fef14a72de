// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "scale.h"

void at_both_scales(void (*measure)(unsigned int scale))
{
	for (unsigned int scale = 1; scale <= 10; scale *= 10) {
		pid_t child = fork();
		int status;

		if (!child) {
			prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
			measure(scale);
			_exit(0);
		}
		if (child < 0 || waitpid(child, &status, 0) < 0 || status)
			errx(1, "a measurement has failed at scale %u", scale);
	}
}

void report_scaled(const char *name, unsigned int scale, double value)
{
	char scaled[80];

	snprintf(scaled, sizeof(scaled), "%s_%u", name, scale);
	report(scaled, value);
}
