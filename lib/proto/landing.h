/* SPDX-License-Identifier: BSD-2-Clause */
/* Bytes that came in messages reach a dma-buf by a get that the worker makes from itself. */
#ifndef UCX1_PROTO_LANDING_H
#define UCX1_PROTO_LANDING_H

#include "proto/types.h"

void landing_start(struct ucx1_request *receive, int error);

#endif
