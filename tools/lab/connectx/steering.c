/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The objects that steer Ethernet frames.  They are counted and their
 * references are checked, but no rule is applied: netdev.c takes every frame.
 */
#include "qemu/osdep.h"
#include "command.h"

#define WHOLE(layout, name) CX_FIELD(layout##_in, name)
/* The fields of a command that names a flow table. */
#define TABLE_FIELDS(layout, ...) \
    CX_FIELDS(WHOLE(layout, table_type), WHOLE(layout, table_id), ##__VA_ARGS__)

static void create_tis(CxCommand *cmd)
{
    cx_command_use(cmd, CX_TD,
                   CX_GET(create_tis_in, cmd->in, ctx.transport_domain));
    cx_command_allocate(cmd);
}

static void create_tir(CxCommand *cmd)
{
    cx_command_use(cmd, CX_TD,
                   CX_GET(create_tir_in, cmd->in, ctx.transport_domain));
    cx_command_allocate(cmd);
}

static void modify(CxCommand *cmd)
{
    cx_command_target(cmd, cmd->handler->type);
}

static CxObject *find_table(CxCommand *cmd)
{
    return cx_command_use(cmd, CX_FLOW_TABLE,
                          CX_GET(destroy_flow_table_in, cmd->in, table_id));
}

static void use_table(CxCommand *cmd)
{
    find_table(cmd);
}

static void create_group(CxCommand *cmd)
{
    find_table(cmd);
    cx_command_allocate(cmd);
}

static void destroy_table(CxCommand *cmd)
{
    cx_command_release(cmd, find_table(cmd));
}

static void destroy_group(CxCommand *cmd)
{
    uint32_t id = CX_GET(destroy_flow_group_in, cmd->in, group_id);

    cx_command_release(cmd, cx_command_use(cmd, CX_FLOW_GROUP, id));
}

const CxHandler cx_steering_handlers[] = {
    CX_HANDLER(ALLOC_TRANSPORT_DOMAIN, alloc_transport_domain,
               .run = cx_command_allocate, .type = CX_TD),
    CX_DESTROYER(DEALLOC_TRANSPORT_DOMAIN, dealloc_transport_domain, CX_TD),
    CX_HANDLER(CREATE_TIS, create_tis, .run = create_tis, .type = CX_TIS,
               .fields = CX_FIELDS(WHOLE(create_tis, ctx))),
    CX_DESTROYER(DESTROY_TIS, destroy_tis, CX_TIS),
    CX_HANDLER(CREATE_TIR, create_tir, .run = create_tir, .type = CX_TIR,
               .fields = CX_FIELDS(WHOLE(create_tir, ctx))),
    CX_HANDLER(MODIFY_TIR, modify_tir, .run = modify, .type = CX_TIR,
               .fields = CX_FIELDS(CX_OBJECT_NUMBER, WHOLE(modify_tir, bitmask),
                                   WHOLE(modify_tir, ctx))),
    CX_DESTROYER(DESTROY_TIR, destroy_tir, CX_TIR),
    CX_HANDLER(CREATE_RQT, create_rqt, .run = cx_command_allocate,
               .type = CX_RQT,
               .fields = CX_FIELDS(WHOLE(create_rqt, rqt_context))),
    CX_HANDLER(MODIFY_RQT, modify_rqt, .run = modify, .type = CX_RQT,
               .fields = CX_FIELDS(CX_OBJECT_NUMBER, WHOLE(modify_rqt, bitmask),
                                   WHOLE(modify_rqt, ctx))),
    CX_DESTROYER(DESTROY_RQT, destroy_rqt, CX_RQT),

    CX_HANDLER(CREATE_FLOW_TABLE, create_flow_table, .run = cx_command_allocate,
               .type = CX_FLOW_TABLE,
               .fields = CX_FIELDS(WHOLE(create_flow_table, table_type),
                                   WHOLE(create_flow_table,
                                         flow_table_context))),
    CX_HANDLER(MODIFY_FLOW_TABLE, modify_flow_table, .run = use_table,
               .fields = TABLE_FIELDS(modify_flow_table,
                                      WHOLE(modify_flow_table,
                                            modify_field_select),
                                      WHOLE(modify_flow_table,
                                            flow_table_context))),
    /* With op_mod 1 the root is cleared, and no table is named. */
    CX_HANDLER(SET_FLOW_TABLE_ROOT, set_flow_table_root,
               .run = cx_command_succeed,
               .fields = TABLE_FIELDS(set_flow_table_root,
                                      WHOLE(any, op_mod))),
    CX_HANDLER(DESTROY_FLOW_TABLE, destroy_flow_table, .run = destroy_table,
               .fields = TABLE_FIELDS(destroy_flow_table)),
    CX_HANDLER(CREATE_FLOW_GROUP, create_flow_group, .run = create_group,
               .type = CX_FLOW_GROUP,
               .fields = TABLE_FIELDS(create_flow_group,
                                      WHOLE(create_flow_group,
                                            start_flow_index),
                                      WHOLE(create_flow_group, end_flow_index),
                                      WHOLE(create_flow_group,
                                            match_criteria_enable),
                                      WHOLE(create_flow_group,
                                            match_criteria))),
    CX_HANDLER(DESTROY_FLOW_GROUP, destroy_flow_group, .run = destroy_group,
               .fields = TABLE_FIELDS(destroy_flow_group,
                                      WHOLE(destroy_flow_group, group_id))),
    CX_HANDLER(SET_FLOW_TABLE_ENTRY, set_fte, .run = use_table,
               .fields = TABLE_FIELDS(set_fte, WHOLE(any, op_mod),
                                      WHOLE(set_fte, modify_enable_mask),
                                      WHOLE(set_fte, flow_index),
                                      WHOLE(set_fte, flow_context))),
    CX_HANDLER(DELETE_FLOW_TABLE_ENTRY, delete_fte, .run = use_table,
               .fields = TABLE_FIELDS(delete_fte,
                                      WHOLE(delete_fte, flow_index))),
    { }
};
