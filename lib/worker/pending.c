// SPDX-License-Identifier: BSD-2-Clause
#include "worker/pending.h"

static enum item_kind kind_of(const struct ucx1_pending *item)
{
	return (uintptr_t)item->internal[2];
}

/* The statistics page does not count markers. */
static void count(struct ucx1_ep *ep, const struct ucx1_pending *item, int change)
{
	ep->conn->stats->waiting += kind_of(item) == ITEM_MARKER ? 0 : change;
}

OUT_OF_LINE void ep_mark_dirty(struct ucx1_ep *ep)
{
	if (ep_has_failed(ep))
		return;
	bitmap_add(&ep->worker->dirty, ep_index(ep));
	ep_set_direct(ep, ep->state == EP_OPEN && !ep->pending.first);
}

OUT_OF_LINE int ep_admit_slowly(struct ucx1_ep *ep)
{
	ep_mark_dirty(ep);
	return ep->pending.first && !conn_is_served(ep->conn) ? conn_refuse(ep->conn, NULL) : 0;
}

OUT_OF_LINE int ep_await_slowly(struct ucx1_ep *ep, bool pair)
{
	struct conn *conn = ep->conn;
	int err = 0;

	if (conn_has_failed(conn))
		return conn_explain(conn);
	if (pair || conn->state == CONN_IDLE)
		err = conn->rail->transport->start(conn, pair);
	if (err || (conn->state == CONN_READY && (!pair || conn->paired)))
		return err;
	return conn_refuse(conn, NULL);
}

static struct ucx1_pending *last_urgent(const struct ucx1_ep *ep)
{
	struct ucx1_pending *last = NULL, *item = ep->pending.first;

	for (; item && kind_of(item) == ITEM_URGENT; item = item_next(item))
		last = item;
	return last;
}

/* The endpoint has not failed. */
OUT_OF_LINE void ep_enqueue(struct ucx1_ep *ep, struct ucx1_pending *item, enum item_kind kind)
{
	item->internal[2] = (void *)(uintptr_t)kind;
	if (kind == ITEM_URGENT)
		fifo_insert(&ep->pending, last_urgent(ep), item);
	else
		fifo_push(&ep->pending, item);
	count(ep, item, 1);
	ep_mark_dirty(ep);
	ep->conn->queued = true;
	if (kind == ITEM_URGENT)
		conn_wake_anew(ep->conn);
	else
		conn_wake(ep->conn);
}

EXPORT int ucx1_ep_queue(struct ucx1_ep *ep, struct ucx1_pending *pending)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);
	struct conn *conn;

	if (err)
		return err;
	if (ep->state != EP_OPEN)
		return fail_handle("endpoint");
	if (!pending || !pending->resume)
		return fail_null("the item or its resume function");
	conn = ep->conn;
	/* Nothing comes free outside progress, so a refusal still stands. */
	if (conn_has_failed(conn) || conn->rail->refused != conn) {
		err = ep_admit(ep) ?: conn->rail->transport->probe(conn);
		if (err != -EAGAIN)
			return err ?: fail(-EBUSY, "the operation need not wait; try it again");
	}
	ep_enqueue(ep, pending, ITEM_PROGRAM);
	return 0;
}

/* Moves @only, or else all of the program's own items, from the queue to @taken. */
static void take(struct ucx1_ep *ep, const struct ucx1_pending *only, struct fifo *taken)
{
	struct ucx1_pending *item;
	struct fifo kept = {};

	if (!ep->pending.first)
		return;
	while ((item = fifo_pop(&ep->pending))) {
		bool goes = only ? item == only : kind_of(item) == ITEM_PROGRAM;

		fifo_push(goes ? taken : &kept, item);
		count(ep, item, -goes);
	}
	ep->pending = kept;
	if (ep->conn->rail->refused == ep->conn)
		ep->conn->rail->refused = NULL;
	conn_wake_anew(ep->conn);
}

/* False if the item was not in the queue. */
bool ep_dequeue(struct ucx1_ep *ep, struct ucx1_pending *item)
{
	struct fifo taken = {};

	take(ep, item, &taken);
	return taken.first;
}

EXPORT int ucx1_ep_purge(struct ucx1_ep *ep, void (*give)(struct ucx1_pending *pending, void *arg),
			 void *arg)
{
	WORKER_GUARD(ep_worker(ep));
	struct ucx1_pending *item;
	struct fifo taken = {};
	int given = 0, err = ep_check(ep);

	if (err)
		return err;
	take(ep, NULL, &taken);
	for (; (item = fifo_pop(&taken)); given++) {
		if (give)
			give(item, arg);
	}
	return given;
}

/* The connection is writable. */
int ep_resume_first(struct ucx1_ep *ep)
{
	struct ucx1_pending *item = fifo_pop(&ep->pending);

	ep->conn->queued = !!item;
	if (!item)
		return NOTHING_QUEUED;
	count(ep, item, -1);
	if (item->resume(item, 0) != -EAGAIN)
		return 0;
	if (ep_has_failed(ep)) {
		loop_finish(&ep->worker->group.loop, item, conn_error(ep->conn));
		return 0;
	}
	fifo_insert(&ep->pending, kind_of(item) == ITEM_URGENT ? NULL : last_urgent(ep), item);
	count(ep, item, 1);
	ep_set_direct(ep, false);
	return -EAGAIN;
}

/* The connection has failed. Markers go on to wait for what the adapter still holds. */
void ep_end_pending(struct ucx1_ep *ep, int error)
{
	struct ucx1_pending *item;

	while ((item = fifo_pop(&ep->pending))) {
		count(ep, item, -1);
		if (kind_of(item) == ITEM_MARKER)
			item->resume(item, error);
		else
			loop_finish(&ep->worker->group.loop, item, error);
	}
}
