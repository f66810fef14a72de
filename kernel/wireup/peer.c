// SPDX-License-Identifier: GPL-2.0-only
/* What one context knows of another. */
#include "core/journal.h"
#include "core/object.h"
#include "wireup/private.h"

const struct rhashtable_params ucx1_peer_params = {
	.key_len = sizeof(struct ucx1_peer_key),
	.key_offset = offsetof(struct ucx1_peer, key),
	.head_offset = offsetof(struct ucx1_peer, node),
	.automatic_shrinking = true,
};

struct ucx1_peer *ucx1_peer_find(const struct ucx1_peer_key *key)
{
	return rhashtable_lookup_fast(&key->directory->wireup->peers, key, ucx1_peer_params);
}

static void free_peer(struct ucx1_peer *peer)
{
	struct ucx1_directory *directory = peer->key.directory;

	rhashtable_remove_fast(&directory->wireup->peers, &peer->node, ucx1_peer_params);
	list_del(&peer->directory_entry);
	directory->peer_count--;
	ucx1_host_put(peer->key.host);
	ucx1_object_free(UCX1_OBJECT_PEER, peer);
}

/* Takes over the key's reference to the host. */
static struct ucx1_peer *create_peer(const struct ucx1_peer_key *key)
{
	struct ucx1_directory *directory = key->directory;
	struct ucx1_peer *peer;

	if (directory->peer_count >= directory->ctx->params.max_endpoints) {
		if (list_empty(&directory->idle_peers))
			return ERR_PTR(-ENOSPC);
		free_peer(list_first_entry(&directory->idle_peers, typeof(*peer), directory_entry));
	}

	peer = ucx1_object_alloc(UCX1_OBJECT_PEER, sizeof(*peer));
	if (!peer)
		return ERR_PTR(-ENOMEM);
	peer->key = *key;
	INIT_LIST_HEAD(&peer->waiting_links);
	INIT_LIST_HEAD(&peer->leftovers);
	xa_init_flags(&peer->endpoints, XA_FLAGS_ACCOUNT);
	xa_init_flags(&peer->ending, XA_FLAGS_ACCOUNT);
	if (rhashtable_insert_fast(&directory->wireup->peers, &peer->node, ucx1_peer_params)) {
		ucx1_object_free(UCX1_OBJECT_PEER, peer);
		return ERR_PTR(-ENOMEM);
	}
	list_add_tail(&peer->directory_entry, &directory->peers);
	directory->peer_count++;
	return peer;
}

/* Finds or makes the record. A caller that adds nothing to it drops it again. */
struct ucx1_peer *ucx1_peer_get(struct ucx1_directory *directory,
				const struct ucx1_ioc_identity *identity)
{
	struct ucx1_peer_key key = {
		.directory = directory,
		.host = ucx1_host_get(directory->wireup, directory->ctx->gid, identity),
		.cookie = identity->cookie,
		.context = identity->context,
	};
	struct ucx1_peer *peer;

	if (IS_ERR(key.host))
		return ERR_CAST(key.host);

	peer = ucx1_peer_find(&key);
	if (peer) {
		list_move_tail(&peer->directory_entry, &directory->peers);
	} else {
		peer = create_peer(&key);
		if (!IS_ERR(peer))
			return peer;
	}
	ucx1_host_put(key.host);
	return peer;
}

/*
 * A peer holds the count by which endpoints pair. With a session it stays until
 * it goes away, and without one until the directory needs the room.
 */
void ucx1_peer_drop_if_unused(struct ucx1_peer *peer)
{
	if (peer->session || !xa_empty(&peer->endpoints) || !list_empty(&peer->leftovers))
		return;
	if (peer->next_number)
		list_move_tail(&peer->directory_entry, &peer->key.directory->idle_peers);
	else
		free_peer(peer);
}

/* Finds or makes the session link; the caller starts it. */
struct ucx1_link *ucx1_peer_session(struct ucx1_peer *peer)
{
	struct ucx1_link *link = peer->session;

	if (link)
		return link;
	link = ucx1_link_create(peer, NULL, UCX1_LINK_SESSION);
	if (link) {
		peer->session = link;
		ucx1_host_watch(peer->key.host, peer);
	}
	return link;
}

void ucx1_peer_address(struct ucx1_peer *peer, struct ucx1_packet *packet)
{
	struct ucx1_context *ctx = peer->key.directory->ctx;

	ucx1_host_address(peer->key.host, packet);
	packet->from.context = cpu_to_be32(ctx->id);
	packet->from.cookie = cpu_to_be64(ctx->cookie);
	packet->to.context = cpu_to_be32(peer->key.context);
	packet->to.cookie = cpu_to_be64(peer->key.cookie);
}

void ucx1_peer_journal(struct ucx1_peer *peer, enum ucx1_ioc_happening happening, u32 handle,
		       u32 failure)
{
	struct ucx1_ioc_journal_entry entry = {
		.happening = happening,
		.failure = failure,
		.handle = handle,
		.peer_context = peer->key.context,
		.peer = peer->key.host->key.location,
	};

	ucx1_journal_context(peer->key.directory->ctx, &entry);
}

/* After these the context cannot be reached under this address ever again. */
static bool is_final(enum ucx1_ioc_failure reason)
{
	return reason == UCX1_FAILURE_WORKER_CLOSED || reason == UCX1_FAILURE_WORKER_DIED ||
	       reason == UCX1_FAILURE_DEVICE_LOST;
}

static void end_session(struct ucx1_peer *peer, enum ucx1_ioc_failure tell)
{
	struct ucx1_packet packet = { .type = UCX1_PACKET_GONE, .reason = tell };

	/* Unlike a close, this holds for every incarnation of the session. */
	if (is_final(tell)) {
		ucx1_peer_address(peer, &packet);
		packet.to.serial = cpu_to_be32(peer->session->shake.peer_serial);
		ucx1_notice_post(peer->key.host, &packet);
		tell = UCX1_FAILURE_NONE;
	}
	ucx1_link_close(peer->session, tell);
	ucx1_link_bury(peer->session);
	ucx1_host_unwatch(peer->key.host, peer);
	peer->session = NULL;
}

/* Whether the other context may go on sending without knowing that the session has ended. */
static bool cuts_off(enum ucx1_ioc_failure reason)
{
	return !is_final(reason) && reason != UCX1_FAILURE_NO_WORKER &&
	       reason != UCX1_FAILURE_HOST_RESTARTED;
}

/* Fails every endpoint, and may free @peer. One notice, if @tell is set, stands for them all. */
void ucx1_peer_fail(struct ucx1_peer *peer, enum ucx1_ioc_failure reason,
		    enum ucx1_ioc_failure tell)
{
	struct ucx1_endpoint *endpoint;
	unsigned long key;

	xa_for_each(&peer->endpoints, key, endpoint)
		ucx1_endpoint_fail(endpoint, reason, UCX1_FAILURE_NONE);
	ucx1_ending_lose_session(peer, cuts_off(reason));
	if (peer->session)
		end_session(peer, tell);
	peer->next_number = 0;
	ucx1_peer_drop_if_unused(peer);
}
