/* SPDX-License-Identifier: GPL-2.0-only */
/* Receive queues: a QP's own, and the shared kind (RMP). */
#include "qemu/osdep.h"
#include "eq.h"
#include "rq.h"

/* In a shared queue, each WQE starts with a segment that holds the link. */
#define LINK_OFFSET 2

static void break_queue(CxReceiveQueue *rq, const char *why)
{
    cx_object_refuse(rq->domain.owner, "receive queue: %s", why);
    rq->broken = true;
    if (rq->shared) {
        cx_event_queue(rq->domain.owner, CX_EVENT_SRQ_FATAL);
    }
}

unsigned cx_rq_waiting(CxReceiveQueue *rq)
{
    uint16_t waiting;

    if (!rq->size || rq->broken) {
        return 0;
    }
    waiting = cx_peek_be32(rq->domain.owner->cx, rq->record) - rq->taken;
    /* A WQE's link is read with it, so the list's last entry stays spare. */
    if (waiting > rq->size - rq->linked) {
        break_queue(rq, "overrun");
        return 0;
    }
    return waiting;
}

static void parse(CxReceiveQueue *rq, const uint8_t *wqe, CxSegmentList *list)
{
    for (unsigned at = rq->shared ? CX_OCTWORD : 0; at < rq->stride;
         at += CX_OCTWORD) {
        if (ldl_be_p(wqe + at + 4) == CX_TERMINATOR_LKEY) {
            return;
        }
        if (!ldq_be_p(wqe + at)) {
            break_queue(rq, "a short scatter list is not terminated");
            return;
        }
        cx_segments_add_pointer(list, wqe + at);
    }
}

static void fetch(CxReceiveQueue *rq, CxReceive *receive)
{
    CxAdapter *cx = rq->domain.owner->cx;
    uint8_t wqe[CX_MAX_RECEIVE_WQE];

    receive->counter = rq->linked ? rq->head : rq->taken;
    if (rq->linked && rq->head >= rq->size) {
        break_queue(rq, "a link points outside it");
        return;
    }
    cx->counters.dma_reads++;
    if (!cx_buffer_peek(cx, rq->buffer,
                        receive->counter % rq->size * rq->stride, wqe,
                        rq->stride)) {
        break_queue(rq, "it cannot be read");
        return;
    }
    rq->head = lduw_be_p(wqe + LINK_OFFSET);
    parse(rq, wqe, &receive->list);
}

CxReceive *cx_rq_take(CxReceiveQueue *rq)
{
    unsigned waiting = cx_rq_waiting(rq);
    g_autofree CxReceive *receive = NULL;

    /* Hardware reads the record only when it knows of no more WQEs. */
    if (rq->posted == rq->taken) {
        rq->domain.owner->cx->counters.dma_reads++;
        rq->posted += waiting;
    }
    if (!waiting) {
        return NULL;
    }
    receive = g_new0(CxReceive, 1);
    fetch(rq, receive);
    if (rq->broken) {
        return NULL;
    }
    rq->taken++;
    if (waiting - 1 < rq->limit) {
        rq->limit = 0;
        cx_event_queue(rq->domain.owner, CX_EVENT_SRQ_LIMIT);
    }
    return g_steal_pointer(&receive);
}

static void finalize_rmp(CxObject *object)
{
    g_free(container_of(object, CxRmp, object)->queue.buffer);
}

CxReceiveQueue cx_rq_parse_shared(CxCommand *cmd, const uint8_t *wq)
{
    unsigned stride = BIT(CX_GET(wq, wq, log_wq_stride));

    cx_require(cmd, CX_GET(wq, wq, wq_type) <= MLX5_WQ_TYPE_CYCLIC,
               "striding queues are not modelled");
    cx_require(cmd, stride >= 2 * CX_OCTWORD && stride <= CX_MAX_RECEIVE_WQE,
               "a WQE cannot have %u bytes", stride);
    return (CxReceiveQueue) {
        .domain.pd = cx_command_use(cmd, CX_PD, CX_GET(wq, wq, pd)),
        .buffer = cx_wq_buffer(cmd, wq),
        .record = cx_wq_record(cmd, wq, 4),
        .size = BIT(CX_GET(wq, wq, log_wq_sz)),
        .stride = stride,
        .shared = true,
        .linked = CX_GET(wq, wq, wq_type) == MLX5_WQ_TYPE_LINKED_LIST,
        .limit = CX_GET(wq, wq, lwm),
    };
}

