/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of ucx1_inspect.h, for UCX1_PORT_LOCAL. */
#ifndef UCX1_LOCAL_INSPECT_H
#define UCX1_LOCAL_INSPECT_H

#include <uapi/ucx1_inspect.h>

#include "core/context.h"

int ucx1_local_list_contexts(struct ucx1_ioc_list_contexts *cmd);
int ucx1_local_list_endpoints(struct ucx1_ioc_list_endpoints *cmd);
u32 ucx1_local_count_endpoints(struct ucx1_context *ctx);
struct ucx1_context *ucx1_local_get_context(u32 id);

#endif
