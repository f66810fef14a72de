/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies of messages that an endpoint takes while it does not know how they will go. */
#ifndef UCX1_WORKER_PARK_H
#define UCX1_WORKER_PARK_H

#include "worker/types.h"

int ep_park(struct ucx1_ep *ep, const struct send *send);

/* A listener's answer may take the endpoint to shared memory, where the caller moves first. */
static HOT_INLINE bool ep_must_park(const struct ucx1_ep *ep)
{
	const struct conn *conn = ep->conn;

	return conn->state != CONN_READY && (conn->state == CONN_DIALLING ||
					     (conn->state == CONN_ACCEPTING && conn->rail->local));
}

#endif
