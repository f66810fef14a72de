// SPDX-License-Identifier: BSD-2-Clause
#include "transport/credit.h"
#include "transport/endpoint.h"
#include "transport/flush.h"
#include "transport/op.h"
#include "transport/post.h"
#include "transport/schedule.h"

#define ITEMS_PER_TURN 16
#define TURNS_PER_RUN 256

void waitq_init(struct waitq *waitq)
{
	list_init(&waitq->waiters);
	list_init(&waitq->runnable_entry);
}

/* The waiters will find out anew what they lack. */
void waitq_dissolve(struct ucx1_worker *worker, struct waitq *waitq)
{
	while (!waitq_empty(waitq))
		list_move_last(&worker->ready.waiters, waitq->waiters.next);
	list_remove(&waitq->runnable_entry);
	waitq_wake(worker, &worker->ready);

	if (worker->serving_from == waitq)
		worker->serving_from = &worker->ready;
	if (worker->blocker == waitq)
		worker->blocker = &worker->ready;
}

static void end_pause(struct timer *timer)
{
	ep_wake_for_parked(container_of(timer, struct backlog, pause)->ep);
}

/* Makes one if there is none. NULL without memory. */
struct backlog *ep_backlog(struct ucx1_ep *ep)
{
	struct backlog *backlog = ep->backlog;

	if (backlog)
		return backlog;
	backlog = freelist_get(&ep->worker->spare_backlogs, sizeof(*backlog));
	if (!backlog)
		return NULL;

	*backlog = (struct backlog) { .ep = ep };
	list_init(&backlog->wait_entry);
	list_init(&backlog->parked);
	timer_init(&backlog->pause, end_pause);
	timer_init(&backlog->credit_timer, credit_repeat);
	timer_init(&backlog->deadline, ep_deadline_passed);
	ep->backlog = backlog;
	ep->worker->backlog_count++;
	return backlog;
}

static void free_backlog(struct ucx1_ep *ep)
{
	list_remove(&ep->backlog->wait_entry);
	freelist_put(&ep->worker->spare_backlogs, ep->backlog);
	ep->backlog = NULL;
	ep->worker->backlog_count--;
}

/* Frees the backlog if nothing is left in it. */
void ep_trim_backlog(struct ucx1_ep *ep)
{
	struct backlog *backlog = ep->backlog;

	if (!backlog || ep->worker->serving == ep || backlog->line.first || backlog->parked_count ||
	    timer_running(&backlog->pause) || timer_running(&backlog->credit_timer) ||
	    timer_running(&backlog->deadline))
		return;
	/* The count of refusals is needed again if the work now on its way comes back. */
	if (!backlog->refusals || !ep_busy(ep))
		free_backlog(ep);
}

/* Ends all that waits, in order. */
void ep_end_backlog(struct ucx1_ep *ep, int status)
{
	struct backlog *backlog = ep->backlog;
	struct ucx1_worker *worker = ep->worker;
	struct ucx1_pending *item;

	if (!backlog)
		return;

	while (!list_empty(&backlog->parked)) {
		struct parked *parked = list_first(&backlog->parked, struct parked, entry);

		list_remove(&parked->entry);
		while ((item = fifo_pop(&parked->ops)))
			ep_finish_after_work(ep, item, status);
		freelist_put(&worker->spare_parked, parked);
	}
	while ((item = fifo_pop(&backlog->line)))
		ep_finish_after_work(ep, item, status);

	ep->waiting = 0;
	timer_stop(&backlog->pause);
	timer_stop(&backlog->credit_timer);
	timer_stop(&backlog->deadline);
	free_backlog(ep);
}

/* Returns -EAGAIN. Without a @blocker, whoever ends the wait calls ep_wake(). */
int ep_refuse(struct ucx1_ep *ep, struct waitq *blocker)
{
	struct ucx1_worker *worker = ep->worker;

	worker->refused = ep;
	worker->blocker = blocker;
	worker->info.no_resource++;
	return -EAGAIN;
}

/* Has its waiting work tried in the next progress call. */
void ep_wake(struct ucx1_ep *ep)
{
	struct ucx1_worker *worker = ep->worker;

	if (!ep->backlog || !list_empty(&ep->backlog->wait_entry))
		return;
	list_move_last(&worker->ready.waiters, &ep->backlog->wait_entry);
	waitq_wake(worker, &worker->ready);
}

/* For parked work that can go now: it may hold the very thing that the line waits for. */
void ep_wake_for_parked(struct ucx1_ep *ep)
{
	if (ep->backlog)
		list_remove(&ep->backlog->wait_entry);
	ep_wake(ep);
}

int ep_join_line(struct ucx1_ep *ep, struct ucx1_pending *item)
{
	struct backlog *backlog = ep_backlog(ep);

	if (!backlog)
		return fail_memory();
	item->internal[2] = NULL;
	fifo_push(&backlog->line, item);
	ep->waiting += !item_op(item);
	ep->fast = NULL;
	ep_mark_dirty(ep);
	ep_wake(ep);
	return 0;
}

