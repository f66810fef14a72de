/* SPDX-License-Identifier: GPL-2.0-only */
/* DC targets. */
#ifndef CONNECTX_DCT_H
#define CONNECTX_DCT_H

#include "adapter.h"

typedef struct CxDct CxDct;

void cx_dct_receive(CxDct *dct, const CxPacket *packet);

#endif
