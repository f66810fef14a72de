/* SPDX-License-Identifier: GPL-2.0-only */
/* Peers: what one local context knows of one remote context. */
#ifndef UCX1_WIREUP_PEER_H
#define UCX1_WIREUP_PEER_H

#include "wireup/host.h"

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
	struct xarray failed; /* endpoints, by the serial of the remote end's pair link */
	struct list_head predecessors; /* from sessions that have ended, in order of number */
	struct list_head pending_links; /* waiting for a handshake slot */
	struct ucx1_link *session;
	u32 watched_at; /* when the session was created, in ms */
	u32 next_number; /* for the next UCX1_MATCH_IN_ORDER endpoint */
	u32 busy_slots;
};

extern const struct rhashtable_params ucx1_peer_params;

/* Whether the process has already claimed the UCX1_MATCH_IN_ORDER endpoint with this number. */
static inline bool ucx1_peer_has_claimed(const struct ucx1_peer *peer, u32 number)
{
	return ((peer->next_number - 1 - number) & UCX1_NUMBER_MAX) < UCX1_NUMBER_MAX / 2;
}

struct ucx1_peer *ucx1_peer_find(const struct ucx1_peer_key *key);
struct ucx1_peer *ucx1_peer_get(struct ucx1_directory *directory,
				const struct ucx1_ioc_identity *identity);
void ucx1_peer_drop_if_unused(struct ucx1_peer *peer);
void ucx1_peer_set_address(struct ucx1_peer *peer, struct ucx1_packet *packet);
void ucx1_peer_journal(struct ucx1_peer *peer, enum ucx1_ioc_happening happening, u32 handle,
		       u32 failure);

#endif
