// SPDX-License-Identifier: BSD-2-Clause
/* Polling the completion ring, and running all that is due. */
#include <sys/epoll.h>

#include "transport/channel.h"
#include "transport/close.h"
#include "transport/credit.h"
#include "transport/dci.h"
#include "transport/endpoint.h"
#include "transport/op.h"
#include "transport/progress.h"
#include "transport/receive.h"
#include "transport/schedule.h"
#include "transport/taglist.h"

#define POLL_BATCH 32
#define RESET_RETRY 5000 /* us */

/* The index after the WQE that a completion reports. */
static HOT_INLINE uint32_t end_of(const struct channel *channel, const struct mlx5_cqe64 *cqe)
{
	uint16_t index = from_be16(cqe->wqe_counter);

	/* The last block can only be a whole WQE, whose size need not be read. */
	if (likely((uint16_t)(index + 1) == (uint16_t)channel->sq.head))
		return channel->sq.head;
	return sq_after(&channel->sq, sq_widen(&channel->sq, index));
}

static OUT_OF_LINE void complete_send(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe)
{
	struct channel *channel = channel_of(worker, cqe);

	if (unlikely(!channel)) {
		worker->cq_free += cqe_queue_id(cqe) == CQE_VOID;
		waitq_wake(worker, &worker->cq_waiters);
	} else if (unlikely(cqe_opcode(cqe) == MLX5_CQE_REQ_ERR)) {
		channel_note_error(worker, channel, cqe);
	} else {
		channel_place_reply(cqe);
		channel_retire(worker, channel, end_of(channel, cqe));
	}
}

static HOT_INLINE int poll_as(struct ucx1_worker *worker, uint32_t limit, bool framed)
{
	uint16_t posted = worker->srq.posted;
	struct mlx5_cqe64 *cqe;
	uint32_t count;

	for (count = 0; count < limit && (cqe = cq_take(&worker->cq)); count++) {
		if (cqe_opcode(cqe) == MLX5_CQE_REQ || cqe_opcode(cqe) == MLX5_CQE_REQ_ERR)
			complete_send(worker, cqe);
		else if (framed)
			taglist_complete(worker, cqe);
		else if (!receive_message(worker, cqe))
			break;
	}
	cq_publish(&worker->cq);
	if (worker->srq.posted != posted)
		srq_publish(&worker->srq);

	if (unlikely(worker->burst >= worker->srq.size * 3 / 4) &&
	    worker->srq.size < worker->receive_limit)
		receive_grow(worker);
	if (count < limit)
		worker->burst = 0;
	return (int)count;
}

static OUT_OF_LINE int poll_cq(struct ucx1_worker *worker, uint32_t limit)
{
	return poll_as(worker, limit, worker_frames(worker));
}

static void deal_with_trouble(struct ucx1_worker *worker)
{
	struct list round;

	/* Dealing with one channel may take others off the list, or put them on. */
	list_init(&round);
	while (!list_empty(&worker->trouble))
		list_move_last(&round, worker->trouble.next);

	while (!list_empty(&round)) {
		struct channel *channel = list_first(&round, struct channel, trouble_entry);

		list_move_last(&worker->trouble, &channel->trouble_entry);
		if (!channel->broken)
			grant_pay(worker, channel);
		else if (!channel->pool)
			ep_fail(channel->owner, failure_of_syndrome(channel->syndrome));
		else if (!timer_running(&worker->reset_timer) && !dci_recover(worker, channel))
			worker_start_timer(worker, &worker->reset_timer, RESET_RETRY);
	}
}

/* Only its running matters. */
static void allow_resets(struct timer *timer)
{
	(void)timer;
}

void progress_init(struct ucx1_worker *worker)
{
	timer_init(&worker->reset_timer, allow_resets);
	timer_init(&worker->shared_timer, dci_check_shared);
}

/* The context has ended, so the adapter holds no buffer and no work will ever complete. */
void progress_wind_up(struct ucx1_worker *worker, int failure)
{
	worker->lost = true;
	worker->quick_proto = NULL;
	timer_stop(&worker->reset_timer);
	timer_stop(&worker->shared_timer);
	ep_fail_all(worker, failure);
	grant_cancel_all(worker);
	taglist_end(worker, failure == FAILURE_CANCELLED ? -ECANCELED : -ENODEV);
	if (worker == worker->root)
		worker->hooks->context_ended(worker);
	for (uint32_t id = 0; id < worker->options.max_queues; id++) {
		if (worker->channels[id])
			channel_break(worker, worker->channels[id]);
	}
	deal_with_trouble(worker);
}

