/* SPDX-License-Identifier: GPL-2.0-only */
/* UAR pages: doorbells and BlueFlame. */
#ifndef CONNECTX_UAR_H
#define CONNECTX_UAR_H

#include "adapter.h"

/* @value holds the bytes as a little-endian CPU has stored them. */
void cx_uar_write(CxAdapter *cx, uint64_t address, uint64_t value,
                  unsigned size);

#endif
