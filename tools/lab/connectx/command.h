/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What command handlers are made of.  A handler states its requirements one
 * after another; the first that fails decides the status, and the handler
 * changes nothing once there is one.
 */
#ifndef CONNECTX_COMMAND_H
#define CONNECTX_COMMAND_H

#include "adapter.h"
#include "ifc.h"

typedef enum CxStatus {
    CX_STATUS_OK = 0x00,
    CX_STATUS_INTERNAL_ERROR = 0x01,
    CX_STATUS_BAD_OPCODE = 0x02,
    CX_STATUS_BAD_PARAMETER = 0x03,
    CX_STATUS_BAD_SYSTEM_STATE = 0x04,
    CX_STATUS_BAD_RESOURCE = 0x05,
    CX_STATUS_LIMIT = 0x08,
    CX_STATUS_BAD_RESOURCE_STATE = 0x09,
    CX_STATUS_NO_RESOURCES = 0x0f,
    CX_STATUS_BAD_QP_STATE = 0x10,
    CX_STATUS_BAD_INPUT_LENGTH = 0x50,
    CX_STATUS_BAD_OUTPUT_LENGTH = 0x51,
} CxStatus;

/* Objects with this owner may be used by every user context. */
#define CX_SHARED_UID 0xffff

typedef struct CxCommand CxCommand;

typedef struct CxHandler {
    uint16_t opcode;
    const char *name;
    size_t in_size;
    size_t out_size;
    void (*run)(CxCommand *cmd);
    /* Beside opcode and uid, only these may be non-zero. */
    const CxField *fields;
    CxType type;                /* for handlers that serve several */
} CxHandler;

struct CxCommand {
    CxAdapter *cx;
    const CxHandler *handler;
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
    uint16_t uid;
    CxStatus status;
    CxObject *used[CX_MAX_HELD];
    unsigned used_count;
};

#define CX_FIELDS(...) ((const CxField[]) { __VA_ARGS__, { } })

#define CX_HANDLER(op, layout, ...) {                   \
    .opcode = MLX5_CMD_OP_##op, .name = #op,            \
    .in_size = CX_SIZE(layout##_in), __VA_ARGS__        \
}

/* Commands on one object carry its number in the same place. */
#define CX_OBJECT_NUMBER CX_FIELD(destroy_qp_in, qpn)

#define CX_DESTROYER(op, layout, object_type)                           \
    CX_HANDLER(op, layout, .run = cx_command_destroy,                   \
               .type = object_type, .fields = CX_FIELDS(CX_OBJECT_NUMBER))

/* Returns false. */
bool cx_command_fail(CxCommand *cmd, CxStatus status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
#define cx_require(cmd, condition, ...)                                 \
    ((void)((condition) ||                                              \
            cx_command_fail(cmd, CX_STATUS_BAD_PARAMETER, __VA_ARGS__)))

/* An object that the one being created will keep from being destroyed. */
void *cx_command_use(CxCommand *cmd, CxType type, uint32_t id);
/* Creates the object and reports its number, unless the command has failed. */
void *cx_command_create(CxCommand *cmd, CxType type, size_t size);
/* The object that the command is about. */
void *cx_command_target(CxCommand *cmd, CxType type);
/* Destroys the object, if there is one, unless it is in use. */
void cx_command_release(CxCommand *cmd, CxObject *object);

/* Whole handlers.  The first two go by the handler's type. */
void cx_command_allocate(CxCommand *cmd);
void cx_command_destroy(CxCommand *cmd);
/* For queries whose true answer is zero. */
void cx_command_succeed(CxCommand *cmd);

/* Each table ends with an empty entry. */
extern const CxHandler cx_hca_handlers[];
extern const CxHandler cx_port_handlers[];
extern const CxHandler cx_resource_handlers[];
extern const CxHandler cx_uar_handlers[];
extern const CxHandler cx_umem_handlers[];
extern const CxHandler cx_mkey_handlers[];
extern const CxHandler cx_eq_handlers[];
extern const CxHandler cx_cq_handlers[];
extern const CxHandler cx_rmp_handlers[];
extern const CxHandler cx_xrq_handlers[];
extern const CxHandler cx_memic_handlers[];
extern const CxHandler cx_qp_handlers[];
extern const CxHandler cx_dct_handlers[];
/* For an Ethernet port only. */
extern const CxHandler cx_gid_handlers[];
extern const CxHandler cx_vport_handlers[];
extern const CxHandler cx_steering_handlers[];
extern const CxHandler cx_netdev_handlers[];

#endif
