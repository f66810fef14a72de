/* SPDX-License-Identifier: GPL-2.0-only */
/* Ethernet frames for the driver's network interface, in and out. */
#include "qemu/osdep.h"
#include "qemu/units.h"
#include "netdev.h"

#define FRAME_CHECK_SIZE 4
#define MAX_SEND (128 * KiB)

typedef struct CxRq {
    CxObject object;
    CxCq *cq;
    CxReceiveQueue queue;
    bool ready;
} CxRq;

static void send_frame(void *opaque, const uint8_t *frame, size_t size)
{
    CxAdapter *cx = opaque;

    if (size + FRAME_CHECK_SIZE > cx->port.frame_mtu) {
        cx_refuse(cx, "a frame of %zu bytes exceeds the port's MTU", size);
    } else {
        cx_fabric_send_frame(&cx->port, frame, size);
    }
}

void cx_netdev_send(CxQp *sq, CxWqe *wqe)
{
    size_t size = wqe->list.length;
    g_autofree uint8_t *frame = size <= MAX_SEND ? g_malloc(size) : NULL;
    CxTransfer transfer = {
        &sq->responder.domain, CX_LOCAL_READ, CX_FROM_MEMORY, frame,
    };

    if (!frame) {
        cx_object_refuse(&sq->object, "a frame cannot have %zu bytes", size);
        wqe->syndrome = CX_LOCAL_LENGTH;
    } else if (!cx_segments_transfer(&transfer, &wqe->list, 0, size)) {
        wqe->syndrome = CX_LOCAL_PROTECTION;
    } else if (!cx_offload_send(&wqe->offloads, frame, size, send_frame,
                                sq->object.cx)) {
        cx_object_refuse(&sq->object, "only TCP can be segmented");
        wqe->syndrome = CX_LOCAL_OPERATION;
    }
}

/* The newest, because the driver makes its queues before it drops the old. */
static CxRq *choose_queue(CxAdapter *cx)
{
    g_autoptr(GList) all = cx_object_list(cx, CX_RQ);
    CxRq *best = NULL;

    for (GList *item = all; item; item = item->next) {
        CxRq *rq = item->data;

        if (rq->ready && cx_rq_waiting(&rq->queue) &&
            (!best || rq->object.id > best->object.id)) {
            best = rq;
        }
    }
    return best;
}

void cx_netdev_receive(CxPort *port, const uint8_t *frame, size_t size)
{
    CxRq *rq = choose_queue(container_of(port, CxAdapter, port));
    g_autofree CxReceive *receive = NULL;
    CxCompletion completion = { .kind = CX_CQE_RECEIVE, .length = size };
    CxTransfer transfer = {
        .right = CX_LOCAL_WRITE,
        .direction = CX_TO_MEMORY,
        .data = (uint8_t *)frame,
    };

    if (rq && size + FRAME_CHECK_SIZE <= port->frame_mtu) {
        receive = cx_rq_take(&rq->queue);
    }
    if (!receive) {
        return;
    }
    transfer.domain = &rq->queue.domain;
    if (size > receive->list.length) {
        completion.syndrome = CX_LOCAL_LENGTH;
    } else if (!cx_segments_transfer(&transfer, &receive->list, 0, size)) {
        completion.syndrome = CX_LOCAL_PROTECTION;
    }
    if (completion.syndrome) {
        completion.kind = CX_CQE_RECEIVE_ERROR;
    }
    completion.qpn = rq->object.id;
    completion.wqe_counter = receive->counter;
    completion.checksum = cx_offload_receive_sum(frame, size);
    cx_cq_complete(rq->cq, &completion);
}

static void finalize_rq(CxObject *object)
{
    CxRq *rq = container_of(object, CxRq, object);

    cx_cq_settle(rq->cq);
    g_free(rq->queue.buffer);
}

static void create_rq(CxCommand *cmd)
{
    const uint8_t *rqc = CX_AT(create_rq_in, cmd->in, ctx);
    const uint8_t *wq = CX_AT(rqc, rqc, wq);
    /* The queue that the driver has for dropping frames comes without a PD. */
    CxObject *pd = CX_GET(wq, wq, pd) ?
                   cx_command_use(cmd, CX_PD, CX_GET(wq, wq, pd)) : NULL;
    CxCq *cq = cx_command_use(cmd, CX_CQ, CX_GET(rqc, rqc, cqn));
    unsigned stride = BIT(CX_GET(wq, wq, log_wq_stride));
    uint64_t record = cx_wq_record(cmd, wq, 4);
    g_autofree CxBuffer *buffer = cx_wq_buffer(cmd, wq);
    CxRq *rq;

    cx_require(cmd, CX_GET(wq, wq, wq_type) == MLX5_WQ_TYPE_CYCLIC &&
               stride >= CX_OCTWORD && stride <= CX_MAX_RECEIVE_WQE,
               "only a ring of scatter lists is modelled");
    rq = cx_command_create(cmd, CX_RQ, sizeof(*rq));
    if (!rq) {
        return;
    }
    rq->object.finalize = finalize_rq;
    rq->cq = cq;
    rq->queue = (CxReceiveQueue) {
        .domain = { &rq->object, pd },
        .buffer = g_steal_pointer(&buffer),
        .record = record,
        .size = BIT(CX_GET(wq, wq, log_wq_sz)),
        .stride = stride,
    };
}

/* VLAN tags are never stripped, which a driver has to allow for anyway. */
static void modify_rq(CxCommand *cmd)
{
    CxRq *rq = cx_command_target(cmd, CX_RQ);

    cx_require(cmd, CX_GET(modify_rq_in, cmd->in, ctx.state) ==
               MLX5_RQC_STATE_RDY, "only the change to ready is modelled");
    if (!cmd->status) {
        rq->ready = true;
    }
}

#define RQC(name) CX_FIELD(create_rq_in, ctx.name)
#define MODIFY(name) CX_FIELD(modify_rq_in, name)

const CxHandler cx_netdev_handlers[] = {
    CX_HANDLER(CREATE_RQ, create_rq, .run = create_rq,
               .fields = CX_FIELDS(RQC(cqn), RQC(vsd), RQC(counter_set_id),
                                   RQC(wq.wq_type),
                                   RQC(wq.end_padding_mode), RQC(wq.pd),
                                   RQC(wq.dbr_addr), RQC(wq.log_wq_stride),
                                   RQC(wq.log_wq_pg_sz), RQC(wq.log_wq_sz))),
    CX_HANDLER(MODIFY_RQ, modify_rq, .run = modify_rq,
               .fields = CX_FIELDS(CX_OBJECT_NUMBER, MODIFY(rq_state),
                                   MODIFY(modify_bitmask), MODIFY(ctx.state),
                                   MODIFY(ctx.vsd))),
    CX_DESTROYER(DESTROY_RQ, destroy_rq, CX_RQ),
    { }
};