static void create_rmp(CxCommand *cmd)
{
    const uint8_t *rmpc = CX_AT(create_rmp_in, cmd->in, ctx);
    CxReceiveQueue queue = cx_rq_parse_shared(cmd, CX_AT(rmpc, rmpc, wq));
    CxRmp *rmp;

    cx_require(cmd, CX_GET(rmpc, rmpc, state) == MLX5_RMPC_STATE_RDY,
               "the state must be ready");
    rmp = cx_command_create(cmd, CX_RMP, sizeof(*rmp));
    if (!rmp) {
        g_free(queue.buffer);
        return;
    }
    rmp->object.finalize = finalize_rmp;
    memcpy(rmp->context, rmpc, sizeof(rmp->context));
    rmp->queue = queue;
    rmp->queue.domain.owner = &rmp->object;
}

static void modify_rmp(CxCommand *cmd)
{
    CxRmp *rmp = cx_command_target(cmd, CX_RMP);

    cx_require(cmd,
               CX_GET(modify_rmp_in, cmd->in, rmp_state) ==
               MLX5_RMPC_STATE_RDY &&
               CX_GET(modify_rmp_in, cmd->in, ctx.state) == MLX5_RMPC_STATE_RDY,
               "only ready to ready is modelled");
    if (!cmd->status && CX_GET(modify_rmp_in, cmd->in, bitmask.lwm)) {
        rmp->queue.limit = CX_GET(modify_rmp_in, cmd->in, ctx.wq.lwm);
    }
}

static void query_rmp(CxCommand *cmd)
{
    uint8_t *rmpc = CX_AT(query_rmp_out, cmd->out, rmp_context);
    const CxRmp *rmp = cx_command_target(cmd, CX_RMP);

    if (!rmp) {
        return;
    }
    memcpy(rmpc, rmp->context, sizeof(rmp->context));
    CX_SET(rmpc, rmpc, wq.lwm, rmp->queue.limit);
    CX_SET(rmpc, rmpc, wq.hw_counter, rmp->queue.taken);
    if (rmp->queue.broken) {
        CX_SET(rmpc, rmpc, state, MLX5_RMPC_STATE_ERR);
    }
}

#define WQ(name) CX_FIELD(create_rmp_in, ctx.wq.name)
#define MODIFY(name) CX_FIELD(modify_rmp_in, name)

static const CxField create_fields[] = {
    CX_FIELD(create_rmp_in, ctx.state),
    WQ(wq_type), WQ(page_offset), WQ(lwm), WQ(pd), WQ(dbr_addr),
    WQ(log_wq_stride), WQ(log_wq_pg_sz), WQ(log_wq_sz), WQ(dbr_umem_valid),
    WQ(wq_umem_valid), WQ(dbr_umem_id), WQ(wq_umem_id), WQ(wq_umem_offset),
    { }
};

const CxHandler cx_rmp_handlers[] = {
    CX_HANDLER(CREATE_RMP, create_rmp, .run = create_rmp,
               .fields = create_fields),
    CX_HANDLER(MODIFY_RMP, modify_rmp, .run = modify_rmp,
               .fields = CX_FIELDS(CX_OBJECT_NUMBER, MODIFY(rmp_state),
                                   MODIFY(bitmask.lwm), MODIFY(ctx.state),
                                   MODIFY(ctx.wq.lwm))),
    CX_HANDLER(QUERY_RMP, query_rmp, .run = query_rmp,
               .out_size = CX_SIZE(query_rmp_out),
               .fields = CX_FIELDS(CX_OBJECT_NUMBER)),
    CX_DESTROYER(DESTROY_RMP, destroy_rmp, CX_RMP),
    { }
};
