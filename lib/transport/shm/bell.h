/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a worker comes to look at a ring. It polls a few hot links in every progress call. The
 * senders of the others set a bit in its bell, and knock through the broker if it is asleep.
 *
 * A sender reads that its link is hot without a barrier, which would cost it the whole latency
 * of its store. So a record may be on its way unannounced while the link cools. Progress finds
 * that by sweeping all links in turn, and arming by looking after a pause.
 */
#ifndef UCX1_SHM_BELL_H
#define UCX1_SHM_BELL_H

#include "transport/shm/link.h"

void bell_ring(struct link *link);
void bell_heat(struct link *link);
void bell_review(struct shm_rail *rail);
int bell_arm(struct rail *base, unsigned int timeout_ms);

/* Has the peer look at the link, which has a ring to it. */
static HOT_INLINE void bell_notify(struct link *link)
{
	keep_order();
	if (unlikely(SHARED_READ(link->out->attention) != ATTENTION_POLLS))
		bell_ring(link);
}

static HOT_INLINE bool link_has_room(const struct link *link)
{
	return link->waits && SHARED_READ(link->out->tail) != link->tail;
}

#endif
