/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Predecessors. An endpoint that the peer created may fail before the process claims it, and
 * still hold stream data. It is kept so that the claim, when it comes, can inherit that data.
 *
 * While its session lasts, a predecessor is in the peer's @endpoints. The numbering restarts
 * with the next session, so it then moves to the peer's @predecessors, which counts claims.
 */
#ifndef UCX1_WIREUP_PREDECESSOR_H
#define UCX1_WIREUP_PREDECESSOR_H

#include "wireup/endpoint.h"

void ucx1_predecessor_add(struct ucx1_peer *peer, struct ucx1_endpoint *endpoint);
void ucx1_predecessor_end_session(struct ucx1_peer *peer);
u32 ucx1_predecessor_take(struct ucx1_peer *peer);
void ucx1_predecessor_remove(struct ucx1_endpoint *endpoint);

#endif
