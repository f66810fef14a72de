/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ordered messages between the QEMUs of one run.
 *
 * Each listens on a UNIX socket named after its number, and writes to a
 * connection of its own to each of the others.
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "qemu/sockets.h"
#include "qemu/units.h"
#include "mesh.h"

#define MAX_PAYLOAD (68 * KiB)
#define MAX_BACKLOG (64 * MiB)
/* The guest cannot reach its devices while a batch is handled. */
#define BATCH 64
#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

typedef struct CxMessage {
    uint16_t host;
    uint16_t kind;
    uint32_t size;
    uint8_t payload[];
} CxMessage;

typedef struct CxPeer {
    int fd;
    bool gone;
    GQueue backlog;
    size_t backlog_bytes;
    uint64_t sent;
    uint64_t handled;
    uint64_t received;
} CxPeer;

typedef struct CxInlet {
    int fd;
    CxPeer *peer;               /* known from the first message */
} CxInlet;

static struct {
    int directory;
    int listener;
    unsigned host;
    unsigned hosts;
    CxMeshReceive *receive;
    CxMessage *incoming;
    CxPeer peers[CX_MAX_HOSTS];
} mesh;

/* The directory's own path may be too long for a socket's address. */
static struct sockaddr_un address_of(unsigned host)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path, sizeof(address.sun_path),
             "/proc/self/fd/%d/%u.socket", mesh.directory, host);
    return address;
}

static void drop_oldest(CxPeer *peer)
{
    g_autofree CxMessage *message = g_queue_pop_head(&peer->backlog);

    peer->backlog_bytes -= sizeof(*message) + message->size;
}

static void forget(CxPeer *peer)
{
    peer->gone = true;
    while (peer->backlog.length) {
        drop_oldest(peer);
    }
    if (peer->fd >= 0) {
        qemu_set_fd_handler(peer->fd, NULL, NULL, NULL);
        close(peer->fd);
        peer->fd = -1;
    }
}

static void resume(void *opaque);

static void flush(CxPeer *peer)
{
    const CxMessage *message;

    while (peer->fd >= 0 && (message = g_queue_peek_head(&peer->backlog))) {
        if (send(peer->fd, message, sizeof(*message) + message->size,
                 MSG_NOSIGNAL) >= 0) {
            drop_oldest(peer);
        } else if (errno == EAGAIN) {
            qemu_set_fd_handler(peer->fd, NULL, resume, peer);
            return;
        } else if (errno != EINTR) {
            forget(peer);
        }
    }
}

static void resume(void *opaque)
{
    CxPeer *peer = opaque;

    qemu_set_fd_handler(peer->fd, NULL, NULL, NULL);
    flush(peer);
}

void cx_mesh_send(unsigned host, CxMessageKind kind, const void *data,
                  size_t size)
{
    bool may_lose = kind >= CX_MESSAGE_PACKET;
    CxPeer *peer = &mesh.peers[host];
    CxMessage *message;

    if (peer->gone || size > MAX_PAYLOAD ||
        (may_lose && peer->backlog_bytes > MAX_BACKLOG)) {
        return;
    }
    message = g_malloc(sizeof(*message) + size);
    *message = (CxMessage) { mesh.host, kind, size };
    memcpy(message->payload, data, size);
    g_queue_push_tail(&peer->backlog, message);
    peer->backlog_bytes += sizeof(*message) + size;
    peer->sent += kind != CX_MESSAGE_RECEIPT;
    if (peer->backlog.length == 1) {
        flush(peer);
    }
}

void cx_mesh_broadcast(CxMessageKind kind, const void *data, size_t size)
{
    for (unsigned host = 0; host < mesh.hosts; host++) {
        if (host != mesh.host) {
            cx_mesh_send(host, kind, data, size);
        }
    }
}

static void close_inlet(CxInlet *inlet)
{
    if (inlet->peer) {
        forget(inlet->peer);
    }
    qemu_set_fd_handler(inlet->fd, NULL, NULL, NULL);
    close(inlet->fd);
    g_free(inlet);
}

