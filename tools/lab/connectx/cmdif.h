/* SPDX-License-Identifier: GPL-2.0-only */
/* The command queue: mailboxes, checks common to all commands, dispatch. */
#ifndef CONNECTX_CMDIF_H
#define CONNECTX_CMDIF_H

#include "adapter.h"

#define CX_LOG_COMMAND_SLOTS 5
#define CX_LOG_COMMAND_STRIDE 6

void cx_cmdif_init(CxAdapter *cx);
void cx_cmdif_cleanup(CxAdapter *cx);
void cx_cmdif_doorbell(CxAdapter *cx, uint32_t slots);
void cx_cmdif_release_due(CxAdapter *cx);
/* The commands that are waiting will never complete. */
void cx_cmdif_abandon(CxAdapter *cx);

#endif
