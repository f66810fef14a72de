/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Wireup's objects. ucx1_wireup.lock guards all of them, and every function
 * declared here expects it held unless its comment says otherwise.
 *
 *   wireup       one per port
 *     host       another GID with this module behind it; probed while it has sessions
 *     notice     a packet that is repeated until it is noted
 *     directory  one per context
 *       peer       another context, with a session link once it is used
 *         endpoint   with a pair link, an RC link, both or neither; once it has failed,
 *                    ending.c keeps it with its peer for as long as that matters
 */
#ifndef UCX1_WIREUP_PRIVATE_H
#define UCX1_WIREUP_PRIVATE_H

#include <linux/rhashtable.h>

#include "core/queue.h"
#include "wireup/liveness.h"
#include "wireup/route.h"
#include "wireup/wireup.h"

struct ucx1_wireup {
	struct ucx1_port *port;
	struct ucx1_control *control;
	struct ucx1_router router;
	struct workqueue_struct *workqueue;
	struct mutex lock; /* see above */
	u64 epoch;
	u16 lid; /* that peers know the port by */
	struct xarray directories; /* by context id */
	struct rhashtable hosts;
	struct rhashtable peers;
	struct list_head watched_hosts; /* in order of their ids */
	u32 last_host_id;
	struct xarray notices;
	u32 next_notice;
	struct ratelimit_state stranger_limit;
	u64 counters[UCX1_WIREUP_COUNTERS];
};

/* All of it is the key, so a false address cannot spoil the record of a true one. */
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
	struct list_head sessions; /* peers */
	struct list_head watched_entry;
	struct ucx1_liveness liveness;
	struct delayed_work check_work;
	bool checked; /* that work is queued or running, and is one of the users */
	u32 shortest_ms; /* of its sessions' own timeouts; 0 if that has to be worked out */
	unsigned int users;
	u64 token;
	ktime_t probed_at;
	u32 probe, answered; /* the numbers of the last ones */
	u32 round_trip_us;
	u32 id; /* while it is watched */
};

struct ucx1_directory {
	struct ucx1_context *ctx;
	struct ucx1_wireup *wireup;
	struct xarray endpoints; /* by index */
	struct xarray generations; /* by index: how often it has been used */
	struct list_head peers;
	struct list_head idle_peers; /* kept for their count alone, oldest first */
	struct list_head events; /* endpoints */
	struct list_head dead_links;
	struct work_struct reap_work;
	struct list_head cut_off; /* endpoints, until their deadlines */
	struct delayed_work drain_work;
	u64 token; /* the last one given */
	u32 serial;
	u32 own_number;
	u32 peer_count;
	u32 rc_count;
	u32 half_open;
	bool stopped;
};

struct ucx1_peer_key {
	struct ucx1_directory *directory;
	struct ucx1_host *host;
	u64 cookie;
	u64 context;
};

struct ucx1_peer {
	struct ucx1_peer_key key;
	struct rhash_head node;
	struct list_head directory_entry;
	struct list_head host_entry; /* while it has a session */
	struct xarray endpoints; /* by ucx1_endpoint.key */
	struct xarray ending; /* failed endpoints, by the serial of the other end's pair link */
	struct list_head leftovers; /* claimable endpoints of ended sessions, in order */
	struct list_head waiting_links; /* for a turn */
	struct ucx1_link *session;
	u32 watched_at; /* when that began, in ms */
	u32 next_number;
	u32 turns; /* that its links hold */
};

struct ucx1_endpoint {
	struct ucx1_directory *directory;
	struct ucx1_peer *peer; /* NULL while blank, and once failed */
	struct ucx1_link *links[UCX1_ENDPOINT_LINKS];
	struct list_head event_entry;
	u64 token;
	u32 handle;
	u32 key; /* number and match */
	u32 peer_context; /* this and the next outlast @peer, to be shown */
	struct ucx1_ioc_location peer_location;
	u8 failure;
	bool attached; /* the process knows the handle, and has to destroy it */
	bool claimed;
	bool anyway; /* UCX1_START_ANYWAY */
	bool done, told_done, peer_done; /* UCX1_END_HALF */
	bool named; /* the peer may have the token */
	bool may_send; /* the process has had the other end's token, and has not released it */

	/* The rest is ending.c's. */
	bool cut_off;
	bool unwanted; /* the process has found nothing in it for a claim */
	bool may_receive; /* the other end's process has not released this one's token */
	u32 serial, peer_serial; /* of the pair link */
	u32 claims_before; /* of a leftover, after the one before it in the list */
	struct ucx1_peer *ending_with; /* while in its @ending */
	struct ucx1_peer *left_with; /* while in its @leftovers, or its @endpoints as one */
	struct list_head leftover_entry;
	struct list_head cut_off_entry;
	unsigned long deadline;
};

struct ucx1_link {
	struct ucx1_directory *directory;
	struct ucx1_peer *peer; /* NULL once closed */
	struct ucx1_endpoint *endpoint; /* NULL for a session, and once dead */
	struct ucx1_queue *queue;
	struct delayed_work work;
	struct list_head entry; /* while it waits for a turn, and once dead */
	struct ucx1_shake shake;
	struct ucx1_rc_params remote;
	u64 remote_token;
	u32 remote_handle;
	ktime_t sent_at;
	unsigned long deadline;
	unsigned int interval_ms;
	unsigned int repeats;
	u8 kind;
	bool optional;
	bool has_turn; /* started by this side, and not yet connected */
	bool half_open; /* made for the peer, and not yet connected */
	bool exposed; /* the process may have mapped @queue */
};

static inline u32 ucx1_endpoint_key(enum ucx1_ioc_match match, u32 number)
{
	return number << 2 | match;
}

