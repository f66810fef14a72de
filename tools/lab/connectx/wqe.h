/* SPDX-License-Identifier: GPL-2.0-only */
/* Decoding send WQEs. */
#ifndef CONNECTX_WQE_H
#define CONNECTX_WQE_H

#include "cq.h"
#include "mkey.h"
#include "offload.h"

#define CX_WQE_BLOCK 64

/* What a send queue may be asked to do. */
typedef enum CxService {
    CX_SERVICE_RC,
    CX_SERVICE_DC,
    CX_SERVICE_UD,
    CX_SERVICE_UMR,
    CX_SERVICE_NOP,             /* the SQ of the write-combining test */
    CX_SERVICE_FRAMES,          /* an SQ of the network interface */
} CxService;

typedef enum CxOpcode {
    CX_OP_NOP = 0x00,
    CX_OP_SEND_INVALIDATE = 0x01,
    CX_OP_WRITE = 0x08,
    CX_OP_WRITE_IMMEDIATE = 0x09,
    CX_OP_SEND = 0x0a,
    CX_OP_SEND_IMMEDIATE = 0x0b,
    CX_OP_SEGMENTED_SEND = 0x0e,
    CX_OP_READ = 0x10,
    CX_OP_COMPARE_SWAP = 0x11,
    CX_OP_FETCH_ADD = 0x12,
    CX_OP_MASKED_COMPARE_SWAP = 0x14,
    CX_OP_MASKED_FETCH_ADD = 0x15,
    CX_OP_UMR = 0x25,
    CX_OP_TAG_LIST = 0x28,
} CxOpcode;

typedef enum CxFence {
    CX_FENCE_NONE,
    CX_FENCE_REPLIES,           /* wait for earlier reads and atomics */
    CX_FENCE_ALL,
} CxFence;

/* The first eight bytes of a WQE, which are also its doorbell. */
typedef struct CxWqeHead {
    uint8_t modifier;
    uint16_t index;
    uint8_t opcode;
    uint32_t qpn;
    unsigned size;
    unsigned blocks;
} CxWqeHead;

#define CX_WQE_FLAGS_OFFSET 11
#define CX_WQE_SIGNALLED BIT(3)

struct CxQp;

typedef struct CxWqe {
    CxWqeHead head;
    CxSyndrome syndrome;
    CxFence fence;
    bool signalled;
    bool always_event;
    bool solicited;
    bool local;                 /* it ends without an answer or a packet */
    bool has_immediate;
    CxOperation operation;
    uint32_t immediate;         /* or the key to change or invalidate */
    CxRoute route;
    uint64_t address;
    uint32_t rkey;
    CxAtomic atomic;
    CxOffloads offloads;
    CxSegmentList list;

    /* For work of the adapter's own, which is in no ring and gets no CQE. */
    void (*ended)(struct CxQp *qp, struct CxWqe *wqe, CxSyndrome syndrome);
    struct CxTagEntry *tag_entry;

    /* The requester's progress. */
    QTAILQ_ENTRY(CxWqe) link;
    bool started;
    uint64_t first_psn;
    uint64_t end_psn;
    unsigned scatter;
    uint8_t reply[CX_SCATTER_LARGE];

    uint8_t bytes[CX_MAX_SEND_WQE];
} CxWqe;

CxWqeHead cx_wqe_head(const uint8_t *bytes);
/* From wqe->head and wqe->bytes; returns what is wrong with them, or NULL. */
const char *cx_wqe_decode(CxWqe *wqe, CxService service, const CxAdapter *cx);

static inline bool cx_wqe_has_reply(const CxWqe *wqe)
{
    return !wqe->local && wqe->operation >= CX_PACKET_READ;
}

#endif
