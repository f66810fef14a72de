// SPDX-License-Identifier: GPL-2.0-only
#include <linux/random.h>

#include "core/object.h"
#include "wireup/host.h"

const struct rhashtable_params ucx1_host_params = {
	.key_len = sizeof(struct ucx1_host_key),
	.key_offset = offsetof(struct ucx1_host, key),
	.head_offset = offsetof(struct ucx1_host, node),
	.automatic_shrinking = true,
};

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

/* Looks up the host of the context that has this @identity, and takes no reference. */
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
		ucx1_host_hold(host);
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

void ucx1_host_set_address(struct ucx1_host *host, struct ucx1_packet *packet)
{
	packet->from.epoch = cpu_to_be64(host->wireup->epoch);
	packet->to.epoch = cpu_to_be64(host->key.epoch);
	packet->token = cpu_to_be64(host->token);
	ucx1_agent_set_source(host->wireup, ucx1_route_source(host->route), packet);
}

void ucx1_host_heard(struct ucx1_host *host)
{
	ucx1_liveness_heard(&host->liveness, ucx1_now_ms(), get_random_u8());
}

u32 ucx1_host_silence_ms(const struct ucx1_host *host)
{
	return ucx1_now_ms() - host->liveness.heard;
}

/* A single unanswered probe does not count, because it may only just have been sent. */
bool ucx1_host_is_overdue(const struct ucx1_host *host)
{
	return host->liveness.probes > 1;
}

void ucx1_host_sample_rtt(struct ucx1_host *host, ktime_t start)
{
	host->round_trip_us = clamp_t(s64, ktime_us_delta(ktime_get(), start), 1, U32_MAX);
}

void ucx1_host_answered(struct ucx1_host *host, u32 probe)
{
	if (probe != host->probe || probe == host->answered)
		return;
	host->answered = probe;
	ucx1_host_sample_rtt(host, host->probed_at);
}

void ucx1_host_probe(struct ucx1_host *host)
{
	struct ucx1_packet packet = { .type = UCX1_PACKET_PROBE };

	host->probe = (host->probe + 1) & UCX1_NUMBER_MAX;
	host->probed_at = ktime_get();
	packet.number = cpu_to_be32(host->probe);
	ucx1_host_set_address(host, &packet);
	ucx1_agent_send(host->wireup, host->route, &packet);
	host->wireup->counters[UCX1_COUNT_PROBES]++;
}
