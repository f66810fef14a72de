/* SPDX-License-Identifier: BSD-2-Clause */
/* Listeners, and the connection requests that they bring. */
#ifndef UCX1_UCP_LISTENER_H
#define UCX1_UCP_LISTENER_H

#include "ucp/types.h"

struct ucp_conn_request {
	struct ucx1_conn_request *inner;
	struct ucp_worker *worker; /* the listener's */
	struct list entry;
	struct socket_ends ends;
	uint64_t client_id;
};

static inline void conn_request_free(struct ucp_conn_request *request)
{
	list_remove(&request->entry);
	free(request);
}

void listeners_destroy_all(struct ucp_worker *worker);

#endif
