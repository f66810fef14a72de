// SPDX-License-Identifier: BSD-2-Clause
/*
 * Resetting a DCI, and what becomes of the work in it.
 *
 * A receiver that is not ready has taken nothing from the refused WQE on, and a
 * DCI works in order. So that work, and only that, can safely be sent again.
 */
#include "transport/channel.h"
#include "transport/dci.h"
#include "transport/endpoint.h"
#include "transport/op.h"
#include "transport/schedule.h"

#define FIRST_PAUSE 1000U /* us */
#define PAUSE_DOUBLINGS 7

static struct ucx1_ep *owner_of_tail(const struct channel *dci)
{
	return dci->shared ? item_op(dci->ops.first)->ep : dci->owner;
}

/* Moves the WQE at @index, with its operations, to the end of @taken. */
static bool take_wqe(struct ucx1_worker *worker, struct channel *dci, uint32_t index,
		     struct list *taken)
{
	struct parked *parked = freelist_get(&worker->spare_parked, sizeof(*parked));
	const uint8_t *wqe = sq_at(&dci->sq, index);
	size_t skip = (1UL + wqe_vector_segments(wqe + WQE_SEGMENT)) * WQE_SEGMENT;
	struct op *op;

	if (!parked)
		return false;
	parked->ops = (struct fifo) {};
	parked->stamp = NULL;
	parked->control = wqe_get_control(wqe);
	parked->control.flags &= ~MLX5_WQE_CTRL_CQ_UPDATE;
	parked->body_size = (size_t)wqe_get_segments(wqe) * WQE_SEGMENT - skip;
	memcpy(parked->body, wqe + skip, parked->body_size);
	while ((op = channel_take_op(dci, sq_after(&dci->sq, index))))
		fifo_push(&parked->ops, &op->node);

	list_init(&parked->entry);
	list_move_last(taken, &parked->entry);
	return true;
}

/* Newest first, so that it all ends up in order before what was parked already. */
static void give_back(struct channel *dci, struct list *taken)
{
	while (!list_empty(taken)) {
		struct parked *parked = container_of(taken->prev, struct parked, entry);
		struct ucx1_ep *ep = dci->shared ? item_op(parked->ops.first)->ep : dci->owner;

		list_move_after(&ep->backlog->parked, &parked->entry);
		ep->backlog->parked_count++;
		ep->waiting++;
		ep->fast = NULL;
		ep_wake_for_parked(ep);
	}
}

/* Leaves in the DCI what it has no memory for. */
static void requeue(struct ucx1_worker *worker, struct channel *dci)
{
	struct list taken;

	list_init(&taken);
	while (!sq_idle(&dci->sq)) {
		struct ucx1_ep *ep = owner_of_tail(dci);
		uint32_t next = sq_after(&dci->sq, dci->sq.tail);
		struct op *op;

		if (ep->stage == STAGE_FAILED) {
			while ((op = channel_take_op(dci, next)))
				item_finish(worker, &op->node, ep_error(ep));
		} else if (ep_backlog(ep) && take_wqe(worker, dci, dci->sq.tail, &taken)) {
			worker->info.requeued++;
		} else {
			break;
		}
		worker->cq_free += (int32_t)(next - dci->sq.tail);
		dci->sq.tail = next;
	}
	give_back(dci, &taken);
}

/* The pause doubles while the receiver takes nothing, so a stopped one costs few resets. */
static void pause_sender(struct ucx1_ep *ep, bool advanced)
{
	struct backlog *backlog = ep->backlog;

	if (!backlog)
		return;
	if (advanced)
		backlog->refusals = 0;
	worker_start_timer(ep->worker, &backlog->pause,
			   FIRST_PAUSE << smaller(backlog->refusals++, PAUSE_DOUBLINGS));
}

static void fail_work(struct ucx1_worker *worker, struct channel *dci, enum failure failure)
{
	struct ucx1_ep *culprit = owner_of_tail(dci);
	struct op *op;

	/* All are marked first, so that what waited behind posted work ends behind it. */
	ep_fail(culprit, failure);
	for (op = item_op(dci->ops.first); op; op = item_op(item_next(&op->node)))
		ep_fail(op->ep, FAILURE_SHARED_DCI);

	while ((op = channel_take_op(dci, dci->sq.head)))
		item_finish(worker, &op->node, ep_error(op->ep));
}

/* Between the kernel's word and a failure of the DCI, work that is only late can still end. */
#define SHARED_PATIENCE 1000000 /* us */

/* A failed endpoint's work may wait a minute for an answer, and holds up all behind it. */
void dci_watch_shared(struct ucx1_worker *worker)
{
	if (!timer_running(&worker->shared_timer))
		worker_start_timer(worker, &worker->shared_timer, SHARED_PATIENCE);
}

void dci_check_shared(struct timer *timer)
{
	struct ucx1_worker *worker = container_of(timer, struct ucx1_worker, shared_timer);

	for (uint32_t id = 0; id < worker->options.max_queues; id++) {
		struct channel *dci = worker->channels[id];
		struct op *first = dci && dci->shared ? item_op(dci->ops.first) : NULL, *op = first;

		while (op && !ep_peer_is_gone(op->ep))
			op = item_op(item_next(&op->node));
		if (op && op == first)
			channel_break(worker, dci);
		else if (op)
			dci_watch_shared(worker);
	}
}

/* False if the kernel wants to be asked again later. */
bool dci_recover(struct ucx1_worker *worker, struct channel *dci)
{
	int err = device_object_command(&worker->device, UCX1_IOC(RESET_DCI), dci->id);
	struct dci_pool *pool = dci->pool;

	if (err == -EAGAIN)
		return false;
	worker->info.dci_resets++;
	channel_collect(worker, dci);

	if (dci->syndrome == MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR && !sq_idle(&dci->sq)) {
		struct ucx1_ep *refused = owner_of_tail(dci);
		bool advanced = !dci->shared && dci->sq.tail != dci->borrowed_at;

		requeue(worker, dci);
		pause_sender(refused, advanced);
	}
	if (!sq_idle(&dci->sq))
		fail_work(worker, dci, failure_of_syndrome(dci->syndrome));

	if (err) {
		dci_destroy(worker, dci);
	} else {
		if (dci->owner)
			dci_release(dci->owner);
		channel_rewind(worker, dci);
	}
	waitq_wake(worker, &pool->waiters);
	return true;
}
