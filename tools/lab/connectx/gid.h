/* SPDX-License-Identifier: GPL-2.0-only */
/* The port's GIDs, and what they mean for the packets that leave and arrive. */
#ifndef CONNECTX_GID_H
#define CONNECTX_GID_H

#include "adapter.h"

bool cx_gid_is_ipv4(const uint8_t *gid);
bool cx_gid_is_set(const CxAdapter *cx, unsigned index);

/* Finds the switch port for a route.  Returns what is wrong with it, if so. */
const char *cx_route_complete(const CxAdapter *cx, CxRoute *route);
/* Fills in the sender.  False if the packet cannot leave. */
bool cx_packet_sign(const CxAdapter *cx, CxPacket *packet);
/* Why the port does not take the packet, or NULL. */
const char *cx_packet_check(const CxAdapter *cx, const CxPacket *packet);
bool cx_packet_is_from(const CxPacket *packet, const CxRoute *peer);

#endif