static void read_inlet(void *opaque)
{
    CxMessage *message = mesh.incoming;
    CxInlet *inlet = opaque;
    bool owes_receipt = false;

    for (int i = 0; i < BATCH; i++) {
        ssize_t size = recv(inlet->fd, message, sizeof(*message) + MAX_PAYLOAD,
                            0);

        if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
            break;
        }
        if (size != sizeof(*message) + message->size ||
            message->host >= mesh.hosts) {
            close_inlet(inlet);
            return;
        }
        inlet->peer = &mesh.peers[message->host];
        if (message->kind == CX_MESSAGE_RECEIPT) {
            memcpy(&inlet->peer->handled, message->payload, sizeof(uint64_t));
        } else {
            mesh.receive(message->host, message->kind, message->payload,
                         message->size);
            inlet->peer->received++;
            owes_receipt = true;
        }
    }
    /* It follows the answers, so whoever has the receipt has those too. */
    if (owes_receipt) {
        cx_mesh_send(inlet->peer - mesh.peers, CX_MESSAGE_RECEIPT,
                     &inlet->peer->received, sizeof(uint64_t));
    }
}

static void connect_to(unsigned host)
{
    struct sockaddr_un address = address_of(host);
    CxPeer *peer = &mesh.peers[host];
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);

    if (fd < 0) {
        error_setg_errno(&error_fatal, errno, "no socket for host %u", host);
    }
    if (connect(fd, (struct sockaddr *)&address, sizeof(address))) {
        close(fd);
        return;
    }
    peer->fd = fd;
    flush(peer);
}

/* A host that is not listening yet will call us, and is tried again then. */
static void connect_to_missing(void)
{
    for (unsigned host = 0; host < mesh.hosts; host++) {
        const CxPeer *peer = &mesh.peers[host];

        if (host != mesh.host && peer->fd < 0 && !peer->gone) {
            connect_to(host);
        }
    }
}

static void accept_inlet(void *opaque)
{
    int fd = accept4(mesh.listener, NULL, NULL, SOCKET_FLAGS);
    CxInlet *inlet;

    if (fd < 0) {
        return;
    }
    inlet = g_new0(CxInlet, 1);
    inlet->fd = fd;
    qemu_set_fd_handler(fd, read_inlet, NULL, inlet);
    connect_to_missing();
}

static bool start_listening(Error **errp)
{
    struct sockaddr_un address = address_of(mesh.host);

    mesh.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
    if (mesh.listener < 0 ||
        bind(mesh.listener, (struct sockaddr *)&address, sizeof(address)) ||
        listen(mesh.listener, CX_MAX_HOSTS)) {
        error_setg_errno(errp, errno, "cannot listen as host %u", mesh.host);
        return false;
    }
    qemu_set_fd_handler(mesh.listener, accept_inlet, NULL, NULL);
    return true;
}

bool cx_mesh_join(const char *directory, unsigned host, unsigned hosts,
                  CxMeshReceive *receive, Error **errp)
{
    mesh.directory = qemu_open(directory, O_RDONLY | O_DIRECTORY, errp);
    mesh.host = host;
    if (mesh.directory < 0 || !start_listening(errp)) {
        return false;
    }
    mesh.hosts = hosts;
    mesh.receive = receive;
    mesh.incoming = g_malloc0(sizeof(CxMessage) + MAX_PAYLOAD);
    for (unsigned i = 0; i < hosts; i++) {
        mesh.peers[i].fd = -1;
    }
    connect_to_missing();
    return true;
}

bool cx_mesh_is_gone(unsigned host)
{
    return mesh.peers[host].gone;
}

uint64_t cx_mesh_sent(unsigned host)
{
    return mesh.peers[host].sent;
}

uint64_t cx_mesh_handled(unsigned host)
{
    return mesh.peers[host].handled;
}
