/* SPDX-License-Identifier: BSD-2-Clause */
/* Failing an endpoint: ending its work, once, and saying why. */
#ifndef UCX1_WORKER_FAILURE_H
#define UCX1_WORKER_FAILURE_H

#include "worker/types.h"

void worker_tell_loss(struct ucx1_worker *worker, unsigned int failure);
void ep_lose_work(struct ucx1_ep *ep);
void ep_drop_socket(struct ucx1_ep *ep);
void ep_shut(struct ucx1_ep *ep, unsigned int failure, enum ucx1_ioc_ending how);
void ep_announce_failure(struct ucx1_ep *ep);
void ep_fail(struct ucx1_ep *ep, unsigned int failure);
bool worker_can_report(const struct ucx1_worker *worker);
int worker_report_failures(struct ucx1_worker *worker);

/* Whether the last of its messages have arrived, and are yet to be delivered. */
static inline bool ep_is_draining(const struct ucx1_ep *ep)
{
	return (ep->conn->status & UCX1_ENDPOINT_DRAINED) && ep->conn->state != CONN_DEAF;
}

/* A peer that closes once it has the last message may outrun its adapter's acknowledgment. */
static inline bool ep_peer_has_closed(const struct ucx1_ep *ep)
{
	return conn_error(ep->conn) == -ESHUTDOWN;
}

#endif
