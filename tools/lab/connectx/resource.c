/* SPDX-License-Identifier: GPL-2.0-only */
/* Objects that are little more than a number. */
#include "qemu/osdep.h"
#include "command.h"

/* mlx5_ib makes one for itself.  It never receives: XRC QPs are refused. */
static void create_xrc_srq(CxCommand *cmd)
{
    const uint8_t *context = CX_AT(create_xrc_srq_in, cmd->in,
                                   xrc_srq_context_entry);

    cx_command_use(cmd, CX_PD, CX_GET(xrc_srqc, context, pd));
    cx_command_use(cmd, CX_CQ, CX_GET(xrc_srqc, context, cqn));
    cx_command_use(cmd, CX_XRCD, CX_GET(xrc_srqc, context, xrcd));
    cx_command_create(cmd, CX_XRC_SRQ, sizeof(CxObject));
}

const CxHandler cx_resource_handlers[] = {
    CX_HANDLER(ALLOC_PD, alloc_pd, .run = cx_command_allocate, .type = CX_PD),
    CX_DESTROYER(DEALLOC_PD, dealloc_pd, CX_PD),
    CX_HANDLER(ALLOC_XRCD, alloc_xrcd, .run = cx_command_allocate,
               .type = CX_XRCD),
    CX_DESTROYER(DEALLOC_XRCD, dealloc_xrcd, CX_XRCD),
    CX_HANDLER(CREATE_UCTX, create_uctx, .run = cx_command_allocate,
               .type = CX_UCTX),
    CX_DESTROYER(DESTROY_UCTX, destroy_uctx, CX_UCTX),
    CX_HANDLER(CREATE_XRC_SRQ, create_xrc_srq, .run = create_xrc_srq,
               .fields = CX_FIELDS(CX_FIELD(create_xrc_srq_in,
                                            xrc_srq_context_entry))),
    CX_DESTROYER(DESTROY_XRC_SRQ, destroy_xrc_srq, CX_XRC_SRQ),
    { }
};
