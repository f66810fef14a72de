// SPDX-License-Identifier: BSD-2-Clause
#include "transport/schedule.h"

#define ITEMS_PER_TURN 16
#define TURNS_PER_RUN 256

void waitq_init(struct waitq *waitq)
{
	list_init(&waitq->waiters);
	list_init(&waitq->runnable_entry);
}

/* The waiters will find out anew what they lack. */
void waitq_dissolve(struct rail *rail, struct waitq *waitq)
{
	while (!waitq_empty(waitq))
		list_move_last(&rail->ready.waiters, waitq->waiters.next);
	list_remove(&waitq->runnable_entry);
	waitq_wake(rail, &rail->ready);
	if (rail->serving_from == waitq)
		rail->serving_from = &rail->ready;
	if (rail->blocker == waitq)
		rail->blocker = &rail->ready;
}

/* Has its queued work tried in the next progress call, unless that waits for a resource. */
void conn_wake(struct conn *conn)
{
	if (!list_empty(&conn->wait_entry) || conn_has_failed(conn))
		return;
	list_add_last(&conn->rail->ready.waiters, &conn->wait_entry);
	waitq_wake(conn->rail, &conn->rail->ready);
}

/* For when other work has come to the front, which may not need what the last one lacked. */
void conn_wake_anew(struct conn *conn)
{
	list_remove(&conn->wait_entry);
	conn_wake(conn);
}

/* Returns how much went. Leaves in *@next where the connection waits now, if anywhere. */
static int take_turn(struct conn *conn, struct waitq **next)
{
	struct rail *rail = conn->rail;
	int count, err = 0;

	for (count = 0; count < ITEMS_PER_TURN; count++) {
		rail->refused = NULL;
		err = rail->transport->resume(conn);
		if (err == NOTHING_QUEUED && conn->ep)
			err = rail->group->callbacks->writable(conn);
		if (err)
			break;
	}
	/* An item that says -EAGAIN for reasons of its own is simply asked again. */
	if (err == -EAGAIN)
		*next = rail->refused == conn ? rail->blocker : &rail->ready;
	else
		*next = err ? NULL : rail->serving_from;
	return count;
}

/* Serves the first waiter. False if the resource has run out again. */
static bool serve_first(struct rail *rail, int *count)
{
	struct conn *conn = list_first(&rail->serving_from->waiters, struct conn, wait_entry);
	uint64_t operations = conn_operations(conn);
	struct waitq *next;
	int done;

	list_remove(&conn->wait_entry);
	rail->serving = conn;
	done = take_turn(conn, &next);
	rail->serving = NULL;
	*count += done;
	if (!next || conn_has_failed(conn)) {
		list_remove(&conn->wait_entry);
		return true;
	}
	/* One that got nothing keeps its place. An item may send much and still stay queued. */
	if (next == rail->serving_from && next != &rail->ready && !done &&
	    conn_operations(conn) == operations)
		list_move_after(&next->waiters, &conn->wait_entry);
	else
		list_move_last(&next->waiters, &conn->wait_entry);
	if (next == &rail->ready)
		waitq_wake(rail, next);
	return next != rail->serving_from || done == ITEMS_PER_TURN;
}

int rail_schedule(struct rail *rail)
{
	int count = 0, turns = TURNS_PER_RUN;

	while (turns && !list_empty(&rail->runnable)) {
		struct waitq *waitq = list_first(&rail->runnable, struct waitq, runnable_entry);
		bool more = true;

		list_remove(&waitq->runnable_entry);
		rail->serving_from = waitq;
		for (; more && turns && !waitq_empty(rail->serving_from); turns--)
			more = serve_first(rail, &count);
		if (more)
			waitq_wake(rail, rail->serving_from);
	}
	rail->serving_from = NULL;
	rail->refused = NULL;
	return count;
}
