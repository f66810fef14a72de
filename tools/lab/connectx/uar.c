/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * UAR pages: doorbells and BlueFlame.
 *
 * An emulated CPU does not combine writes, so a BlueFlame copy arrives eight
 * bytes at a time and starts exactly like a plain doorbell.  The first word
 * therefore runs the WQE from the ring; the others are compared with it.
 */
#include "qemu/osdep.h"
#include "requester.h"
#include "uar.h"

#define CQ_DOORBELL 0x20
#define EQ_ARM_DOORBELL 0x40
#define EQ_DOORBELL 0x48
#define BLUEFLAME 0x800
#define REGISTERS 4
#define HALF_SIZE (1 << (CX_LOG_BLUEFLAME_SIZE - 1))
#define WORD 8

/* The writes into one half of a register that belong together. */
typedef struct CxBurst {
    unsigned half;
    uint64_t written;           /* a bit for each word */
    uint64_t expected;          /* the same, once the WQE is known */
    CxWqeHead head;
    unsigned spared_reads;      /* DMA that hardware skips for BlueFlame */
    uint8_t bytes[HALF_SIZE];
    uint8_t ring[HALF_SIZE];
} CxBurst;

typedef struct CxRegister {
    CxBurst burst;
    bool after_copy;            /* the last burst was BlueFlame */
    unsigned last_half;
    CxWqeHead last_head;
} CxRegister;

typedef struct CxUar {
    CxObject object;
    CxRegister registers[REGISTERS];
} CxUar;

static void fail(CxQp *qp, const CxWqeHead *head, const char *why)
{
    cx_object_refuse(&qp->object, "doorbell for WQE %u: %s", head->index, why);
    cx_qp_fail(qp, CX_EVENT_QP_FATAL);
}

/* The doorbell may repeat an old WQE; the record has the last word. */
static const char *check_record(const CxQp *qp, const CxWqeHead *head,
                                uint16_t record)
{
    const CxSendState *send = &qp->send;
    uint16_t announced = record - send->producer;
    uint16_t unreported = send->producer - send->reported;
    int16_t ahead = head->index - send->producer;

    if (ahead >= 0 && ahead + head->blocks > announced) {
        return "the doorbell record was not written first";
    }
    if (unreported + announced > qp->sq_blocks) {
        return "the send queue is overrun";
    }
    return NULL;
}

static const char *remember_wqe(const CxQp *qp, CxBurst *burst)
{
    unsigned blocks = burst->head.blocks;
    bool fits = blocks * CX_WQE_BLOCK <= HALF_SIZE;

    if (!cx_qp_peek_ring(qp, burst->head.index, burst->ring,
                         fits ? blocks : 1) ||
        memcmp(burst->ring, burst->bytes, WORD)) {
        return "it is not the start of the WQE in the ring";
    }
    if (fits) {
        burst->expected = MAKE_64BIT_MASK(0, blocks * CX_WQE_BLOCK / WORD);
    }
    return NULL;
}

static void ring_doorbell(CxUar *uar, CxBurst *burst)
{
    CxAdapter *cx = uar->object.cx;
    const CxWqeHead *head = &burst->head;
    CxQp *qp = cx_qp_find(cx, head->qpn);
    const char *why;
    uint16_t record;
    bool next_in_line;

    cx->counters.doorbells++;
    if (!qp || qp->uar != &uar->object || !qp->sq_blocks) {
        cx_object_refuse(&uar->object, "it does not own send queue 0x%x",
                         head->qpn);
        return;
    }
    if (qp->state == CX_QP_RESET) {
        cx_object_refuse(&qp->object, "a doorbell in the reset state");
        return;
    }
    cx->counters.dma_reads++;
    record = cx_peek_be32(cx, qp->record + CX_SEND_RECORD);
    why = check_record(qp, head, record) ?: remember_wqe(qp, burst);
    if (why) {
        fail(qp, head, why);
        return;
    }
    next_in_line = qp->send.fetched == head->index;
    qp->send.producer = record;
    cx_requester_run(qp);
    if (next_in_line && qp->state == CX_QP_RTS &&
        qp->send.fetched != head->index) {
        burst->spared_reads = 2;
    }
}

/*
 * The kernel learns whether write combining works from NOPs that ask for a CQE
 * only in their BlueFlame copy.
 */
