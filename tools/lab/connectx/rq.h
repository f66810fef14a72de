/* SPDX-License-Identifier: GPL-2.0-only */
/* Receive queues: a QP's own, and the shared kind (RMP). */
#ifndef CONNECTX_RQ_H
#define CONNECTX_RQ_H

#include "buffer.h"
#include "mkey.h"

#define CX_TERMINATOR_LKEY 0x100

typedef struct CxXrq CxXrq;
typedef struct CxTagEntry CxTagEntry;

typedef struct CxReceiveQueue {
    CxDomain domain;
    CxXrq *xrq;                 /* if it is part of one */
    CxBuffer *buffer;
    uint64_t record;
    uint32_t size;              /* in WQEs; 0 if there is no queue */
    unsigned stride;
    bool shared;
    bool linked;
    bool broken;
    uint16_t limit;             /* raise an event when fewer WQEs are left */

    uint16_t posted;
    uint16_t taken;
    uint16_t head;              /* of the linked list */
} CxReceiveQueue;

typedef struct CxRmp {
    CxObject object;
    uint8_t context[CX_SIZE(rmpc)];
    CxReceiveQueue queue;
} CxRmp;

typedef struct CxReceive {
    uint16_t counter;
    CxSegmentList list;
    uint8_t tag_event;          /* CxTagEvent */
    CxTagEntry *tag_entry;      /* if the buffer is that of an entry */
    unsigned skipped;           /* leading bytes that are not stored */
} CxReceive;

/* From an RMP's or XRQ's context.  The caller sets the owner. */
CxReceiveQueue cx_rq_parse_shared(CxCommand *cmd, const uint8_t *wq);

/* The next WQE, for g_free(); NULL if the queue is empty or broken. */
CxReceive *cx_rq_take(CxReceiveQueue *rq);
/* How many WQEs wait, as far as a sane doorbell record says. */
unsigned cx_rq_waiting(CxReceiveQueue *rq);

#endif
