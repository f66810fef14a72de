/* SPDX-License-Identifier: GPL-2.0-only */
/* The command queue: mailboxes, checks common to all commands, dispatch. */
#include "qemu/osdep.h"
#include "qemu/units.h"
#include "cmdif.h"
#include "command.h"
#include "eq.h"

#define INLINE_SIZE 16
#define MAILBOX_SIZE 512
#define MAX_COMMAND_SIZE (256 * MiB)
#define TRANSPORT_PCI 7
#define OWNED_BY_DEVICE 1
/* Tells an injected failure from a refusal in the driver's log. */
#define INJECTED_SYNDROME 0xfa11

typedef struct CxCommandSlot {
    uint8_t type;
    uint8_t reserved0[3];
    uint32_t in_size;
    uint64_t in_mailbox;
    uint8_t in[INLINE_SIZE];
    uint8_t out[INLINE_SIZE];
    uint64_t out_mailbox;
    uint32_t out_size;
    uint8_t token;
    uint8_t reserved1[2];
    uint8_t status;
} CxCommandSlot;

QEMU_BUILD_BUG_ON(sizeof(CxCommandSlot) != BIT(CX_LOG_COMMAND_STRIDE));

/* Follows the data of each mailbox. */
typedef struct CxMailboxLink {
    uint8_t reserved0[48];
    uint64_t next;
    uint32_t number;
    uint8_t reserved1;
    uint8_t token;
    uint8_t signatures[2];
} CxMailboxLink;

typedef enum CxDelivery {
    CX_DELIVERY_OK = 0x00,
    CX_DELIVERY_BAD_INPUT_POINTER = 0x05,
    CX_DELIVERY_BAD_OUTPUT_POINTER = 0x04,
    CX_DELIVERY_BAD_INPUT_LENGTH = 0x07,
    CX_DELIVERY_BAD_OUTPUT_LENGTH = 0x08,
    CX_DELIVERY_BAD_TYPE = 0x10,
} CxDelivery;

typedef struct CxLateCommand {
    unsigned slot;
    int64_t rung;
    uint64_t depth;             /* its place in the longest chain up to it */
} CxLateCommand;

static const CxHandler *const common_tables[] = {
    cx_mkey_handlers, cx_qp_handlers, cx_dct_handlers, cx_rmp_handlers,
    cx_cq_handlers, cx_eq_handlers, cx_umem_handlers, cx_uar_handlers,
    cx_xrq_handlers, cx_memic_handlers,
    cx_resource_handlers, cx_port_handlers, cx_hca_handlers, NULL,
};

static const CxHandler *const ethernet_tables[] = {
    cx_gid_handlers, cx_vport_handlers, cx_steering_handlers,
    cx_netdev_handlers, NULL,
};

static const CxHandler *find_handler(const CxHandler *const *tables,
                                     uint16_t opcode)
{
    for (; *tables; tables++) {
        for (const CxHandler *handler = *tables; handler->run; handler++) {
            if (handler->opcode == opcode) {
                return handler;
            }
        }
    }
    return NULL;
}

static void clear_field(uint8_t *base, CxField field)
{
    if (field.width > 32) {
        memset(base + field.offset / 8, 0, field.width / 8);
    } else {
        cx_field_set(base, field, 0);
    }
}

static void check_reserved_bits(CxCommand *cmd)
{
    const CxHandler *handler = cmd->handler;
    g_autofree uint8_t *rest = g_memdup2(cmd->in, handler->in_size);

    CX_SET(any_in, rest, opcode, 0);
    CX_SET(any_in, rest, uid, 0);
    for (const CxField *f = handler->fields; f && f->width; f++) {
        clear_field(rest, *f);
    }
    for (size_t i = 0; i < handler->in_size; i++) {
        cx_require(cmd, !rest[i], "bit 0x%zx of the input is reserved or is "
                   "not modelled", i * 8 + clz32(rest[i]) - 24);
    }
}

static void check_and_run(CxCommand *cmd)
{
    const CxHandler *handler = cmd->handler;

    if (cmd->in_size < handler->in_size) {
        cx_command_fail(cmd, CX_STATUS_BAD_INPUT_LENGTH,
                        "the input has %zu bytes, not %zu", cmd->in_size,
                        handler->in_size);
        return;
    }
    if (cmd->out_size < handler->out_size) {
        cx_command_fail(cmd, CX_STATUS_BAD_OUTPUT_LENGTH,
                        "the output has %zu bytes, not %zu", cmd->out_size,
                        handler->out_size);
        return;
    }
    check_reserved_bits(cmd);
    if (cmd->uid && cmd->uid != CX_SHARED_UID) {
        cx_command_use(cmd, CX_UCTX, cmd->uid);
    }
    if (!cmd->status) {
        handler->run(cmd);
    }
}

static void execute(CxCommand *cmd)
{
    uint16_t opcode = CX_GET(any_in, cmd->in, opcode);
    CxAdapter *cx = cmd->cx;

    cx->counters.commands++;
    cmd->uid = CX_GET(any_in, cmd->in, uid);
    cmd->handler = find_handler(common_tables, opcode);
    if (!cmd->handler && cx->port.ethernet) {
        cmd->handler = find_handler(ethernet_tables, opcode);
    }
    if (cx->knobs.fail_command && !--cx->knobs.fail_command) {
        cmd->status = CX_STATUS_INTERNAL_ERROR;
        CX_SET(any_out, cmd->out, syndrome, INJECTED_SYNDROME);
        if (cx->knobs.fail_further) {
            cx->knobs.fail_further--;
            cx->knobs.fail_command = 1;
        }
    } else if (!cmd->handler) {
        cmd->status = CX_STATUS_BAD_OPCODE;
        cx_refuse(cx, "command 0x%x is not modelled", opcode);
    } else {
        check_and_run(cmd);
    }
    CX_SET(any_out, cmd->out, status, cmd->status);
}

