/* SPDX-License-Identifier: GPL-2.0-only */
/* Remote hosts: one record, route and liveness clock, however many endpoints lead there. */
#ifndef UCX1_WIREUP_HOST_H
#define UCX1_WIREUP_HOST_H

#include "wireup/agent.h"
#include "wireup/liveness.h"

/* The whole address is the key, so a forged address cannot alter the record of a real host. */
struct ucx1_host_key {
	u64 epoch;
	struct ucx1_ioc_location location;
	u32 qpn;
	/* The GID of ours that the host talks to. */
	union ib_gid own_gid;
	u64 own_gid_index;
};

struct ucx1_host {
	struct ucx1_host_key key;
	struct rhash_head node;
	struct ucx1_wireup *wireup;
	struct ucx1_route *route;
	struct ucx1_liveness liveness;
	unsigned int users;
	u64 token; /* random; a genuine answer echoes it */
	ktime_t probed_at;
	u32 probe, answered; /* the numbers of the last probe sent, and of the last answered */
	u32 round_trip_us;

	/* session.c watches a host while it has sessions. */
	u32 id;
	struct list_head sessions; /* peers */
	struct list_head watched_entry;
	struct delayed_work check_work;
	bool check_active; /* @check_work is queued or running, and holds a reference */
	u32 shortest_ms; /* of the sessions' own timeouts; 0 if it has to be recomputed */
};

extern const struct rhashtable_params ucx1_host_params;

static inline u32 ucx1_now_ms(void)
{
	return ktime_to_ms(ktime_get());
}

static inline void ucx1_host_hold(struct ucx1_host *host)
{
	host->users++;
}

struct ucx1_host *ucx1_host_find(struct ucx1_wireup *wireup, const struct ib_gid_attr *own,
				 const struct ucx1_ioc_identity *identity);
struct ucx1_host *ucx1_host_get(struct ucx1_wireup *wireup, const struct ib_gid_attr *own,
				const struct ucx1_ioc_identity *identity);
void ucx1_host_put(struct ucx1_host *host);
void ucx1_host_set_address(struct ucx1_host *host, struct ucx1_packet *packet);
void ucx1_host_heard(struct ucx1_host *host);
void ucx1_host_probe(struct ucx1_host *host);
void ucx1_host_answered(struct ucx1_host *host, u32 probe);
void ucx1_host_sample_rtt(struct ucx1_host *host, ktime_t start);
u32 ucx1_host_silence_ms(const struct ucx1_host *host);
bool ucx1_host_is_overdue(const struct ucx1_host *host);

#endif
