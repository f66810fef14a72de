/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections that wait for a resource, and whose turn is next. */
#ifndef UCX1_TRANSPORT_SCHEDULE_H
#define UCX1_TRANSPORT_SCHEDULE_H

#include "transport/transport.h"

void waitq_init(struct waitq *waitq);
void waitq_dissolve(struct rail *rail, struct waitq *waitq);
void conn_wake(struct conn *conn);
void conn_wake_anew(struct conn *conn);
int rail_schedule(struct rail *rail);

static inline bool waitq_empty(const struct waitq *waitq)
{
	return list_empty(&waitq->waiters);
}

/* Its resource may be free now. */
static inline void waitq_wake(struct rail *rail, struct waitq *waitq)
{
	if (likely(waitq_empty(waitq)) || !list_empty(&waitq->runnable_entry))
		return;
	list_add_last(&rail->runnable, &waitq->runnable_entry);
	loop_nudge(&rail->group->loop);
}

static inline bool conn_is_served(const struct conn *conn)
{
	return conn->rail->serving == conn;
}

static inline bool is_served_from(const struct conn *conn, const struct waitq *waitq)
{
	return conn_is_served(conn) && conn->rail->serving_from == waitq;
}

/* Whether others have waited longer for the resource. */
static inline bool must_queue(const struct conn *conn, const struct waitq *waitq)
{
	return !waitq_empty(waitq) && !is_served_from(conn, waitq);
}

/* Returns -EAGAIN. Without a @blocker, whoever ends the wait calls conn_wake(). */
static inline int conn_refuse(struct conn *conn, struct waitq *blocker)
{
	conn->rail->refused = conn;
	conn->rail->blocker = blocker;
	conn->rail->info.no_resource++;
	return -EAGAIN;
}

#endif
