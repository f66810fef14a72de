/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints that wait: their lines, their parked work, and who goes next. */
#ifndef UCX1_TRANSPORT_SCHEDULE_H
#define UCX1_TRANSPORT_SCHEDULE_H

#include "transport/types.h"

void waitq_init(struct waitq *waitq);
void waitq_dissolve(struct ucx1_worker *worker, struct waitq *waitq);

static inline bool waitq_empty(const struct waitq *waitq)
{
	return list_empty(&waitq->waiters);
}

/* Its resource may be there now. */
static inline void waitq_wake(struct ucx1_worker *worker, struct waitq *waitq)
{
	if (likely(waitq_empty(waitq)) || !list_empty(&waitq->runnable_entry))
		return;
	list_move_last(&worker->runnable, &waitq->runnable_entry);
	worker_nudge(worker);
}

static inline bool is_served_from(const struct ucx1_ep *ep, const struct waitq *waitq)
{
	return ep->worker->serving == ep && ep->worker->serving_from == waitq;
}

/* Whether others have waited longer for the resource. */
static inline bool must_queue(const struct ucx1_ep *ep, const struct waitq *waitq)
{
	return !waitq_empty(waitq) && !is_served_from(ep, waitq);
}

/* Whether earlier work waits, which new work must not overtake. */
static inline bool ep_has_line(const struct ucx1_ep *ep)
{
	return ep->backlog && ep->backlog->line.first && ep->worker->serving != ep;
}

/* For the library's own work. After a close, ep_check() lets only what is in line pass. */
static inline bool ep_may_bypass_line(const struct ucx1_ep *ep)
{
	return (!ep->backlog || !ep->backlog->line.first) && !(ep->flags & EP_CLOSING);
}

static inline bool ep_has_parked(const struct ucx1_ep *ep)
{
	return ep->backlog && ep->backlog->parked_count;
}

struct backlog *ep_backlog(struct ucx1_ep *ep);
void ep_trim_backlog(struct ucx1_ep *ep);
void ep_end_backlog(struct ucx1_ep *ep, int status);
int ep_refuse(struct ucx1_ep *ep, struct waitq *blocker);
int ep_join_line(struct ucx1_ep *ep, struct ucx1_pending *item);
bool ep_leave_line(struct ucx1_ep *ep, struct ucx1_pending *item);
void ep_wake(struct ucx1_ep *ep);
void ep_wake_for_parked(struct ucx1_ep *ep);
int schedule_run(struct ucx1_worker *worker);

#endif
