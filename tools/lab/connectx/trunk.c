/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cable to the other guests of a run: a device that the guest cannot see.
 * It extends the fabric, and carries the Ethernet frames of its netdev.
 */
#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "net/net.h"
#include "qapi/error.h"
#include "fabric.h"
#include "mesh.h"
#include "trunk.h"

#define TYPE_CONNECTX_TRUNK "connectx-trunk"
OBJECT_DECLARE_SIMPLE_TYPE(CxTrunk, CONNECTX_TRUNK)

#define NOWHERE (-1)

struct CxTrunk {
    DeviceState parent_obj;
    char *directory;
    uint8_t host;
    uint8_t hosts;
    NICConf conf;
    NICState *nic;
    struct {
        CxStation *stations;
        unsigned count;
    } remote[CX_MAX_HOSTS];
};

static CxTrunk *trunk;

static int find_host(uint16_t lid)
{
    for (int host = 0; trunk && host < trunk->hosts; host++) {
        for (unsigned i = 0; i < trunk->remote[host].count; i++) {
            if (trunk->remote[host].stations[i].lid == lid &&
                !cx_mesh_is_gone(host)) {
                return host;
            }
        }
    }
    return NOWHERE;
}

unsigned cx_trunk_host(void)
{
    return trunk ? trunk->host : 0;
}

void cx_trunk_announce(const CxStation *stations, unsigned count)
{
    cx_mesh_broadcast(CX_MESSAGE_STATIONS, stations, count * sizeof(*stations));
}

uint16_t cx_stations_find(const CxStation *stations, unsigned count,
                          const uint8_t *mac)
{
    for (unsigned i = 0; i < count; i++) {
        if (!memcmp(stations[i].mac, mac, CX_MAC_SIZE)) {
            return stations[i].lid;
        }
    }
    return 0;
}

uint16_t cx_trunk_find_station(const uint8_t *mac)
{
    uint16_t lid = 0;

    for (int host = 0; trunk && !lid && host < trunk->hosts; host++) {
        lid = cx_stations_find(trunk->remote[host].stations,
                               trunk->remote[host].count, mac);
    }
    return lid;
}

void cx_trunk_send_frame(const uint8_t *frame, size_t size)
{
    cx_mesh_broadcast(CX_MESSAGE_FRAME, frame, size);
}

bool cx_trunk_reaches(uint16_t lid)
{
    return find_host(lid) != NOWHERE;
}

void cx_trunk_send(const CxPacket *packet)
{
    int host = find_host(packet->to.lid);

    if (host != NOWHERE) {
        cx_mesh_send(host, CX_MESSAGE_PACKET, packet, cx_packet_bytes(packet));
    }
}

bool cx_trunk_is_behind(uint16_t lid, uint64_t *mark)
{
    int host = find_host(lid);

    if (host == NOWHERE) {
        return false;
    }
    *mark = *mark ?: cx_mesh_sent(host);
    /* The LID may have moved to another host since the mark was taken. */
    return cx_mesh_handled(host) < MIN(*mark, cx_mesh_sent(host));
}

static void receive(unsigned host, CxMessageKind kind, const void *data,
                    size_t size)
{
    if (kind == CX_MESSAGE_STATIONS) {
        g_free(trunk->remote[host].stations);
        trunk->remote[host].stations = g_memdup2(data, size);
        trunk->remote[host].count = size / sizeof(CxStation);
    } else if (kind == CX_MESSAGE_FRAME) {
        cx_fabric_frame_arrived(data, size);
    } else if (kind == CX_MESSAGE_ETHERNET) {
        qemu_send_packet(qemu_get_queue(trunk->nic), data, size);
    } else if (size >= sizeof(CxPacket) && size == cx_packet_bytes(data)) {
        cx_fabric_arrive(data);
    }
}

/* As on a hub, each guest picks out the frames that are for it. */
static ssize_t forward_frame(NetClientState *nc, const uint8_t *frame,
                             size_t size)
{
    cx_mesh_broadcast(CX_MESSAGE_ETHERNET, frame, size);
    return size;
}

static NetClientInfo ethernet_info = {
    .type = NET_CLIENT_DRIVER_NIC,
    .size = sizeof(NICState),
    .receive = forward_frame,
};

static void trunk_realize(DeviceState *dev, Error **errp)
{
    CxTrunk *self = CONNECTX_TRUNK(dev);

    if (trunk || cx_fabric_has_ports()) {
        error_setg(errp, "there can be one trunk, ahead of the adapters");
        return;
    }
    if (!self->directory || self->host >= self->hosts ||
        self->hosts > CX_MAX_HOSTS) {
        error_setg(errp, "a trunk needs a directory, and host < hosts <= %d",
                   CX_MAX_HOSTS);
        return;
    }
    if (!cx_mesh_join(self->directory, self->host, self->hosts, receive,
                      errp)) {
        return;
    }
    self->nic = qemu_new_nic(&ethernet_info, &self->conf, TYPE_CONNECTX_TRUNK,
                             dev->id, &dev->mem_reentrancy_guard, self);
    trunk = self;
}

static Property trunk_properties[] = {
    DEFINE_PROP_STRING("directory", CxTrunk, directory),
    DEFINE_PROP_UINT8("host", CxTrunk, host, 0),
    DEFINE_PROP_UINT8("hosts", CxTrunk, hosts, 0),
    DEFINE_PROP_NETDEV("netdev", CxTrunk, conf.peers),
    DEFINE_PROP_END_OF_LIST(),
};

static void trunk_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Cable between the ConnectX fabrics of several guests";
    dc->realize = trunk_realize;
    dc->hotpluggable = false;
    device_class_set_props(dc, trunk_properties);
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
}

static const TypeInfo trunk_types[] = {
    {
        .name = TYPE_CONNECTX_TRUNK,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(CxTrunk),
        .class_init = trunk_class_init,
    },
};

DEFINE_TYPES(trunk_types)
