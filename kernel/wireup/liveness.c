// SPDX-License-Identifier: GPL-2.0-only
#include "wireup/liveness.h"

#define SLOWEST_PACE_MS 14000
#define NS_PER_MS 1000000ULL
#define ACK_TIMEOUT_UNIT_NS 4096ULL
#define MAX_RETRIES 7

void ucx1_liveness_heard(struct ucx1_liveness *liveness, u32 now, u8 random)
{
	liveness->heard = now;
	liveness->probed = now;
	liveness->jitter = random;
	liveness->probes = 0;
}

/*
 * Whether to send a probe now. That starts after 1/8 to 1/4 of the limit, so an outage
 * of half the limit is survived whenever it begins. The jitter spreads the probes of
 * many hosts, and lets one side of a pair go first, so that the other need not probe.
 * Under a long limit it starts sooner, so that an operator sees an outage early.
 */
bool ucx1_liveness_probe(struct ucx1_liveness *liveness, u32 now, u32 limit)
{
	u32 eighth = (limit < SLOWEST_PACE_MS ? limit : SLOWEST_PACE_MS) / 8;

	if (now - liveness->heard < eighth + eighth * liveness->jitter / 256 ||
	    now - liveness->probed < eighth / 2)
		return false;

	liveness->probed = now;
	if (liveness->probes < UCX1_LIVENESS_MIN_PROBES)
		liveness->probes++;
	return true;
}

/*
 * Three ticks short of the limit, so that even a late check falls within it. Probes must have
 * gone unanswered too, because this host may have stalled, or the limit just been lowered.
 */
bool ucx1_liveness_is_dead(const struct ucx1_liveness *liveness, u32 silence, u32 limit)
{
	return silence >= limit - 3 * (limit / UCX1_LIVENESS_TICKS) &&
	       liveness->probes == UCX1_LIVENESS_MIN_PROBES;
}

/*
 * The shortest ack timeout with which the adapter still retries after 5/8 of the limit.
 * Only the adapter can repeat an atomic safely, so it has to outlast an outage by itself.
 */
u8 ucx1_liveness_ack_timeout(u32 limit)
{
	u64 outage_ns = limit * (NS_PER_MS * 5 / 8);
	u8 code = 1;

	while (MAX_RETRIES * (ACK_TIMEOUT_UNIT_NS << code) < outage_ns)
		code++;
	return code;
}
