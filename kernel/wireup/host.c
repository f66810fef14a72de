// SPDX-License-Identifier: GPL-2.0-only
/* Other hosts: one record, and one stream of probes, however many endpoints lead there. */
#include <linux/moduleparam.h>
#include <linux/random.h>

#include "core/object.h"
#include "core/trace.h"
#include "wireup/private.h"

#define MAX_LIMIT_MS 3600000

static unsigned int liveness_ms = 60000;

static int set_limit(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, UCX1_MIN_PEER_TIMEOUT_MS, MAX_LIMIT_MS);
}

static const struct kernel_param_ops limit_ops = {
	.set = set_limit,
	.get = param_get_uint,
};

module_param_cb(liveness_ms, &limit_ops, &liveness_ms, 0644);
MODULE_PARM_DESC(liveness_ms, "Give up a silent host after this many ms (200 to 3600000)");

const struct rhashtable_params ucx1_host_params = {
	.key_len = sizeof(struct ucx1_host_key),
	.key_offset = offsetof(struct ucx1_host, key),
	.head_offset = offsetof(struct ucx1_host, node),
	.automatic_shrinking = true,
};

unsigned int ucx1_liveness_limit_ms(void)
{
	return READ_ONCE(liveness_ms);
}

u32 ucx1_peer_timeout_ms(const struct ucx1_context *ctx)
{
	return min_not_zero(ctx->params.peer_timeout_ms, ucx1_liveness_limit_ms());
}

static void check_host(struct work_struct *work);

static u32 now_ms(void)
{
	return ktime_to_ms(ktime_get());
}

static struct ucx1_host_key make_key(const struct ib_gid_attr *own,
				     const struct ucx1_ioc_identity *identity)
{
	return (struct ucx1_host_key) {
		.epoch = identity->epoch,
		.location = identity->location,
		.qpn = identity->control_qpn,
		.own_gid = own->gid,
		.own_gid_index = own->index,
	};
}

/* The host of the context with this @identity. */
struct ucx1_host *ucx1_host_find(struct ucx1_wireup *wireup, const struct ib_gid_attr *own,
				 const struct ucx1_ioc_identity *identity)
{
	struct ucx1_host_key key = make_key(own, identity);

	return rhashtable_lookup_fast(&wireup->hosts, &key, ucx1_host_params);
}

struct ucx1_host *ucx1_host_get(struct ucx1_wireup *wireup, const struct ib_gid_attr *own,
				const struct ucx1_ioc_identity *identity)
{
	struct ucx1_host *host = ucx1_host_find(wireup, own, identity);
	int err;

	if (ucx1_gid_is_deleted(own))
		return ERR_PTR(-ENETUNREACH);
	if (host) {
		host->users++;
		return host;
	}

	host = ucx1_object_alloc(UCX1_OBJECT_HOST, sizeof(*host));
	if (!host)
		return ERR_PTR(-ENOMEM);
	host->key = make_key(own, identity);
	host->wireup = wireup;
	host->users = 1;
	host->token = get_random_u64();
	INIT_LIST_HEAD(&host->sessions);
	INIT_DELAYED_WORK(&host->check_work, check_host);

	host->route = ucx1_route_create(&wireup->router, own, &host->key.location, host->key.qpn);
	if (IS_ERR(host->route)) {
		err = PTR_ERR(host->route);
		goto err_free;
	}
	err = -ENOMEM;
	if (rhashtable_insert_fast(&wireup->hosts, &host->node, ucx1_host_params))
		goto err_route;
	return host;

err_route:
	ucx1_route_put(host->route);
err_free:
	ucx1_object_free(UCX1_OBJECT_HOST, host);
	return ERR_PTR(err);
}

void ucx1_host_put(struct ucx1_host *host)
{
	if (--host->users)
		return;
	rhashtable_remove_fast(&host->wireup->hosts, &host->node, ucx1_host_params);
	ucx1_route_put(host->route);
	ucx1_object_free(UCX1_OBJECT_HOST, host);
}

void ucx1_host_heard(struct ucx1_host *host)
{
	ucx1_liveness_heard(&host->liveness, now_ms(), get_random_u8());
}

u32 ucx1_host_silence_ms(const struct ucx1_host *host)
{
	return now_ms() - host->liveness.heard;
}

/* One probe without an answer may only just have been sent. */
bool ucx1_host_is_overdue(const struct ucx1_host *host)
{
	return host->liveness.probes > 1;
}

static u32 own_timeout(const struct ucx1_peer *peer)
{
	return peer->key.directory->ctx->params.peer_timeout_ms ?: U32_MAX;
}

/* The least patient session sets the pace of the probes. */
static u32 shortest_limit(struct ucx1_host *host)
{
	struct ucx1_peer *peer;

	if (!host->shortest_ms) {
		host->shortest_ms = U32_MAX;
		list_for_each_entry(peer, &host->sessions, host_entry)
			host->shortest_ms = min(host->shortest_ms, own_timeout(peer));
	}
	return min(host->shortest_ms, ucx1_liveness_limit_ms());
}

