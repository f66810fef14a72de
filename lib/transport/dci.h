/* SPDX-License-Identifier: BSD-2-Clause */
/* Lending DCIs to endpoints, and putting a failed one back to work. */
#ifndef UCX1_TRANSPORT_DCI_H
#define UCX1_TRANSPORT_DCI_H

#include "transport/types.h"

static inline bool dci_is_shared(const struct ucx1_ep *ep)
{
	return ep->worker->options.dci_policy == UCX1_DCI_RAND && ep->pool != GRANT_POOL;
}

void dci_init_pools(struct ucx1_worker *worker);
int dci_acquire(struct ucx1_ep *ep);
void dci_release(struct ucx1_ep *ep);
void dci_limit_fast_path(const struct ucx1_worker *worker, struct channel *dci);
void dci_destroy(struct ucx1_worker *worker, struct channel *dci);
bool dci_recover(struct ucx1_worker *worker, struct channel *dci);

#endif
