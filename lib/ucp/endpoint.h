/* SPDX-License-Identifier: BSD-2-Clause */
/* Making endpoints, and reporting their failure. */
#ifndef UCX1_UCP_ENDPOINT_H
#define UCX1_UCP_ENDPOINT_H

#include "ucp/types.h"

struct ucp_ep *endpoint_for_reply(struct ucp_worker *worker, struct ucx1_ep *inner);
void endpoint_lost_work(void *worker, int error);
void endpoint_free(struct ucp_ep *ep);
void endpoints_free_all(struct ucp_worker *worker);

#endif
