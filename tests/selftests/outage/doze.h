/* SPDX-License-Identifier: GPL-2.0-only */
/* Long waits that sleep: under --count, idle time passes at once and a spin is very slow. */
#ifndef SELFTESTS_DOZE_H
#define SELFTESTS_DOZE_H

#include <unistd.h>

#include "common/fixture.h"

static inline void doze(void)
{
	if (!progress_all())
		usleep(10000);
}

static inline void doze_until(uint64_t end)
{
	while (now_ms() < end)
		doze();
}

/* As WAIT_WITHIN(), up to a time of now_ms(). */
#define DOZE_BEFORE(end, condition)                                        \
	do {                                                               \
		for (uint64_t end_ = (end); !(condition); doze()) {        \
			if (now_ms() > end_)                               \
				FAIL("waited in vain for %s", #condition); \
		}                                                          \
	} while (0)

#define DOZE_FOR(condition) DOZE_BEFORE(now_ms() + PATIENCE_MS, condition)

#endif
