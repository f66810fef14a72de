/* SPDX-License-Identifier: GPL-2.0-only */
/* The cable to the other guests of a run.  Without one, it reaches nothing. */
#ifndef CONNECTX_TRUNK_H
#define CONNECTX_TRUNK_H

#include "packet.h"

unsigned cx_trunk_host(void);
/* Tells the other guests all the LIDs that are here. */
void cx_trunk_announce(const uint16_t *lids, unsigned count);
bool cx_trunk_reaches(uint16_t lid);
void cx_trunk_send(const CxPacket *packet);

/*
 * Whether the QEMU that has @lid is yet to act on something sent before the
 * first call with this @mark, which starts as zero.
 */
bool cx_trunk_is_behind(uint16_t lid, uint64_t *mark);

#endif