static int take_news(struct ucx1_worker *worker, uint32_t events)
{
	worker->events_seen = events;
	__atomic_store_n(&worker->wakes_seen, __atomic_load_n(&worker->wakes, __ATOMIC_RELAXED),
			 __ATOMIC_RELAXED);
	address_follow(worker);
	ep_read_events(worker);
	worker->hooks->take_news(worker);
	return 1 + (worker->extension ? worker->extension->progress(worker) : 0);
}

/* The worker goes on without a later rail, but not without its first. */
static void lose_rail(struct ucx1_worker *worker)
{
	int failure = worker->device.status->evicted ? UCX1_FAILURE_EVICTED :
						       UCX1_FAILURE_DEVICE_LOST;

	progress_wind_up(worker, failure);
	if (worker != worker->root) {
		/* Its descriptor is ready for good. */
		epoll_ctl(worker->root->poll_fd, EPOLL_CTL_DEL, worker->device.fd, NULL);
		return;
	}
	for (struct ucx1_worker *rail = worker->next_rail; rail; rail = rail->next_rail) {
		device_plain_command(&rail->device, UCX1_IOC(CLOSE));
		progress_wind_up(rail, failure);
	}
}

/* What has arrived is delivered before any endpoint fails. */
static COLD int run_failures(struct ucx1_worker *worker)
{
	/* In this order: once the count is taken as seen, nothing would look again. */
	uint32_t events = __atomic_load_n(worker->events, __ATOMIC_ACQUIRE);
	bool lost = __atomic_load_n(&worker->device.status->lost, __ATOMIC_ACQUIRE);
	int count = 0;

	/* The kernel gives the reason for a queue's errors before it causes them. */
	if (events != worker->events_seen)
		count += take_news(worker, events);
	if (worker->doomed.count || worker->ending.count || lost) {
		close_before_poll(worker);
		count += poll_cq(worker, worker->cq.entries);
		if (!worker->root->starved) {
			ep_fail_doomed(worker);
			close_after_poll(worker);
		}
	}
	if (lost && !worker->lost)
		lose_rail(worker);
	deal_with_trouble(worker);
	return count;
}

static bool has_work_left(const struct ucx1_worker *worker)
{
	return worker->finished.first || !list_empty(&worker->runnable) || worker->doomed.count ||
	       worker->ending.count;
}

static bool has_ended(const struct ucx1_worker *worker)
{
	for_each_rail(rail, worker) {
		if (!rail->lost || has_work_left(rail) || rail->unreported.count)
			return false;
	}
	return true;
}

static OUT_OF_LINE int run_rest(struct ucx1_worker *worker)
{
	int count = 0;

	if (!list_empty(&worker->timers))
		count += timers_run(&worker->timers);
	if (*worker->events != worker->events_seen || worker->doomed.count ||
	    worker->ending.count || !list_empty(&worker->trouble))
		count += run_failures(worker);
	if (worker->finished.first)
		count += op_run_finished(worker);
	if (!list_empty(&worker->runnable))
		count += schedule_run(worker);
	if (worker->unreported.count)
		count += ep_report_failures(worker);
	if (worker->ending.count)
		close_settle_all(worker);
	channel_ring_batch(worker);

	if (has_work_left(worker) || !list_empty(&worker->timers) ||
	    !list_empty(&worker->trouble) || worker->unreported.count || worker->root->lost)
		worker_nudge(worker);
	else
		worker->quiet_at = worker->events_seen;
	if (worker->lost && worker == worker->root && has_ended(worker))
		return device_explain(&worker->device, -ENODEV, "progress", 0);
	return count;
}

/* A completion confirms nothing if the kernel has given the peer up, so its news come first. */
static HOT_INLINE int run_news(struct ucx1_worker *rail)
{
	return likely(*rail->events == rail->events_seen) ? 0 : run_failures(rail);
}

/* Before the root, which runs the callbacks of the work that they finish. */
static OUT_OF_LINE int run_later_rails(struct ucx1_worker *worker)
{
	int count = 0;

	for (struct ucx1_worker *rail = worker->next_rail; rail; rail = rail->next_rail) {
		rail->refused = NULL;
		count += run_news(rail);
		if (cq_ready(&rail->cq))
			count += poll_cq(rail, POLL_BATCH);
		if (!worker_is_quiet(rail))
			count += run_rest(rail);
		rail->refused = NULL;
	}
	return count;
}

static HOT_INLINE int run_all(struct ucx1_worker *worker)
{
	int count, rest;

	worker->in_progress = true;
	worker->refused = NULL;
	count = run_news(worker);
	if (unlikely(worker->next_rail))
		count += run_later_rails(worker);
	if (unlikely(worker_frames(worker)))
		count += poll_cq(worker, POLL_BATCH);
	else
		count += poll_as(worker, POLL_BATCH, false);
	rest = worker_is_quiet(worker) ? 0 : run_rest(worker);
	worker->refused = NULL;
	worker->in_progress = false;

	if (unlikely(worker->starved)) {
		worker->starved = false;
		return fail(-ENOMEM, "there is no memory for a message that has arrived");
	}
	return rest < 0 ? rest : count + rest;
}

