/* SPDX-License-Identifier: BSD-2-Clause */
/* Markers: operations that carry no data, and stand for a place in an endpoint's order. */
#ifndef UCX1_TRANSPORT_FLUSH_H
#define UCX1_TRANSPORT_FLUSH_H

#include "transport/types.h"

struct op *marker_create(struct ucx1_ep *ep, enum op_kind kind, struct ucx1_completion *completion);
void marker_start(struct op *op);
int marker_post(struct op *op);
int ep_confirm(struct ucx1_ep *ep, struct ucx1_completion *completion);
bool ep_has_waiting_work(const struct ucx1_ep *ep);
bool ep_has_work(const struct ucx1_ep *ep);
void ep_finish_after_work(struct ucx1_ep *ep, struct ucx1_pending *item, int status);

#endif