EXPORT int ucx1_ep_queue(struct ucx1_ep *ep, struct ucx1_pending *pending)
{
	WORKER_GUARD(ep_worker(ep));
	int err = ep_check(ep);

	if (err)
		return err;
	if (ep->flags & EP_CLOSING)
		return fail_handle("endpoint");
	if (!pending || !pending->resume)
		return fail_null("the item or its resume function");

	/* Nothing comes free outside progress, so a refusal still stands. */
	if (ep->stage == STAGE_FAILED || ep->worker->refused != ep) {
		err = post_probe(ep);
		if (err != -EAGAIN)
			return err ?: fail(-EBUSY, "the operation need not wait; try it again");
	}
	err = ep_join_line(ep, pending);
	pending->internal[2] = pending;
	return err;
}

/* Moves @only, or else all of the program's own items, from the line to @taken. */
static void take_from_line(struct ucx1_ep *ep, const struct ucx1_pending *only, struct fifo *taken)
{
	struct ucx1_pending *item;
	struct fifo kept = {};

	if (!ep->backlog)
		return;
	while ((item = fifo_pop(&ep->backlog->line)))
		fifo_push((only ? item == only : item_is_programs(item)) ? taken : &kept, item);
	ep->backlog->line = kept;
	for (item = taken->first; item; item = item_next(item))
		ep->waiting--;

	/* What stays may not need what the others waited for. */
	if (ep->worker->refused == ep)
		ep->worker->refused = NULL;
	ep_wake_for_parked(ep);
}

/* False if the item was not in line. */
bool ep_leave_line(struct ucx1_ep *ep, struct ucx1_pending *item)
{
	struct fifo taken = {};

	take_from_line(ep, item, &taken);
	return taken.first;
}

EXPORT int ucx1_ep_purge(struct ucx1_ep *ep, void (*take)(struct ucx1_pending *pending, void *arg),
			 void *arg)
{
	WORKER_GUARD(ep_worker(ep));
	struct ucx1_pending *item;
	struct fifo taken = {};
	int count = 0, err = ep_check(ep);

	if (err)
		return err;
	take_from_line(ep, NULL, &taken);
	for (; (item = fifo_pop(&taken)); count++) {
		if (take)
			take(item, arg);
	}
	return count;
}

/* Returns 0 if the first in line has left it. */
static int resume_first(struct ucx1_ep *ep)
{
	struct ucx1_worker *worker = ep->worker;
	struct ucx1_pending *item = fifo_pop(&ep->backlog->line);
	int err;

	ep->waiting -= !item_op(item);
	/* An item that says -EAGAIN for reasons of its own is simply asked again. */
	worker->refused = NULL;
	err = item_op(item) ? marker_post(item_op(item)) : item->resume(item, 0);
	if (err != -EAGAIN)
		return 0;
	if (worker->refused != ep)
		worker->blocker = &worker->ready;

	if (ep->stage == STAGE_FAILED) {
		item_finish(worker, item, ep_error(ep));
		return 0;
	}
	fifo_insert(&ep->backlog->line, NULL, item);
	ep->waiting += !item_op(item);
	ep->fast = NULL;
	return -EAGAIN;
}

/* Returns how much went. Leaves in *@next where the endpoint waits now, if anywhere. */
static int take_turn(struct ucx1_ep *ep, struct waitq **next)
{
	struct ucx1_worker *worker = ep->worker;
	int count;

	*next = NULL;
	for (count = 0; count < ITEMS_PER_TURN; count++) {
		int err;

		if (ep_has_parked(ep) && ep->stage == STAGE_READY)
			err = post_replay(ep);
		else if (ep->backlog && ep->backlog->line.first)
			err = resume_first(ep);
		else
			return count;
		if (err) {
			*next = err == -EAGAIN ? worker->blocker : NULL;
			return count;
		}
	}
	*next = worker->serving_from;
	return count;
}

/* Serves the first waiter. False if the resource has run out again. */
static bool serve_first(struct ucx1_worker *worker, int *count)
{
	struct backlog *backlog = list_first(&worker->serving_from->waiters, struct backlog,
					     wait_entry);
	struct ucx1_ep *ep = backlog->ep;
	uint64_t operations = ep_operations(ep);
	struct waitq *next;
	int done;

	list_remove(&backlog->wait_entry);
	worker->serving = ep;
	done = take_turn(ep, &next);
	worker->serving = NULL;
	*count += done;

	if (!ep->backlog)
		return true;
	if (!next) {
		list_remove(&ep->backlog->wait_entry);
		ep_trim_backlog(ep);
		return true;
	}
	/* One that got nothing keeps its place. An item may send much and still stay in line. */
	if (next == worker->serving_from && next != &worker->ready && !done &&
	    ep_operations(ep) == operations)
		list_move_after(&next->waiters, &ep->backlog->wait_entry);
	else
		list_move_last(&next->waiters, &ep->backlog->wait_entry);
	if (next == &worker->ready)
		waitq_wake(worker, next);
	return next != worker->serving_from || done == ITEMS_PER_TURN;
}

int schedule_run(struct ucx1_worker *worker)
{
	int count = 0, turns = TURNS_PER_RUN;

	while (turns && !list_empty(&worker->runnable)) {
		struct waitq *waitq = list_first(&worker->runnable, struct waitq, runnable_entry);
		bool more = true;

		list_remove(&waitq->runnable_entry);
		worker->serving_from = waitq;
		for (; more && turns && !waitq_empty(worker->serving_from); turns--)
			more = serve_first(worker, &count);
		if (more)
			waitq_wake(worker, worker->serving_from);
	}
	worker->serving_from = NULL;
	return count;
}
