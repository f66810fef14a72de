/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Late placement.  An acknowledgment only says that a write has reached the
 * adapter; it may still be on its way to memory.  Writes of one stream (an RC
 * QP or a DC connection) land in order.
 */
#ifndef CONNECTX_PLACEMENT_H
#define CONNECTX_PLACEMENT_H

#include "adapter.h"

/* The key that a request names, then the parents that lead to the memory. */
typedef struct CxKeyPath {
    const CxObject *keys[CX_MAX_INDIRECTION + 1];
    unsigned count;
} CxKeyPath;

void cx_placement_init(CxAdapter *cx);
void cx_placement_cleanup(CxAdapter *cx);

void cx_placement_defer(CxAdapter *cx, const CxKeyPath *path,
                        const void *stream, uint64_t address, const void *data,
                        size_t size);
void cx_placement_release_due(CxAdapter *cx);
void cx_placement_settle_stream(CxAdapter *cx, const void *stream);
/* Nothing may land through a key after it has been changed or destroyed. */
void cx_placement_settle_key(const CxObject *mkey);

#endif
