/* SPDX-License-Identifier: GPL-2.0-only */
/* Device memory: a window in the BAR that WQEs can send from without DMA. */
#ifndef CONNECTX_MEMIC_H
#define CONNECTX_MEMIC_H

#include "adapter.h"

#define CX_MEMIC_START BIT(CX_LOG_UAR_SPACE)
#define CX_LOG_MEMIC_UNIT 6
#define CX_MAX_MEMIC_ALIGNMENT 6

/* The allocation that holds this range of the BAR, or NULL. */
CxObject *cx_memic_find(CxAdapter *cx, uint64_t address, uint64_t length);
uint64_t cx_memic_read(CxAdapter *cx, uint64_t address, unsigned size);
void cx_memic_write(CxAdapter *cx, uint64_t address, uint64_t value,
                    unsigned size);

#endif
