/* SPDX-License-Identifier: GPL-2.0-only */
/* The cable to the other guests of a run.  Without one, it reaches nothing. */
#ifndef CONNECTX_TRUNK_H
#define CONNECTX_TRUNK_H

#include "packet.h"

/* A port, once for each of its MAC addresses. */
typedef struct CxStation {
    uint16_t lid;
    uint8_t mac[CX_MAC_SIZE];
} CxStation;

/* Both return a LID, or 0. */
uint16_t cx_stations_find(const CxStation *stations, unsigned count,
                          const uint8_t *mac);
uint16_t cx_trunk_find_station(const uint8_t *mac);

unsigned cx_trunk_host(void);
/* Tells the other guests all the stations that are here. */
void cx_trunk_announce(const CxStation *stations, unsigned count);
bool cx_trunk_reaches(uint16_t lid);
void cx_trunk_send(const CxPacket *packet);
void cx_trunk_send_frame(const uint8_t *frame, size_t size);

/*
 * Whether the QEMU that has @lid is yet to act on something sent before the
 * first call with this @mark, which starts as zero.
 */
bool cx_trunk_is_behind(uint16_t lid, uint64_t *mark);

#endif
