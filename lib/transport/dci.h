/* SPDX-License-Identifier: BSD-2-Clause */
/* Lending DCIs to endpoints, and putting a failed one back to work. */
#ifndef UCX1_TRANSPORT_DCI_H
#define UCX1_TRANSPORT_DCI_H

#include "transport/schedule.h"

static inline bool dci_is_shared(const struct ucx1_ep *ep)
{
	return ep->worker->options.dci_policy == UCX1_DCI_RAND && ep->pool != GRANT_POOL;
}

static HOT_INLINE bool dci_is_idle(const struct channel *dci)
{
	return sq_idle(&dci->sq) && !dci->broken;
}

/* While the pool can grow, a DCI is left to an endpoint that is tied to it. */
static HOT_INLINE bool dci_is_spare(const struct dci_pool *pool, const struct channel *dci)
{
	return pool->count == pool->limit || !dci->owner || !dci->owner->unconfirmed;
}

/* The pool's DCIs in turn. It has at least one. */
static HOT_INLINE struct channel *dci_next(struct dci_pool *pool)
{
	if (++pool->cursor >= pool->count)
		pool->cursor = 0;
	return pool->dcis[pool->cursor];
}

static HOT_INLINE void dci_lend(struct channel *dci, struct ucx1_ep *ep)
{
	if (dci->owner) {
		dci->owner->channel = NULL;
		dci->owner->fast = NULL;
	}
	dci->owner = ep;
	dci->shown->borrower = ep->handle;
	dci->borrowed_at = dci->sq.head;
	dci->pool->refused = false;
	ep->channel = dci;
	ep->dci = dci->id;
	ep->flags |= EP_HAD_DCI;
}

/*
 * The usual case of dci_acquire(), for endpoints that send in turn: nobody
 * waits, and the first DCI tried is idle and has a lease. It is lent for one
 * WQE; an endpoint that goes on sending gets more from the general path.
 */
static HOT_INLINE struct channel *dci_borrow_quickly(struct ucx1_ep *ep)
{
	const uint16_t needed = EP_QUICK | EP_HAD_DCI;
	struct ucx1_worker *worker = ep->worker;
	struct dci_pool *pool;
	struct channel *dci;

	if (ep->channel || ep->backlog || ep->stage != STAGE_READY ||
	    (ep->flags & (needed | EP_RC | EP_HELD | EP_FENCE | EP_CLOSING)) != needed ||
	    ((ep->flags & EP_MAY_MOVE) && ep_operations(ep) >= worker->options.rc_threshold))
		return NULL;

	pool = &worker->pools[ep->pool];
	if (!pool->count || !waitq_empty(&pool->waiters) || pool->refused)
		return NULL;
	dci = ep->unconfirmed ? worker->channels[ep->dci] : dci_next(pool);
	if (!dci || dci->pool != pool || !dci_is_idle(dci) || !waitq_empty(&dci->claimants) ||
	    dci->lease_end - dci->sq.head <= WQE_MAX_BLOCKS ||
	    !(ep->unconfirmed || dci_is_spare(pool, dci))) {
		/* It keeps its turn, or tied endpoints would crowd the others. */
		if (!ep->unconfirmed)
			pool->cursor = (pool->cursor ?: pool->count) - 1;
		return NULL;
	}

	dci_lend(dci, ep);
	dci->fast_end = dci->sq.head + 1;
	ep->fast = dci;
	return dci;
}

void dci_init_pools(struct ucx1_worker *worker);
int dci_acquire(struct ucx1_ep *ep);
void dci_release(struct ucx1_ep *ep);
void dci_limit_fast_path(const struct ucx1_worker *worker, struct channel *dci);
void dci_destroy(struct ucx1_worker *worker, struct channel *dci);
void dci_watch_shared(struct ucx1_worker *worker);
void dci_check_shared(struct timer *timer);
bool dci_recover(struct ucx1_worker *worker, struct channel *dci);

#endif