/* Moves all but the first INLINE_SIZE bytes of a command or of its result. */
static bool copy_mailboxes(CxAdapter *cx, const CxCommandSlot *slot,
                           uint8_t *data, bool output)
{
    uint64_t mailbox = be64_to_cpu(output ? slot->out_mailbox :
                                            slot->in_mailbox);
    size_t size = be32_to_cpu(output ? slot->out_size : slot->in_size);
    uint32_t number = 0;

    for (size_t done = INLINE_SIZE; done < size; done += MAILBOX_SIZE) {
        size_t piece = MIN(size - done, MAILBOX_SIZE);
        CxMailboxLink link;

        if (!cx_peek(cx, mailbox + MAILBOX_SIZE, &link, sizeof(link))) {
            return false;
        }
        if (be32_to_cpu(link.number) != number++ || link.token != slot->token) {
            return cx_refuse(cx, "a mailbox has the wrong number or token");
        }
        if (!(output ? cx_poke(cx, mailbox, data + done, piece) :
                       cx_peek(cx, mailbox, data + done, piece))) {
            return false;
        }
        mailbox = be64_to_cpu(link.next);
    }
    return true;
}

static CxDelivery deliver(CxAdapter *cx, CxCommandSlot *slot)
{
    g_autofree uint8_t *in = NULL;
    g_autofree uint8_t *out = NULL;
    CxCommand cmd = {
        .cx = cx,
        .in_size = be32_to_cpu(slot->in_size),
        .out_size = be32_to_cpu(slot->out_size),
    };

    if (slot->type != TRANSPORT_PCI) {
        return CX_DELIVERY_BAD_TYPE;
    }
    if (cmd.in_size < 8 || cmd.in_size > MAX_COMMAND_SIZE) {
        return CX_DELIVERY_BAD_INPUT_LENGTH;
    }
    if (cmd.out_size < 8 || cmd.out_size > MAX_COMMAND_SIZE) {
        return CX_DELIVERY_BAD_OUTPUT_LENGTH;
    }
    cmd.in = in = g_malloc0(MAX(cmd.in_size, INLINE_SIZE));
    cmd.out = out = g_malloc0(MAX(cmd.out_size, INLINE_SIZE));

    memcpy(in, slot->in, INLINE_SIZE);
    if (!copy_mailboxes(cx, slot, in, false)) {
        return CX_DELIVERY_BAD_INPUT_POINTER;
    }
    execute(&cmd);
    memcpy(slot->out, out, INLINE_SIZE);
    if (!copy_mailboxes(cx, slot, out, true)) {
        return CX_DELIVERY_BAD_OUTPUT_POINTER;
    }
    return CX_DELIVERY_OK;
}

static void run_slot(CxAdapter *cx, unsigned index)
{
    uint64_t address = cx->command_queue + index * sizeof(CxCommandSlot);
    /* The driver polls for the command that creates the command EQ. */
    bool wants_event = cx_event_is_wanted(cx, CX_EVENT_COMMAND);
    CxCommandSlot slot;
    CxDelivery delivery;

    if (!cx_peek(cx, address, &slot, sizeof(slot))) {
        return;
    }
    if (!(slot.status & OWNED_BY_DEVICE)) {
        cx_refuse(cx, "command slot %u was rung but not handed over", index);
        return;
    }
    delivery = deliver(cx, &slot);
    if (delivery) {
        cx_refuse(cx, "command slot %u is malformed (0x%x)", index, delivery);
    }
    slot.status = delivery << 1;
    cx_poke(cx, address + offsetof(CxCommandSlot, out), slot.out, INLINE_SIZE);
    cx_poke(cx, address + offsetof(CxCommandSlot, status), &slot.status, 1);
    if (wants_event) {
        cx_event_command(cx, index);
    }
}

void cx_cmdif_release_due(CxAdapter *cx)
{
    CxLateCommand *late;

    while ((late = g_queue_peek_head(&cx->late_commands))) {
        int64_t due = late->rung + cx->knobs.command_delay_us * SCALE_US;

        if (due > cx_now()) {
            timer_mod_anticipate_ns(cx->command_timer, due);
            return;
        }
        cx->counters.serial_commands = late->depth;
        run_slot(cx, late->slot);
        g_free(g_queue_pop_head(&cx->late_commands));
    }
}

void cx_cmdif_doorbell(CxAdapter *cx, uint32_t slots)
{
    for (; slots; slots &= slots - 1) {
        CxLateCommand *late = g_new(CxLateCommand, 1);

        *late = (CxLateCommand) {
            ctz32(slots), cx_now(), cx->counters.serial_commands + 1,
        };
        g_queue_push_tail(&cx->late_commands, late);
    }
    cx_cmdif_release_due(cx);
}

void cx_cmdif_abandon(CxAdapter *cx)
{
    while (cx->late_commands.length) {
        g_free(g_queue_pop_head(&cx->late_commands));
    }
}

static void command_timer(void *opaque)
{
    cx_cmdif_release_due(opaque);
    cx_fabric_run();
}

void cx_cmdif_init(CxAdapter *cx)
{
    cx->command_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, command_timer, cx);
}

void cx_cmdif_cleanup(CxAdapter *cx)
{
    cx_cmdif_abandon(cx);
    timer_free(cx->command_timer);
}
