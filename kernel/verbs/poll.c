// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polling the device's CQ. ib_alloc_cq() would do it for us, but could not be
 * made to catch up before a QP goes, nor to run without a completion.
 */
#include "compat.h"
#include "verbs/private.h"

#define POLL_WEIGHT (4 * UCX1_VERBS_BATCH)

/* Returns how many completions there were. */
static int poll_batch(struct ucx1_verbs_context *vctx)
{
	int i, count = 0;

	lockdep_assert_held(&vctx->lock);
	if (!vctx->broken)
		count = ib_poll_cq(vctx->cq, UCX1_VERBS_BATCH, vctx->completions);

	for (i = 0; i < count; i++) {
		const struct ib_wc *wc = &vctx->completions[i];

		if (wc->wr_id & UCX1_VERBS_RECEIVE) {
			vctx->receives_posted--;
			ucx1_verbs_report_receive(wc->qp->qp_context, wc);
		} else {
			ucx1_verbs_send_completed(wc->qp->qp_context, wc);
		}
	}
	return count;
}

/* All under the lock, so that a request to poll can come before it or after, but not amid. */
static int run_poller(struct irq_poll *poller, int budget)
{
	struct ucx1_verbs_context *vctx = container_of(poller, typeof(*vctx), poller);
	bool more = true;
	int done;

	spin_lock(&vctx->lock);
	for (done = 0; more && done < budget; done += UCX1_VERBS_BATCH)
		more = poll_batch(vctx) == UCX1_VERBS_BATCH;
	more |= ucx1_verbs_resume(vctx);
	more |= ucx1_verbs_refill(vctx);

	if (!more) {
		irq_poll_complete(poller);
		if (!vctx->broken &&
		    ib_req_notify_cq(vctx->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
			irq_poll_sched(poller);
		ucx1_verbs_watch_receives(vctx);
	}
	spin_unlock(&vctx->lock);
	return more ? budget : 1;
}

static enum hrtimer_restart refill_due(struct hrtimer *timer)
{
	irq_poll_sched(&container_of(timer, struct ucx1_verbs_context, refill_timer)->poller);
	return HRTIMER_NORESTART;
}

static void interrupted(struct irq_work *work)
{
	irq_poll_sched(&container_of(work, struct ucx1_verbs_context, interrupt)->poller);
}

/*
 * Soft-RoCE calls this from a thread, holding the CQ's lock. A softirq raised there
 * waits for ksoftirqd. That gathers a burst, but is slow if the process is waiting.
 */
void ucx1_verbs_handle_completion(struct ib_cq *cq, void *data)
{
	struct ucx1_verbs_context *vctx = data;

	if (in_task() && READ_ONCE(vctx->ctx) && !ucx1_verbs_process_is_behind(vctx))
		irq_work_queue(&vctx->interrupt);
	else
		irq_poll_sched(&vctx->poller);
}

/* The poller first runs, and arms the CQ, when a queue connects. */
void ucx1_verbs_init_polling(struct ucx1_verbs_context *vctx)
{
	irq_poll_init(&vctx->poller, POLL_WEIGHT, run_poller);
	init_irq_work(&vctx->interrupt, interrupted);
	hrtimer_setup(&vctx->refill_timer, refill_due, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

void ucx1_verbs_stop_polling(struct ucx1_verbs_context *vctx)
{
	irq_poll_disable(&vctx->poller);
	/* The poller counts as done a little before it is. */
	spin_lock_bh(&vctx->lock);
	spin_unlock_bh(&vctx->lock);
	hrtimer_cancel(&vctx->refill_timer);
}

/* Handles every completion that the CQ has now, however fast new ones come. */
void ucx1_verbs_drain(struct ucx1_verbs_context *vctx)
{
	int left, count = UCX1_VERBS_BATCH;

	for (left = vctx->cq->cqe; left > 0 && count == UCX1_VERBS_BATCH; left -= count) {
		spin_lock_bh(&vctx->lock);
		count = poll_batch(vctx);
		/* For what else follows from a completion. */
		if (count > 0)
			irq_poll_sched(&vctx->poller);
		spin_unlock_bh(&vctx->lock);
		cond_resched();
	}
}
