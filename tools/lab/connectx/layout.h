/* SPDX-License-Identifier: GPL-2.0-only */
/* Which bytes of other keys an indirect key stands for. */
#ifndef CONNECTX_LAYOUT_H
#define CONNECTX_LAYOUT_H

#include "mkey.h"

/*
 * Finds the bytes of one parent from @offset to the end of their entry.
 * Returns what is wrong with the key's list, or NULL.
 */
const char *cx_layout_find(const CxMkey *mkey, uint64_t offset, CxSegment *run);

#endif
