/* SPDX-License-Identifier: GPL-2.0-only */
/* What an Ethernet port says of itself, and the settings that it takes. */
#include "qemu/osdep.h"
#include "command.h"

#define VPORT_UP 1

static void query_context(CxCommand *cmd)
{
    uint8_t *context = CX_AT(query_nic_vport_context_out, cmd->out,
                             nic_vport_context);
    const CxPort *port = &cmd->cx->port;

    CX_SET(nic_vport_context, context, roce_en, cmd->cx->roce_enabled);
    CX_SET(nic_vport_context, context, mtu, port->frame_mtu);
    CX_SET(nic_vport_context, context, system_image_guid, port->guid);
    CX_SET(nic_vport_context, context, port_guid, port->guid);
    CX_SET(nic_vport_context, context, node_guid, port->guid);
    memcpy(CX_AT(nic_vport_context, context, permanent_address.mac_addr_47_32),
           port->mac, CX_MAC_SIZE);
}

/* Its address lists and promiscuity only matter to an embedded switch. */
static void modify_context(CxCommand *cmd)
{
    if (CX_GET(modify_nic_vport_context_in, cmd->in, field_select.roce_en)) {
        cmd->cx->roce_enabled = CX_GET(modify_nic_vport_context_in, cmd->in,
                                       nic_vport_context.roce_en);
    }
}

static void query_state(CxCommand *cmd)
{
    CX_SET(query_vport_state_out, cmd->out, admin_state, VPORT_UP);
    CX_SET(query_vport_state_out, cmd->out, state, cmd->cx->port.up);
}

#define MODIFY(name) CX_FIELD(modify_nic_vport_context_in, name)

const CxHandler cx_vport_handlers[] = {
    CX_HANDLER(QUERY_NIC_VPORT_CONTEXT, query_nic_vport_context,
               .run = query_context,
               .out_size = CX_SIZE(query_nic_vport_context_out),
               .fields = CX_FIELDS(CX_FIELD(query_nic_vport_context_in,
                                            allowed_list_type))),
    CX_HANDLER(MODIFY_NIC_VPORT_CONTEXT, modify_nic_vport_context,
               .run = modify_context,
               .fields = CX_FIELDS(MODIFY(field_select),
                                   MODIFY(nic_vport_context))),
    CX_HANDLER(QUERY_VPORT_STATE, query_vport_state, .run = query_state,
               .out_size = CX_SIZE(query_vport_state_out)),
    /* The model keeps none of the port's counters, so they stay zero. */
    CX_HANDLER(QUERY_VPORT_COUNTER, query_vport_counter,
               .run = cx_command_succeed),
    CX_HANDLER(ALLOC_Q_COUNTER, alloc_q_counter, .run = cx_command_allocate,
               .type = CX_Q_COUNTER),
    CX_HANDLER(QUERY_Q_COUNTER, query_q_counter, .run = cx_command_succeed,
               .fields = CX_FIELDS(CX_FIELD(query_q_counter_in,
                                            counter_set_id))),
    CX_DESTROYER(DEALLOC_Q_COUNTER, dealloc_q_counter, CX_Q_COUNTER),
    { }
};