static bool is_combining_test(const CxQp *qp, const CxBurst *burst)
{
    uint8_t signalled[CX_OCTWORD];

    memcpy(signalled, burst->ring, sizeof(signalled));
    signalled[CX_WQE_FLAGS_OFFSET] |= CX_WQE_SIGNALLED;
    return (qp->service == CX_SERVICE_NOP || qp->fast_registration) &&
           burst->head.opcode == CX_OP_NOP && burst->head.size == CX_OCTWORD &&
           !memcmp(signalled, burst->bytes, sizeof(signalled));
}

/* Two users of a register, or a QP after a reset, may start in either half. */
static bool repeats_half(const CxRegister *reg)
{
    const CxWqeHead *last = &reg->last_head, *head = &reg->burst.head;

    return reg->after_copy && reg->last_half == reg->burst.half &&
           last->qpn == head->qpn &&
           (uint16_t)(last->index + last->blocks) == head->index;
}

static void check_copy(CxAdapter *cx, const CxRegister *reg)
{
    const CxBurst *burst = &reg->burst;
    CxQp *qp = cx_qp_find(cx, burst->head.qpn);

    cx->counters.blueflame_doorbells++;
    cx->counters.dma_reads -= burst->spared_reads;
    if (!qp) {
        return;
    }
    if (repeats_half(reg)) {
        fail(qp, &burst->head, "BlueFlame must alternate between the halves");
    } else if (!memcmp(burst->bytes, burst->ring, burst->head.size)) {
        return;
    } else if (is_combining_test(qp, burst)) {
        CxCompletion completion = cx_qp_completion(qp, &burst->head);

        cx_cq_complete(qp->send_cq, &completion);
    } else {
        fail(qp, &burst->head, "the BlueFlame copy differs from the ring");
    }
}

static void end_burst(CxUar *uar, CxRegister *reg)
{
    CxBurst *burst = &reg->burst;

    if (burst->written > 1 && burst->written != burst->expected) {
        cx_object_refuse(&uar->object, "a BlueFlame write was not one whole "
                         "WQE (words 0x%" PRIx64 ")", burst->written);
    }
    reg->after_copy = burst->expected && burst->written == burst->expected;
    reg->last_half = burst->half;
    reg->last_head = burst->head;
    burst->written = burst->expected = 0;
    burst->spared_reads = 0;
}

static void write_blueflame(CxUar *uar, unsigned offset, uint64_t value)
{
    CxRegister *reg = &uar->registers[offset / (2 * HALF_SIZE)];
    CxBurst *burst = &reg->burst;
    unsigned half = offset / HALF_SIZE % 2;
    unsigned word = offset % HALF_SIZE / WORD;

    if (half != burst->half || burst->written & BIT_ULL(word)) {
        end_burst(uar, reg);
    }
    burst->half = half;
    burst->written |= BIT_ULL(word);
    stq_le_p(burst->bytes + word * WORD, value);
    if (!word) {
        burst->head = cx_wqe_head(burst->bytes);
        ring_doorbell(uar, burst);
    }
    if (burst->written == burst->expected) {
        check_copy(uar->object.cx, reg);
    }
}

void cx_uar_write(CxAdapter *cx, uint64_t address, uint64_t value,
                  unsigned size)
{
    CxUar *uar = cx_object_find(cx, CX_UAR, address >> CX_PAGE_SHIFT);
    unsigned offset = extract64(address, 0, CX_PAGE_SHIFT);

    if (!uar) {
        cx_refuse(cx, "a write to uar 0x%" PRIx64 ", which is not allocated",
                  address >> CX_PAGE_SHIFT);
    } else if (offset >= BLUEFLAME && size == WORD && offset % WORD == 0) {
        write_blueflame(uar, offset - BLUEFLAME, value);
    } else if (offset == CQ_DOORBELL && size == WORD) {
        cx_cq_doorbell(&uar->object, bswap64(value));
    } else if ((offset == EQ_ARM_DOORBELL || offset == EQ_DOORBELL) &&
               size == 4) {
        cx_eq_doorbell(&uar->object, bswap32(value), offset == EQ_ARM_DOORBELL);
    } else {
        cx_object_refuse(&uar->object, "%u bytes at 0x%x are no doorbell", size,
                         offset);
    }
}

static void allocate_uar(CxCommand *cmd)
{
    cx_command_create(cmd, CX_UAR, sizeof(CxUar));
}

const CxHandler cx_uar_handlers[] = {
    CX_HANDLER(ALLOC_UAR, alloc_uar, .run = allocate_uar),
    CX_DESTROYER(DEALLOC_UAR, dealloc_uar, CX_UAR),
    { }
};
