/* SPDX-License-Identifier: GPL-2.0-only */
/* Ordered messages between the QEMUs of one run.  No call waits. */
#ifndef CONNECTX_MESH_H
#define CONNECTX_MESH_H

#define CX_MAX_HOSTS 16

typedef enum CxMessageKind {
    CX_MESSAGE_RECEIPT,         /* the mesh's own */
    CX_MESSAGE_STATIONS,
    CX_MESSAGE_PACKET,
    CX_MESSAGE_FRAME,           /* of an adapter's Ethernet port */
    CX_MESSAGE_ETHERNET,        /* of the trunk's netdev */
} CxMessageKind;

typedef void CxMeshReceive(unsigned host, CxMessageKind kind, const void *data,
                           size_t size);

bool cx_mesh_join(const char *directory, unsigned host, unsigned hosts,
                  CxMeshReceive *receive, Error **errp);
/* Packets and Ethernet frames are lost when a host is too far behind. */
void cx_mesh_send(unsigned host, CxMessageKind kind, const void *data,
                  size_t size);
void cx_mesh_broadcast(CxMessageKind kind, const void *data, size_t size);

bool cx_mesh_is_gone(unsigned host);
/* How many messages were sent to a host, and how many it has acted on. */
uint64_t cx_mesh_sent(unsigned host);
uint64_t cx_mesh_handled(unsigned host);

#endif
