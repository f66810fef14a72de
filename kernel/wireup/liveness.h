/* SPDX-License-Identifier: GPL-2.0-only */
/* When to probe a host and when to give it up, as pure logic. Times are in ms. */
#ifndef UCX1_WIREUP_LIVENESS_H
#define UCX1_WIREUP_LIVENESS_H

#include <linux/types.h>

/* Hosts are checked this many times within the limit. */
#define UCX1_LIVENESS_TICKS 64
/* Nobody is given up before this many packets have gone unanswered. */
#define UCX1_LIVENESS_MIN_PROBES 4

enum ucx1_liveness_verdict {
	UCX1_LIVENESS_QUIET,
	UCX1_LIVENESS_PROBE,
	UCX1_LIVENESS_DEAD,
};

struct ucx1_liveness {
	u32 heard;
	u32 probed;
	u8 jitter;
	u8 probes; /* since @heard; stops counting at UCX1_LIVENESS_MIN_PROBES */
};

void ucx1_liveness_heard(struct ucx1_liveness *liveness, u32 now, u8 random);
enum ucx1_liveness_verdict ucx1_liveness_check(struct ucx1_liveness *liveness, u32 now, u32 limit);

#endif