/* Whatever progress finds has made the descriptor readable. Otherwise a sleep goes on. */
static OUT_OF_LINE int run_armed(struct ucx1_worker *worker)
{
	int count;

	worker->armed = false;
	count = run_all(worker);
	if (count)
		return count;
	worker->armed = true;
	for_each_rail(rail, worker) {
		if (has_work_left(rail))
			worker_nudge(rail);
	}
	return 0;
}

static OUT_OF_LINE int run(struct ucx1_worker *worker)
{
	WORKER_GUARD(worker);

	if (unlikely(worker->in_progress))
		return fail(-EDEADLK, "a callback may not call progress");
	return unlikely(worker->armed) ? run_armed(worker) : run_all(worker);
}

OUT_OF_LINE int progress_run(struct ucx1_worker *worker)
{
	for (const struct ucx1_worker *rail = worker; rail; rail = rail->next_rail) {
		if (!worker_is_quiet(rail) || cq_ready(&rail->cq))
			return run(worker);
	}
	return 0;
}

/* For a caller that has taken one completion by itself. */
OUT_OF_LINE int progress_go_on(struct ucx1_worker *worker)
{
	int count = run(worker);

	return count < 0 ? count : count + 1;
}

/* Nothing else is finished, so its turn is now. */
static OUT_OF_LINE int run_only_op(struct ucx1_worker *worker, struct channel *channel)
{
	struct op *op = item_op(fifo_pop(&channel->ops));

	worker->in_progress = true;
	op_run_now(worker, op);
	return progress_after_callback(worker);
}

static HOT_INLINE void take_entry(struct ucx1_worker *worker, struct channel *channel, uint32_t end)
{
	channel_move_tail(worker, channel, end);
	cq_advance(&worker->cq);
	cq_publish(&worker->cq);
	worker->refused = NULL;
}

/* For a quiet worker outside its callbacks, whose next completion is a plain one of a send. */
OUT_OF_LINE int progress_take_send(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe)
{
	struct channel *channel = channel_of(worker, cqe);
	struct op *op;
	uint32_t end;

	if (unlikely(!channel || channel_has_waiters(worker, channel)))
		return run(worker);
	end = end_of(channel, cqe);
	if (!channel->ops.first) {
		take_entry(worker, channel, end);
		return progress_after_one(worker);
	}
	op = container_of(channel->ops.first, struct op, node);
	if (op->end != end || channel->shared || op->ep->backlog ||
	    (item_next(&op->node) && item_op(item_next(&op->node))->end == end))
		return run(worker);
	take_entry(worker, channel, end);
	return run_only_op(worker, channel);
}

/* A channel that only owes a grant waits for a completion, which ends a sleep. */
static bool can_mend_channel(const struct ucx1_worker *worker)
{
	for (struct list *entry = worker->trouble.next; entry != &worker->trouble;
	     entry = entry->next) {
		const struct channel *channel = container_of(entry, struct channel, trouble_entry);

		if (channel->broken && !(channel->pool && timer_running(&worker->reset_timer)))
			return true;
	}
	return false;
}

static int arm(struct ucx1_worker *rail)
{
	struct ucx1_ioc_arm cmd = {
		.consumed = rail->cq.consumed,
		.events_seen = rail->events_seen,
	};
	int err;

	if (has_work_left(rail) || cq_ready(&rail->cq) || !list_empty(&rail->batch) ||
	    __atomic_load_n(rail->events, __ATOMIC_RELAXED) != rail->events_seen ||
	    can_mend_channel(rail) || ep_can_report(rail))
		return -EBUSY;
	if (rail->lost && rail != rail->root)
		return 0;

	cmd.timeout_ms = timers_sleep_ms(&rail->timers);
	err = device_command(&rail->device, UCX1_IOC(ARM), &cmd, sizeof(cmd));
	/* Progress has yet to hear of that loss. */
	if (err == -ENODEV && rail != rail->root)
		return -EBUSY;
	return err ? device_explain(&rail->device, err, "arming the worker", 0) : 0;
}

EXPORT int ucx1_worker_arm(struct ucx1_worker *worker)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker);

	for (struct ucx1_worker *rail = worker; rail && !err; rail = rail->next_rail)
		err = arm(rail);
	if (err)
		return err;
	/* So that the next progress call finds out whether the sleep is over. */
	worker->armed = false;
	worker_nudge(worker);
	worker->armed = true;
	return 0;
}
