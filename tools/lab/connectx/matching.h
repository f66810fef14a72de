/* SPDX-License-Identifier: GPL-2.0-only */
/* Messages that come to a tag-matching queue, and the rendezvous they start. */
#ifndef CONNECTX_MATCHING_H
#define CONNECTX_MATCHING_H

#include "responder.h"

/*
 * For the first packet of a send.  Sets *@receive, unless the adapter has taken
 * the message over as a rendezvous or a NAK is returned.
 */
CxNak cx_matching_begin(const CxResponder *responder, const CxPacket *packet,
                        CxReceive **receive);
/* The data for an entry's buffer will never come. */
void cx_matching_cancel(const CxResponder *responder, CxTagEntry *entry);

#endif
