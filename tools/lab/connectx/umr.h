/* SPDX-License-Identifier: GPL-2.0-only */
/* UMR: the work request that rewrites a memory key. */
#ifndef CONNECTX_UMR_H
#define CONNECTX_UMR_H

#include "mkey.h"

typedef enum CxUmrPrivilege {
    CX_UMR_INDIRECT,            /* lists of other keys in its own PD */
    CX_UMR_PAGES,               /* and DMA addresses: the QP has fre set */
    CX_UMR_ANY_PD,              /* and every PD: the driver's own UMR QP */
} CxUmrPrivilege;

/* The body is what follows the WQE's control segment. */
bool cx_umr_execute(const CxDomain *domain, CxUmrPrivilege privilege,
                    uint32_t key, const uint8_t *body, size_t size);

#endif
