// SPDX-License-Identifier: GPL-2.0-only
#include "core/journal.h"
#include "core/object.h"
#include "wireup/peer.h"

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
	INIT_LIST_HEAD(&peer->pending_links);
	INIT_LIST_HEAD(&peer->predecessors);
	xa_init_flags(&peer->endpoints, XA_FLAGS_ACCOUNT);
	xa_init_flags(&peer->failed, XA_FLAGS_ACCOUNT);
	if (rhashtable_insert_fast(&directory->wireup->peers, &peer->node, ucx1_peer_params)) {
		ucx1_object_free(UCX1_OBJECT_PEER, peer);
		return ERR_PTR(-ENOMEM);
	}
	list_add_tail(&peer->directory_entry, &directory->peers);
	directory->peer_count++;
	return peer;
}

/* Finds or creates the peer. A caller that adds nothing calls ucx1_peer_drop_if_unused(). */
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
 * Frees a peer that has no session and no endpoints. If it has numbered any endpoint,
 * later ones need that count to pair, so it is kept until the directory needs the room.
 */
void ucx1_peer_drop_if_unused(struct ucx1_peer *peer)
{
	if (peer->session || !xa_empty(&peer->endpoints) || !list_empty(&peer->predecessors))
		return;
	if (peer->next_number)
		list_move_tail(&peer->directory_entry, &peer->key.directory->idle_peers);
	else
		free_peer(peer);
}

void ucx1_peer_set_address(struct ucx1_peer *peer, struct ucx1_packet *packet)
{
	struct ucx1_context *ctx = peer->key.directory->ctx;

	ucx1_host_set_address(peer->key.host, packet);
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
