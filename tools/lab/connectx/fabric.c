/* SPDX-License-Identifier: GPL-2.0-only */
/* The switch that joins all adapters, and the faults that it can inject. */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "fabric.h"

/* Two different bytes, so that a swapped or truncated LID goes nowhere. */
#define FIRST_LID 0x0102
#define GUID_BASE 0x0200c0c500000000ULL
#define LINK_LOCAL_PREFIX 0xfe80000000000000ULL

typedef struct CxTransit {
    int64_t due;
    CxPacket *packet;
    QTAILQ_ENTRY(CxTransit) link;
} CxTransit;

CxFabricKnobs cx_fabric_knobs;

static struct {
    QLIST_HEAD(, CxPort) ports;
    QTAILQ_HEAD(, CxTransit) transit;   /* by due time */
    QEMUTimer *timer;
    GRand *jitter;
    uint64_t since_drop;
    const CxTransit *delivering;
} fabric;

static CxPort *find_port(uint16_t lid)
{
    CxPort *port;

    QLIST_FOREACH(port, &fabric.ports, link) {
        if (port->lid == lid) {
            break;
        }
    }
    return port;
}

static void fabric_timer(void *opaque)
{
    cx_fabric_run();
}

bool cx_fabric_attach(CxPort *port, Error **errp)
{
    if (!fabric.timer) {
        QTAILQ_INIT(&fabric.transit);
        fabric.timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, fabric_timer, NULL);
        fabric.jitter = g_rand_new_with_seed(0);
    }
    for (uint16_t lid = FIRST_LID; !port->lid; lid++) {
        port->lid = find_port(lid) ? 0 : lid;
    }
    if (port->lid > CX_MAX_UNICAST_LID || find_port(port->lid)) {
        error_setg(errp, "LID 0x%x is taken or is not unicast", port->lid);
        return false;
    }
    if (!port->guid) {
        port->guid = GUID_BASE | port->lid;
    }
    QLIST_INSERT_HEAD(&fabric.ports, port, link);
    return true;
}

void cx_fabric_detach(CxPort *port)
{
    QLIST_REMOVE(port, link);
}

void cx_port_gid(const CxPort *port, uint8_t *gid)
{
    stq_be_p(gid, LINK_LOCAL_PREFIX);
    stq_be_p(gid + 8, port->guid);
}

static bool count_down(uint64_t *remaining)
{
    if (!*remaining) {
        return false;
    }
    --*remaining;
    return true;
}

static bool should_lose(const CxPacket *packet)
{
    CxFabricKnobs *knobs = &cx_fabric_knobs;

    if (knobs->drop_every && ++fabric.since_drop >= knobs->drop_every) {
        fabric.since_drop = 0;
        return true;
    }
    if (cx_packet_is_response(packet) && count_down(&knobs->drop_acks)) {
        return true;
    }
    if (packet->transport == CX_TRANSPORT_UD && count_down(&knobs->drop_ud)) {
        return true;
    }
    return count_down(&knobs->drop_next);
}

static int64_t arrival_time(void)
{
    const CxFabricKnobs *knobs = &cx_fabric_knobs;
    int64_t us = knobs->delay_us;

    if (knobs->reorder) {
        us += g_rand_int_range(fabric.jitter, 0, knobs->reorder_us + 1);
    }
    /* Time a reply from its cause, or a slow host would look like loss. */
    if (fabric.delivering) {
        return fabric.delivering->due + us * SCALE_US;
    }
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + us * SCALE_US;
}

/* One QP's requests stay in order, and so do the responses to them. */
static bool same_flow(const CxPacket *a, const CxPacket *b)
{
    if (cx_packet_is_response(a) != cx_packet_is_response(b)) {
        return false;
    }
    if (cx_packet_is_response(a)) {
        return a->to.lid == b->to.lid && a->to.qpn == b->to.qpn;
    }
    return a->source_lid == b->source_lid && a->source_qpn == b->source_qpn;
}

static void enqueue(CxPacket *packet)
{
    CxTransit *transit = g_new0(CxTransit, 1);
    CxTransit *ahead;

    transit->packet = packet;
    transit->due = arrival_time();
    QTAILQ_FOREACH_REVERSE(ahead, &fabric.transit, link) {
        if (ahead->due <= transit->due || same_flow(ahead->packet, packet)) {
            transit->due = MAX(transit->due, ahead->due);
            QTAILQ_INSERT_AFTER(&fabric.transit, ahead, transit, link);
            return;
        }
    }
    QTAILQ_INSERT_HEAD(&fabric.transit, transit, link);
}

bool cx_fabric_send(CxPort *port, CxPacket *packet)
{
    const CxPort *destination = find_port(packet->to.lid);

    if (!port->up || !destination || !destination->up || should_lose(packet)) {
        g_free(packet);
        return false;
    }
    packet->source_lid = port->lid;
    cx_port_gid(port, packet->source_gid);
    enqueue(packet);
    return true;
}

void cx_fabric_run(void)
{
    CxTransit *transit;

    assert(!fabric.delivering);
    while ((transit = QTAILQ_FIRST(&fabric.transit))) {
        CxPort *port = find_port(transit->packet->to.lid);

        if (transit->due > qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL)) {
            timer_mod_anticipate_ns(fabric.timer, transit->due);
            return;
        }
        QTAILQ_REMOVE(&fabric.transit, transit, link);
        if (port && port->up) {
            fabric.delivering = transit;
            port->receive(port, transit->packet);
            fabric.delivering = NULL;
        }
        g_free(transit->packet);
        g_free(transit);
    }
}

/* The same knobs then give the same losses and the same jitter. */
void cx_fabric_restart_pattern(void)
{
    fabric.since_drop = 0;
    g_rand_set_seed(fabric.jitter, cx_fabric_knobs.reorder);
}

void cx_fabric_latency_changed(void)
{
    int64_t latest = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                     cx_fabric_knobs.delay_us * SCALE_US;
    CxTransit *transit;

    QTAILQ_FOREACH(transit, &fabric.transit, link) {
        transit->due = MIN(transit->due, latest);
    }
}
