/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The end of an endpoint. What it sends and what it receives end apart, and its slot
 * outlives the program's close:
 *
 *   closing   the close waits for the endpoint's work, and for sends that await a receive
 *   closed    the program is done with it; it lingers while a transfer still needs it
 *   shut      it has failed or been let go: it sends nothing, and the peer is told
 *   deaf      the peer has stopped sending too, and all that had come is delivered
 *   freed     once it is deaf, and closed or never claimed
 *
 * A failure makes it shut at any point.
 */
#ifndef UCX1_TRANSPORT_CLOSE_H
#define UCX1_TRANSPORT_CLOSE_H

#include "transport/types.h"

void ep_review(struct ucx1_ep *ep);
void ep_review_arrivals(struct ucx1_ep *ep);
void ep_stop_receiving(struct ucx1_ep *ep);
bool ep_is_draining(const struct ucx1_ep *ep);
bool ep_reopen(struct ucx1_ep *ep);

void close_resume(struct ucx1_ep *ep);
bool close_must_wait(struct op *op);
int close_conclude(struct ucx1_ep *ep, int status);
void close_end_linger(struct ucx1_ep *ep);
void close_before_poll(struct ucx1_worker *worker);
void close_after_poll(struct ucx1_worker *worker);
void close_settle_all(struct ucx1_worker *worker);

#endif
