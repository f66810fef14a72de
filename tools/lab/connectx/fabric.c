/* SPDX-License-Identifier: GPL-2.0-only */
/* The switch that joins all adapters, and the faults that it can inject. */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "fabric.h"
#include "trunk.h"

/* Two different bytes, so that a swapped or truncated LID goes nowhere. */
#define FIRST_LID 0x0102
#define LIDS_PER_HOST 16
#define GUID_BASE 0x0200c0c500000000ULL
#define MAC_BASE 0x02c0c5000000ULL
#define LINK_LOCAL_PREFIX 0xfe80000000000000ULL

typedef struct CxTransit {
    int64_t due;
    bool loose;                 /* its own flow may overtake it */
    CxPacket *packet;
    QTAILQ_ENTRY(CxTransit) link;
} CxTransit;

CxFabricKnobs cx_fabric_knobs;

static struct {
    QLIST_HEAD(, CxPort) ports;
    QTAILQ_HEAD(, CxTransit) transit;   /* by due time */
    GArray *stations;
    QEMUTimer *timer;
    GRand *jitter;
    uint64_t since_drop;
    uint64_t since_repeat;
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

static bool is_free(uint16_t lid)
{
    return lid && lid <= CX_MAX_UNICAST_LID && !find_port(lid) &&
           !cx_trunk_reaches(lid);
}

static bool passes(const CxPort *port)
{
    return port->up && !port->cut;
}

static GArray *list_stations(void)
{
    GArray *stations = g_array_sized_new(false, false, sizeof(CxStation),
                                         LIDS_PER_HOST);
    CxPort *port;

    QLIST_FOREACH(port, &fabric.ports, link) {
        CxStation station = { port->lid };

        memcpy(station.mac, port->mac, CX_MAC_SIZE);
        g_array_append_val(stations, station);
        for (unsigned i = 0; i < CX_ROCE_GIDS; i++) {
            if (port->gids[i].valid) {
                memcpy(station.mac, port->gids[i].mac, CX_MAC_SIZE);
                g_array_append_val(stations, station);
            }
        }
    }
    return stations;
}

void cx_fabric_addresses_changed(void)
{
    if (fabric.stations) {
        g_array_unref(fabric.stations);
    }
    fabric.stations = list_stations();
    cx_trunk_announce((CxStation *)fabric.stations->data, fabric.stations->len);
}

uint16_t cx_fabric_find_station(const uint8_t *mac)
{
    return cx_stations_find((CxStation *)fabric.stations->data,
                            fabric.stations->len, mac) ?:
           cx_trunk_find_station(mac);
}

static void fabric_timer(void *opaque)
{
    cx_fabric_run();
}

bool cx_fabric_attach(CxPort *port, Error **errp)
{
    uint16_t first = FIRST_LID + cx_trunk_host() * LIDS_PER_HOST;

    if (!fabric.timer) {
        QTAILQ_INIT(&fabric.transit);
        fabric.timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, fabric_timer, NULL);
        fabric.jitter = g_rand_new_with_seed(0);
    }
    for (uint16_t lid = first; !port->lid; lid++) {
        port->lid = is_free(lid) ? lid : 0;
    }
    if (!is_free(port->lid)) {
        error_setg(errp, "LID 0x%x is taken or is not unicast", port->lid);
        return false;
    }
    if (!port->guid) {
        port->guid = GUID_BASE | port->lid;
    }
    stw_be_p(port->mac, MAC_BASE >> 32);
    stl_be_p(port->mac + 2, (uint32_t)MAC_BASE | port->lid);
    QLIST_INSERT_HEAD(&fabric.ports, port, link);
    cx_fabric_addresses_changed();
    return true;
}

void cx_fabric_detach(CxPort *port)
{
    QLIST_REMOVE(port, link);
    cx_fabric_addresses_changed();
}

bool cx_fabric_has_ports(void)
{
    return !QLIST_EMPTY(&fabric.ports);
}

bool cx_fabric_move(CxPort *port, uint16_t lid)
{
    if (!is_free(lid)) {
        return false;
    }
    port->lid = lid;
    cx_fabric_addresses_changed();
    return true;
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

static bool should_repeat(const CxPacket *packet)
{
    CxFabricKnobs *knobs = &cx_fabric_knobs;

    if (knobs->repeat_every && ++fabric.since_repeat >= knobs->repeat_every) {
        fabric.since_repeat = 0;
        return true;
    }
    if (packet->transport == CX_TRANSPORT_UD && count_down(&knobs->repeat_ud)) {
        return true;
    }
    return count_down(&knobs->repeat_next);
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

static void loosen_datagram(CxTransit *transit)
{
    CxFabricKnobs *knobs = &cx_fabric_knobs;

    transit->loose = knobs->reorder_ud;
    if (count_down(&knobs->late_ud)) {
        transit->due += knobs->reorder_us * SCALE_US;
        transit->loose = true;
    }
}

static void enqueue(CxPacket *packet)
{
    CxTransit *transit = g_new0(CxTransit, 1);
    CxTransit *ahead;

    transit->packet = packet;
    transit->due = arrival_time();
    if (packet->transport == CX_TRANSPORT_UD) {
        loosen_datagram(transit);
    }
    QTAILQ_FOREACH_REVERSE(ahead, &fabric.transit, link) {
        if (ahead->due <= transit->due ||
            (!ahead->loose && same_flow(ahead->packet, packet))) {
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
    bool reachable = destination ? passes(destination) :
                                   cx_trunk_reaches(packet->to.lid);

    if (!passes(port) || !reachable || should_lose(packet)) {
        g_free(packet);
        return false;
    }
    packet->source_lid = port->lid;
    if (should_repeat(packet)) {
        enqueue(g_memdup2(packet, cx_packet_bytes(packet)));
    }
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
        if (!port) {
            cx_trunk_send(transit->packet);
        } else if (passes(port)) {
            fabric.delivering = transit;
            port->receive(port, transit->packet);
            fabric.delivering = NULL;
        }
        g_free(transit->packet);
        g_free(transit);
    }
}

void cx_fabric_arrive(const CxPacket *packet)
{
    CxPort *port = find_port(packet->to.lid);

    if (port && passes(port)) {
        port->receive(port, packet);
        cx_fabric_run();
    }
}

static void deliver_frame(const CxPort *from, const uint8_t *frame, size_t size)
{
    CxPort *port;

    QLIST_FOREACH(port, &fabric.ports, link) {
        if (port != from && port->ethernet && passes(port)) {
            port->receive_frame(port, frame, size);
        }
    }
}

void cx_fabric_send_frame(CxPort *port, const uint8_t *frame, size_t size)
{
    if (passes(port)) {
        deliver_frame(port, frame, size);
        cx_trunk_send_frame(frame, size);
    }
}

void cx_fabric_frame_arrived(const uint8_t *frame, size_t size)
{
    deliver_frame(NULL, frame, size);
}

/* The same knobs then give the same losses and the same jitter. */
void cx_fabric_restart_pattern(void)
{
    fabric.since_drop = fabric.since_repeat = 0;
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
