/* SPDX-License-Identifier: BSD-2-Clause */
/* Listeners, and the connection requests that they bring. */
#ifndef UCX1_UCP_LISTENER_H
#define UCX1_UCP_LISTENER_H

#include "ucp/types.h"

struct ucp_worker *conn_request_worker(const struct ucp_conn_request *request);
ucs_status_t conn_request_accept(struct ucp_conn_request *request, struct ucp_ep *ep);
void listeners_destroy_all(struct ucp_worker *worker);

#endif
