/* SPDX-License-Identifier: BSD-2-Clause */
/* Active messages of any size. */
#ifndef UCX1_PROTO_ACTIVE_H
#define UCX1_PROTO_ACTIVE_H

#include "proto/proto.h"

bool active_arrive(struct incoming *message);
void active_run_handler(struct incoming *message);

#endif
