// SPDX-License-Identifier: GPL-2.0-only
#include <linux/delay.h>

#include "core/object.h"
#include "wireup/notice.h"

#define FIRST_INTERVAL_MS 20
#define LAST_INTERVAL_MS 1000
/* After this many liveness limits, a host that cannot hear us has timed us out anyway. */
#define LIFETIME_IN_LIMITS 4
#define NOTICE_IDS XA_LIMIT(1, 1 << 20)
#define DRAIN_STEP_MS 10
#define DRAIN_STEPS 100

struct ucx1_notice {
	struct delayed_work work;
	struct ucx1_host *host;
	struct ucx1_packet packet;
	unsigned long deadline;
	unsigned int interval_ms;
	bool finished;
};

static void send_notice(struct ucx1_notice *notice)
{
	struct ucx1_wireup *wireup = notice->host->wireup;

	ucx1_agent_send(wireup, notice->host->route, &notice->packet);
	queue_delayed_work(wireup->workqueue, &notice->work, msecs_to_jiffies(notice->interval_ms));
	notice->interval_ms = min(2 * notice->interval_ms, (unsigned int)LAST_INTERVAL_MS);
}

/* A notice is freed only here, so nobody has to cancel this work while holding the lock. */
static void notice_work(struct work_struct *work)
{
	struct ucx1_notice *notice = container_of(to_delayed_work(work), typeof(*notice), work);
	struct ucx1_wireup *wireup = notice->host->wireup;

	mutex_lock(&wireup->lock);
	if (notice->finished || time_after(jiffies, notice->deadline) ||
	    ucx1_gid_is_deleted(ucx1_route_source(notice->host->route))) {
		cancel_delayed_work(&notice->work);
		xa_erase(&wireup->notices, be32_to_cpu(notice->packet.notice));
		ucx1_host_put(notice->host);
		ucx1_object_free(UCX1_OBJECT_NOTICE, notice);
	} else {
		wireup->counters[UCX1_COUNT_REPEATED]++;
		ucx1_route_revalidate(notice->host->route);
		send_notice(notice);
	}
	mutex_unlock(&wireup->lock);
}

/* The notice may outlive its link and its context. Without memory, it is sent only once. */
void ucx1_notice_post(struct ucx1_host *host, const struct ucx1_packet *packet)
{
	struct ucx1_wireup *wireup = host->wireup;
	struct ucx1_packet once = *packet;
	struct ucx1_notice *notice;
	u32 id;

	notice = ucx1_object_alloc(UCX1_OBJECT_NOTICE, sizeof(*notice));
	if (!notice || xa_alloc_cyclic(&wireup->notices, &id, notice, NOTICE_IDS,
				       &wireup->next_notice, GFP_KERNEL) < 0) {
		ucx1_object_free(UCX1_OBJECT_NOTICE, notice);
		ucx1_agent_send(wireup, host->route, &once);
		return;
	}

	ucx1_host_hold(host);
	notice->host = host;
	notice->packet = *packet;
	notice->packet.notice = cpu_to_be32(id);
	notice->interval_ms = FIRST_INTERVAL_MS;
	notice->deadline = jiffies +
			   msecs_to_jiffies(LIFETIME_IN_LIMITS * ucx1_liveness_limit_ms());
	INIT_DELAYED_WORK(&notice->work, notice_work);
	send_notice(notice);
}

static void finish(struct ucx1_notice *notice)
{
	notice->finished = true;
	mod_delayed_work(notice->host->wireup->workqueue, &notice->work, 0);
}

bool ucx1_notice_ack(struct ucx1_wireup *wireup, const struct ucx1_packet *answer)
{
	struct ucx1_notice *notice = xa_load(&wireup->notices, be32_to_cpu(answer->notice));

	if (!notice || notice->packet.token != answer->token)
		return false;
	finish(notice);
	return true;
}

/* Waits up to a second for the last answers. Flushing the workqueue then frees the notices. */
void ucx1_notice_drain(struct ucx1_wireup *wireup)
{
	struct ucx1_notice *notice;
	unsigned long id;
	int step;

	for (step = 0; step < DRAIN_STEPS; step++) {
		if (xa_empty(&wireup->notices) || !ucx1_port_state(wireup->port).active)
			break;
		msleep(DRAIN_STEP_MS);
	}

	mutex_lock(&wireup->lock);
	xa_for_each(&wireup->notices, id, notice)
		finish(notice);
	mutex_unlock(&wireup->lock);
}
