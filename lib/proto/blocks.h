/* SPDX-License-Identifier: BSD-2-Clause */
/* A put or get of a list of blocks, as one request. */
#ifndef UCX1_PROTO_BLOCKS_H
#define UCX1_PROTO_BLOCKS_H

#include "proto/types.h"

/* Has it post nothing more, and end with @error once what it has posted has taken effect. */
void blocks_stop(struct ucx1_request *request, int error);

#endif
