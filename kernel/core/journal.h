/* SPDX-License-Identifier: GPL-2.0-only */
/* The latest connects and failures, for those who ask afterwards or follow along. */
#ifndef UCX1_CORE_JOURNAL_H
#define UCX1_CORE_JOURNAL_H

#include <uapi/ucx1_inspect.h>

#include "core/context.h"

/* The caller fills in what has happened, and to which endpoint and peer. */
void ucx1_journal_context(struct ucx1_context *ctx, struct ucx1_ioc_journal_entry *entry);
void ucx1_journal_memlock(struct ucx1_context *ctx);
void ucx1_journal_port(struct ucx1_port *port, bool active);
int ucx1_journal_read(struct ucx1_ioc_read_journal *cmd);
void ucx1_journal_exit(void);

#endif
