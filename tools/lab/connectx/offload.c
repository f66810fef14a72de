/* SPDX-License-Identifier: GPL-2.0-only */
/* Checksums and TCP segmentation of Ethernet frames. */
#include "qemu/osdep.h"
#include "net/checksum.h"
#include "net/eth.h"
#include "offload.h"

#define IPV4_LENGTH 2
#define IPV4_ID 4
#define IPV4_PROTOCOL 9
#define IPV4_CHECKSUM 10
#define IPV4_ADDRESSES 12
#define IPV4_HEADER 20
#define IPV6_LENGTH 4
#define IPV6_PROTOCOL 6
#define IPV6_ADDRESSES 8
#define IPV6_HEADER 40
#define TCP_SEQUENCE 4
#define TCP_DATA_OFFSET 12
#define TCP_FLAGS 13
#define TCP_CHECKSUM 16
#define TCP_HEADER 20
#define UDP_CHECKSUM 6
#define UDP_HEADER 8

/* Offsets of the headers in a frame. */
typedef struct CxLayers {
    size_t network;
    size_t transport;
    bool ipv4;
    uint8_t protocol;
} CxLayers;

static size_t network_offset(const uint8_t *frame, size_t size)
{
    size_t at = sizeof(struct eth_header);

    while (at + sizeof(struct vlan_header) <= size &&
           lduw_be_p(frame + at - 2) == ETH_P_VLAN) {
        at += sizeof(struct vlan_header);
    }
    return at;
}

static bool find_layers(const uint8_t *frame, size_t size, CxLayers *layers)
{
    size_t at = network_offset(frame, size);
    const uint8_t *ip = frame + at;

    if (at + IPV4_HEADER > size) {
        return false;
    }
    layers->network = at;
    layers->ipv4 = lduw_be_p(ip - 2) == ETH_P_IP;
    layers->transport = at + (layers->ipv4 ? (ip[0] & 0xf) * 4 : IPV6_HEADER);
    layers->protocol = ip[layers->ipv4 ? IPV4_PROTOCOL : IPV6_PROTOCOL];
    return (layers->ipv4 || lduw_be_p(ip - 2) == ETH_P_IPV6) &&
           layers->transport >= at + IPV4_HEADER && layers->transport <= size;
}

static void fill_transport_checksum(uint8_t *frame, size_t size,
                                    const CxLayers *layers)
{
    bool tcp = layers->protocol == IP_PROTO_TCP;
    uint8_t *header = frame + layers->transport, *ip = frame + layers->network;
    uint8_t *field = header + (tcp ? TCP_CHECKSUM : UDP_CHECKSUM);
    size_t length = size - layers->transport;
    uint32_t sum = layers->protocol + length;

    if ((!tcp && layers->protocol != IP_PROTO_UDP) ||
        length < (tcp ? TCP_HEADER : UDP_HEADER)) {
        return;
    }
    stw_be_p(field, 0);
    sum += layers->ipv4 ? net_checksum_add(8, ip + IPV4_ADDRESSES) :
                          net_checksum_add(32, ip + IPV6_ADDRESSES);
    sum += net_checksum_add(length, header);
    stw_be_p(field, net_checksum_finish_nozero(sum));
}

static void fill_checksums(const CxOffloads *offloads, uint8_t *frame,
                           size_t size, const CxLayers *layers)
{
    uint8_t *ip = frame + layers->network;

    if (offloads->ip_checksum && layers->ipv4) {
        stw_be_p(ip + IPV4_CHECKSUM, 0);
        stw_be_p(ip + IPV4_CHECKSUM,
                 net_raw_checksum(ip, layers->transport - layers->network));
    }
    if (offloads->transport_checksum) {
        fill_transport_checksum(frame, size, layers);
    }
}

/* Makes the copied headers fit the @number-th piece of the payload. */
static void adjust_headers(uint8_t *piece, size_t size, const CxLayers *layers,
                           unsigned number, size_t offset, bool last)
{
    uint8_t *ip = piece + layers->network, *tcp = piece + layers->transport;

    if (layers->ipv4) {
        stw_be_p(ip + IPV4_LENGTH, size - layers->network);
        stw_be_p(ip + IPV4_ID, lduw_be_p(ip + IPV4_ID) + number);
    } else {
        stw_be_p(ip + IPV6_LENGTH, size - layers->transport);
    }
    stl_be_p(tcp + TCP_SEQUENCE, ldl_be_p(tcp + TCP_SEQUENCE) + offset);
    tcp[TCP_FLAGS] &= ~((last ? 0 : TH_FIN | TH_PUSH) | (number ? TH_CWR : 0));
}

static bool send_segments(const CxOffloads *offloads, const uint8_t *frame,
                          size_t size, const CxLayers *layers,
                          CxFrameSink *sink, void *opaque)
{
    g_autofree uint8_t *piece = g_malloc(size);
    unsigned number = 0;
    size_t headers;

    if (layers->protocol != IP_PROTO_TCP ||
        layers->transport + TCP_HEADER > size) {
        return false;
    }
    headers = layers->transport +
              (frame[layers->transport + TCP_DATA_OFFSET] >> 4) * 4;
    if (headers < layers->transport + TCP_HEADER) {
        return false;
    }
    for (size_t at = headers; at < size; at += offloads->segment_size) {
        size_t length = MIN(size - at, offloads->segment_size);

        memcpy(piece, frame, headers);
        memcpy(piece + headers, frame + at, length);
        adjust_headers(piece, headers + length, layers, number++, at - headers,
                       at + length == size);
        fill_checksums(offloads, piece, headers + length, layers);
        sink(opaque, piece, headers + length);
    }
    return true;
}

bool cx_offload_send(const CxOffloads *offloads, uint8_t *frame, size_t size,
                     CxFrameSink *sink, void *opaque)
{
    CxLayers layers;
    bool is_ip = find_layers(frame, size, &layers);

    if (offloads->segment_size) {
        return is_ip &&
               send_segments(offloads, frame, size, &layers, sink, opaque);
    }
    if (is_ip) {
        fill_checksums(offloads, frame, size, &layers);
    }
    sink(opaque, frame, size);
    return true;
}

uint16_t cx_offload_receive_sum(const uint8_t *frame, size_t size)
{
    size_t at = MIN(network_offset(frame, size), size);

    return ~net_raw_checksum((uint8_t *)frame + at, size - at);
}