static void schedule_check(struct ucx1_host *host)
{
	mod_delayed_work(host->wireup->workqueue, &host->check_work,
			 msecs_to_jiffies(shortest_limit(host) / UCX1_LIVENESS_TICKS));
}

void ucx1_host_watch(struct ucx1_host *host, struct ucx1_peer *peer)
{
	bool first = list_empty(&host->sessions);
	bool hastens = first || own_timeout(peer) < shortest_limit(host);

	peer->watched_at = now_ms();
	list_add_tail(&peer->host_entry, &host->sessions);
	if (first) {
		ucx1_host_heard(host);
		host->id = ++host->wireup->last_host_id;
		list_add_tail(&host->watched_entry, &host->wireup->watched_hosts);
		host->users += !host->checked;
		host->checked = true;
	}
	if (hastens) {
		host->shortest_ms = own_timeout(peer);
		schedule_check(host);
	}
}

void ucx1_host_unwatch(struct ucx1_host *host, struct ucx1_peer *peer)
{
	list_del(&peer->host_entry);
	if (list_empty(&host->sessions)) {
		list_del(&host->watched_entry);
		mod_delayed_work(host->wireup->workqueue, &host->check_work, 0);
	}
	if (own_timeout(peer) == host->shortest_ms && host->shortest_ms != U32_MAX)
		host->shortest_ms = 0;
}

void ucx1_host_fail(struct ucx1_host *host, enum ucx1_ioc_failure reason)
{
	struct ucx1_peer *peer, *next;

	trace_ucx1_host_fail(&host->key.location, reason);
	host->users++;
	list_for_each_entry_safe(peer, next, &host->sessions, host_entry)
		ucx1_peer_fail(peer, reason, UCX1_FAILURE_NONE);
	ucx1_host_put(host);
}

void ucx1_host_address(struct ucx1_host *host, struct ucx1_packet *packet)
{
	packet->from.epoch = cpu_to_be64(host->wireup->epoch);
	packet->to.epoch = cpu_to_be64(host->key.epoch);
	packet->token = cpu_to_be64(host->token);
	ucx1_wireup_sign(host->wireup, ucx1_route_source(host->route), packet);
}

void ucx1_host_time_trip(struct ucx1_host *host, ktime_t start)
{
	host->round_trip_us = clamp_t(s64, ktime_us_delta(ktime_get(), start), 1, U32_MAX);
}

void ucx1_host_answered(struct ucx1_host *host, u32 probe)
{
	if (probe != host->probe || probe == host->answered)
		return;
	host->answered = probe;
	ucx1_host_time_trip(host, host->probed_at);
}

void ucx1_host_probe(struct ucx1_host *host)
{
	struct ucx1_packet packet = { .type = UCX1_PACKET_PROBE };

	host->probe = (host->probe + 1) & UCX1_NUMBER_MAX;
	host->probed_at = ktime_get();
	packet.number = cpu_to_be32(host->probe);
	ucx1_host_address(host, &packet);
	ucx1_wireup_send(host->wireup, host->route, &packet);
	host->wireup->counters[UCX1_COUNT_PROBES]++;
}

/* A host that was only cut off may still hold its side, so that one is told. */
static void give_up_sessions(struct ucx1_host *host, u32 now)
{
	u32 silence = now - host->liveness.heard;
	struct ucx1_peer *peer, *next;

	list_for_each_entry_safe(peer, next, &host->sessions, host_entry) {
		bool answered = peer->session->shake.peer_serial;

		if (!ucx1_liveness_is_dead(&host->liveness, min(silence, now - peer->watched_at),
					   ucx1_peer_timeout_ms(peer->key.directory->ctx)))
			continue;
		ucx1_peer_fail(peer, answered ? UCX1_FAILURE_HOST_SILENT : UCX1_FAILURE_NO_ANSWER,
			       UCX1_FAILURE_HOST_SILENT);
	}
	if (list_empty(&host->sessions))
		trace_ucx1_host_fail(&host->key.location, UCX1_FAILURE_HOST_SILENT);
}

/* Takes the lock. */
static void check_host(struct work_struct *work)
{
	struct ucx1_host *host = container_of(to_delayed_work(work), struct ucx1_host, check_work);
	struct ucx1_wireup *wireup = host->wireup;
	u32 now;

	mutex_lock(&wireup->lock);
	now = now_ms();
	if (!list_empty(&host->sessions) &&
	    ucx1_liveness_is_dead(&host->liveness, now - host->liveness.heard,
				  shortest_limit(host)))
		give_up_sessions(host, now);

	if (list_empty(&host->sessions)) {
		cancel_delayed_work(&host->check_work);
		host->checked = false;
		ucx1_host_put(host);
	} else {
		if (ucx1_liveness_probe(&host->liveness, now, shortest_limit(host)))
			ucx1_host_probe(host);
		schedule_check(host);
	}
	mutex_unlock(&wireup->lock);
}
