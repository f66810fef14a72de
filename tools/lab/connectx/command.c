/* SPDX-License-Identifier: GPL-2.0-only */
/* What command handlers are made of. */
#include "qemu/osdep.h"
#include "command.h"

bool cx_command_fail(CxCommand *cmd, CxStatus status, const char *format, ...)
{
    g_autofree char *why = NULL;
    va_list args;

    if (cmd->status) {
        return false;
    }
    va_start(args, format);
    why = g_strdup_vprintf(format, args);
    va_end(args);

    cmd->status = status;
    return cx_refuse(cmd->cx, "%s: %s", cmd->handler->name, why);
}

static CxObject *look_up(CxCommand *cmd, CxType type, uint32_t id)
{
    CxObject *object = cx_object_find(cmd->cx, type, id);

    if (!object) {
        cx_command_fail(cmd, CX_STATUS_BAD_RESOURCE, "there is no %s 0x%x",
                        cx_type_name(type), id);
        return NULL;
    }
    if (cmd->uid && object->uid && object->uid != CX_SHARED_UID &&
        object->uid != cmd->uid) {
        cx_command_fail(cmd, CX_STATUS_BAD_RESOURCE,
                        "%s 0x%x belongs to another user context",
                        cx_type_name(type), id);
        return NULL;
    }
    return object;
}

void *cx_command_use(CxCommand *cmd, CxType type, uint32_t id)
{
    CxObject *object = look_up(cmd, type, id);

    if (object) {
        assert(cmd->used_count < CX_MAX_HELD);
        cmd->used[cmd->used_count++] = object;
    }
    return object;
}

void *cx_command_create(CxCommand *cmd, CxType type, size_t size)
{
    CxObject *object;

    if (!cmd->cx->initialized) {
        cx_command_fail(cmd, CX_STATUS_BAD_SYSTEM_STATE, "INIT_HCA must come "
                        "first");
    }
    if (cmd->status) {
        return NULL;
    }
    object = cx_object_new(cmd->cx, type, size);
    if (!object) {
        cx_command_fail(cmd, CX_STATUS_LIMIT, "no %s is left",
                        cx_type_name(type));
        return NULL;
    }
    object->uid = cmd->uid;
    for (unsigned i = 0; i < cmd->used_count; i++) {
        cx_object_hold(object, cmd->used[i]);
    }
    CX_SET(create_qp_out, cmd->out, qpn, object->id);
    return object;
}

void *cx_command_target(CxCommand *cmd, CxType type)
{
    uint32_t id = cx_field_get(cmd->in, (CxField)CX_OBJECT_NUMBER);
    CxObject *object = look_up(cmd, type, id);

    if (object && cmd->uid && object->uid != cmd->uid) {
        cx_command_fail(cmd, CX_STATUS_BAD_RESOURCE,
                        "%s 0x%x belongs to the kernel", cx_type_name(type),
                        id);
        return NULL;
    }
    return object;
}

void cx_command_release(CxCommand *cmd, CxObject *object)
{
    if (!object) {
        return;
    }
    if (object->users) {
        cx_command_fail(cmd, CX_STATUS_BAD_RESOURCE_STATE,
                        "%s 0x%x still has %u users",
                        cx_type_name(object->type), object->id, object->users);
        return;
    }
    cx_object_destroy(object);
}

void cx_command_allocate(CxCommand *cmd)
{
    cx_command_create(cmd, cmd->handler->type, sizeof(CxObject));
}

void cx_command_destroy(CxCommand *cmd)
{
    cx_command_release(cmd, cx_command_target(cmd, cmd->handler->type));
}

void cx_command_succeed(CxCommand *cmd)
{
}
