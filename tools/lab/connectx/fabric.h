/* SPDX-License-Identifier: GPL-2.0-only */
/* The switch that joins all adapters, and the faults that it can inject. */
#ifndef CONNECTX_FABRIC_H
#define CONNECTX_FABRIC_H

#include "qemu/queue.h"
#include "packet.h"

#define CX_MAX_UNICAST_LID 0xbfff

#define CX_ROCE_GIDS 64

typedef struct CxGid {
    bool valid;
    bool udp;
    uint8_t gid[CX_GID_SIZE];
    uint8_t mac[CX_MAC_SIZE];
    uint16_t vlan;
} CxGid;

typedef struct CxPort CxPort;

/* The switch knows an Ethernet port by a LID too, which no guest sees. */
struct CxPort {
    uint16_t lid;
    uint64_t guid;
    bool up;
    bool cut;                   /* it passes nothing, whatever its state */
    void (*receive)(CxPort *port, const CxPacket *packet);
    QLIST_ENTRY(CxPort) link;

    bool ethernet;
    uint8_t mac[CX_MAC_SIZE];
    uint16_t frame_mtu;
    CxGid gids[CX_ROCE_GIDS];
    void (*receive_frame)(CxPort *port, const uint8_t *frame, size_t size);
};

typedef struct CxFabricKnobs {
    uint64_t drop_next;
    uint64_t drop_acks;
    uint64_t drop_ud;
    uint64_t drop_every;
    uint64_t repeat_next;
    uint64_t repeat_ud;
    uint64_t repeat_every;
    uint64_t delay_us;
    uint64_t reorder;
    uint64_t reorder_us;
    uint64_t reorder_ud;
    uint64_t late_ud;
} CxFabricKnobs;

extern CxFabricKnobs cx_fabric_knobs;

/* Assigns a LID and a GUID to a port that has none, and a MAC address. */
bool cx_fabric_attach(CxPort *port, Error **errp);
void cx_fabric_detach(CxPort *port);
bool cx_fabric_has_ports(void);
/* False if the LID is taken or is not unicast. */
bool cx_fabric_move(CxPort *port, uint16_t lid);
void cx_port_gid(const CxPort *port, uint8_t *gid);
void cx_fabric_addresses_changed(void);
/* The LID of the port with a GID on this MAC address, or 0. */
uint16_t cx_fabric_find_station(const uint8_t *mac);

/*
 * Sending takes the packet over and only queues it, so no receiver runs inside
 * a sender.  False means that it was lost.  Every register write and timer
 * that may have sent something ends with cx_fabric_run().
 */
bool cx_fabric_send(CxPort *port, CxPacket *packet);
void cx_fabric_run(void);
/* Delivers a packet from another guest, whose knobs have acted on it. */
void cx_fabric_arrive(const CxPacket *packet);

/* Every other Ethernet port gets a frame at once, and no knob affects it. */
void cx_fabric_send_frame(CxPort *port, const uint8_t *frame, size_t size);
void cx_fabric_frame_arrived(const uint8_t *frame, size_t size);

void cx_fabric_restart_pattern(void);
void cx_fabric_latency_changed(void);

#endif
