// SPDX-License-Identifier: GPL-2.0-only
#include "wireup/liveness.h"

void ucx1_liveness_heard(struct ucx1_liveness *liveness, u32 now, u8 random)
{
	liveness->heard = now;
	liveness->probed = now;
	liveness->jitter = random;
	liveness->probes = 0;
}

/*
 * Probing starts after 3/8 to 1/2 of the limit. The jitter spreads the probes
 * of many hosts, and lets one side of a pair go first, so that the other need
 * not probe at all. The verdict comes early enough for a late tick. Silence alone
 * proves nothing: this host may have stalled, or the limit just been lowered.
 */
enum ucx1_liveness_verdict ucx1_liveness_check(struct ucx1_liveness *liveness, u32 now, u32 limit)
{
	u32 silence = now - liveness->heard;
	u32 eighth = limit / 8;

	if (silence >= limit - 3 * (limit / UCX1_LIVENESS_TICKS) &&
	    liveness->probes == UCX1_LIVENESS_MIN_PROBES)
		return UCX1_LIVENESS_DEAD;
	if (silence < 3 * eighth + eighth * liveness->jitter / 256 ||
	    now - liveness->probed < limit / 16)
		return UCX1_LIVENESS_QUIET;

	liveness->probed = now;
	if (liveness->probes < UCX1_LIVENESS_MIN_PROBES)
		liveness->probes++;
	return UCX1_LIVENESS_PROBE;
}