static inline bool ucx1_number_is_past(const struct ucx1_peer *peer, u32 number)
{
	return ((peer->next_number - 1 - number) & UCX1_NUMBER_MAX) < UCX1_NUMBER_MAX / 2;
}

/* host.c */
extern const struct rhashtable_params ucx1_host_params;
unsigned int ucx1_liveness_limit_ms(void);
struct ucx1_host *ucx1_host_find(struct ucx1_wireup *wireup, const struct ib_gid_attr *own,
				 const struct ucx1_ioc_identity *identity);
struct ucx1_host *ucx1_host_get(struct ucx1_wireup *wireup, const struct ib_gid_attr *own,
				const struct ucx1_ioc_identity *identity);
void ucx1_host_put(struct ucx1_host *host);
void ucx1_host_watch(struct ucx1_host *host, struct ucx1_peer *peer);
void ucx1_host_unwatch(struct ucx1_host *host, struct ucx1_peer *peer);
void ucx1_host_heard(struct ucx1_host *host);
void ucx1_host_probe(struct ucx1_host *host);
void ucx1_host_answered(struct ucx1_host *host, u32 probe);
void ucx1_host_time_trip(struct ucx1_host *host, ktime_t start);
void ucx1_host_fail(struct ucx1_host *host, enum ucx1_ioc_failure reason);
void ucx1_host_address(struct ucx1_host *host, struct ucx1_packet *packet);
u32 ucx1_host_silence_ms(const struct ucx1_host *host);
bool ucx1_host_is_overdue(const struct ucx1_host *host);

/* notice.c */
void ucx1_notice_post(struct ucx1_host *host, const struct ucx1_packet *packet);
bool ucx1_notice_noted(struct ucx1_wireup *wireup, const struct ucx1_packet *answer);
void ucx1_notice_drain(struct ucx1_wireup *wireup); /* takes the lock */

/* peer.c */
extern const struct rhashtable_params ucx1_peer_params;
struct ucx1_peer *ucx1_peer_find(const struct ucx1_peer_key *key);
struct ucx1_peer *ucx1_peer_get(struct ucx1_directory *directory,
				const struct ucx1_ioc_identity *identity);
void ucx1_peer_drop_if_unused(struct ucx1_peer *peer);
struct ucx1_link *ucx1_peer_session(struct ucx1_peer *peer);
void ucx1_peer_address(struct ucx1_peer *peer, struct ucx1_packet *packet);
void ucx1_peer_journal(struct ucx1_peer *peer, enum ucx1_ioc_happening happening, u32 handle,
		       u32 failure);
void ucx1_peer_fail(struct ucx1_peer *peer, enum ucx1_ioc_failure reason,
		    enum ucx1_ioc_failure tell);

/* endpoint.c */
struct ucx1_endpoint *ucx1_endpoint_get(struct ucx1_peer *peer, u32 key);
struct ucx1_endpoint *ucx1_endpoint_find(struct ucx1_directory *directory, u32 handle);
void ucx1_endpoint_describe(struct ucx1_endpoint *endpoint, struct ucx1_ioc_endpoint *out);
void ucx1_endpoint_report(struct ucx1_endpoint *endpoint);
void ucx1_endpoint_fail(struct ucx1_endpoint *endpoint, enum ucx1_ioc_failure reason,
			enum ucx1_ioc_failure tell);
void ucx1_endpoint_drop_if_unused(struct ucx1_endpoint *endpoint);
void ucx1_endpoint_free(struct ucx1_endpoint *endpoint);

/* ending.c */
bool ucx1_endpoint_is_remade(const struct ucx1_endpoint *endpoint);
bool ucx1_endpoint_is_claimable(const struct ucx1_endpoint *endpoint);
void ucx1_endpoint_disconnect(struct ucx1_endpoint *endpoint, enum ucx1_ioc_failure reason,
			      enum ucx1_ioc_failure tell);
void ucx1_endpoint_release(struct ucx1_endpoint *endpoint);
void ucx1_endpoint_tell_done(struct ucx1_endpoint *endpoint);
void ucx1_endpoint_forget(struct ucx1_endpoint *endpoint);
void ucx1_leftover_drop(struct ucx1_endpoint *endpoint);
struct ucx1_endpoint *ucx1_leftover_take(struct ucx1_peer *peer);
void ucx1_ending_receive_release(struct ucx1_peer *peer, u32 serial);
bool ucx1_ending_may_send(struct ucx1_peer *peer, u32 serial);
void ucx1_ending_lose_session(struct ucx1_peer *peer, bool cut_off);
void ucx1_ending_drain(struct work_struct *work);

/* link.c */
struct ucx1_link *ucx1_link_create(struct ucx1_peer *peer, struct ucx1_endpoint *endpoint,
				   enum ucx1_link_kind kind);
void ucx1_link_start(struct ucx1_link *link);
void ucx1_link_put_off(struct ucx1_link *link);
void ucx1_link_address(struct ucx1_link *link, struct ucx1_packet *packet);
unsigned int ucx1_link_receive(struct ucx1_link *link, const struct ucx1_packet *packet);
bool ucx1_link_vouch(struct ucx1_link *session, const struct ucx1_packet *packet);
void ucx1_link_close(struct ucx1_link *link, enum ucx1_ioc_failure tell);
void ucx1_link_bury(struct ucx1_link *link);
void ucx1_link_reap(struct work_struct *work);

/* receive.c */
ucx1_receive_fn ucx1_wireup_receive; /* takes the lock */

/* wireup.c */
void ucx1_wireup_sign(struct ucx1_wireup *wireup, const struct ib_gid_attr *gid,
		      struct ucx1_packet *packet);
void ucx1_wireup_send(struct ucx1_wireup *wireup, struct ucx1_route *route,
		      struct ucx1_packet *packet);

#endif
