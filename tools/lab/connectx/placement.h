/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Late placement.  An acknowledgment only says that a write has reached the
 * adapter; it may still be on its way to memory.  Writes of one stream (an RC
 * QP or a DC connection) land in order.
 */
#ifndef CONNECTX_PLACEMENT_H
#define CONNECTX_PLACEMENT_H

#include "adapter.h"

void cx_placement_init(CxAdapter *cx);
void cx_placement_cleanup(CxAdapter *cx);

void cx_placement_defer(const CxObject *mkey, const void *stream,
                        uint64_t address, const void *data, size_t size);
void cx_placement_release_due(CxAdapter *cx);
void cx_placement_settle_stream(CxAdapter *cx, const void *stream);
/* Nothing may land through a key after it has been changed or destroyed. */
void cx_placement_settle_key(const CxObject *mkey);

#endif
