/* SPDX-License-Identifier: BSD-2-Clause */
/* Markers: operations that carry no data, and stand for a place in an endpoint's order. */
#ifndef UCX1_TRANSPORT_FLUSH_H
#define UCX1_TRANSPORT_FLUSH_H

#include "transport/types.h"

int marker_post(struct op *op);
int ep_confirm(struct ucx1_ep *ep, struct ucx1_completion *completion);
void ep_finish_close(struct ucx1_ep *ep, int status);
void ep_finish_after_work(struct ucx1_ep *ep, struct ucx1_pending *item, int status);

#endif
