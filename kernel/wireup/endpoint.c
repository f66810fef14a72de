// SPDX-License-Identifier: GPL-2.0-only
#include "core/object.h"
#include "wireup/endpoint.h"

#define HANDLE_MASK GENMASK(UCX1_ENDPOINT_HANDLE_BITS - 1, 0)

static int assign_handle(struct ucx1_endpoint *endpoint)
{
	struct ucx1_directory *directory = endpoint->directory;
	u32 index, generation;
	int err;

	if ((directory->token + 1) >> UCX1_ENDPOINT_TOKEN_BITS)
		return -ENOSPC;
	endpoint->token = ++directory->token;

	err = xa_alloc(&directory->endpoints, &index, endpoint,
		       XA_LIMIT(1, directory->ctx->params.max_endpoints), GFP_KERNEL_ACCOUNT);
	if (err)
		return err == -EBUSY ? -ENOSPC : err;

	generation = xa_to_value(xa_load(&directory->generations, index));
	err = xa_err(xa_store(&directory->generations, index, xa_mk_value((u8)(generation + 1)),
			      GFP_KERNEL_ACCOUNT));
	if (err)
		xa_erase(&directory->endpoints, index);
	endpoint->handle = (generation << UCX1_ENDPOINT_INDEX_BITS | index) & HANDLE_MASK;
	return err;
}

/* The endpoint is BLANK, and the kernel owns it. */
struct ucx1_endpoint *ucx1_endpoint_alloc(struct ucx1_directory *directory)
{
	struct ucx1_endpoint *endpoint;
	int err;

	endpoint = ucx1_object_alloc(UCX1_OBJECT_ENDPOINT, sizeof(*endpoint));
	if (!endpoint)
		return ERR_PTR(-ENOMEM);
	endpoint->directory = directory;
	INIT_LIST_HEAD(&endpoint->event_entry);
	INIT_LIST_HEAD(&endpoint->predecessor_entry);
	INIT_LIST_HEAD(&endpoint->cut_off_entry);

	err = assign_handle(endpoint);
	if (err) {
		ucx1_object_free(UCX1_OBJECT_ENDPOINT, endpoint);
		return ERR_PTR(err);
	}
	atomic_inc(&directory->ctx->endpoint_count);
	return endpoint;
}

/* Undoes ucx1_endpoint_alloc(). One that has been bound needs ucx1_endpoint_remove(). */
void ucx1_endpoint_free(struct ucx1_endpoint *endpoint)
{
	list_del(&endpoint->event_entry);
	xa_erase(&endpoint->directory->endpoints, endpoint->handle & UCX1_ENDPOINT_INDEX_MASK);
	atomic_dec(&endpoint->directory->ctx->endpoint_count);
	ucx1_object_free(UCX1_OBJECT_ENDPOINT, endpoint);
}

int ucx1_endpoint_bind(struct ucx1_endpoint *endpoint, struct ucx1_peer *peer, u32 key)
{
	int err = xa_insert(&peer->endpoints, key, endpoint, GFP_KERNEL_ACCOUNT);

	if (err)
		return err == -EBUSY ? -EINVAL : err;
	endpoint->state = UCX1_STATE_ACTIVE;
	endpoint->peer = peer;
	endpoint->key = key;
	endpoint->peer_context = peer->key.context;
	endpoint->peer_location = peer->key.host->key.location;
	return 0;
}

/* Finds or creates it. A caller that neither claims it nor gives it a link must drop it. */
struct ucx1_endpoint *ucx1_endpoint_get(struct ucx1_peer *peer, u32 key)
{
	struct ucx1_endpoint *endpoint = xa_load(&peer->endpoints, key);
	int err;

	if (endpoint)
		return endpoint;

	endpoint = ucx1_endpoint_alloc(peer->key.directory);
	if (IS_ERR(endpoint))
		return endpoint;
	err = ucx1_endpoint_bind(endpoint, peer, key);
	if (err) {
		ucx1_endpoint_free(endpoint);
		return ERR_PTR(err);
	}
	return endpoint;
}

struct ucx1_endpoint *ucx1_endpoint_find(struct ucx1_directory *directory, u32 handle)
{
	struct ucx1_endpoint *endpoint = xa_load(&directory->endpoints,
						 handle & UCX1_ENDPOINT_INDEX_MASK);

	return endpoint && endpoint->handle == handle ? endpoint : NULL;
}

static bool is_unclaimed_in_order(const struct ucx1_endpoint *endpoint)
{
	return endpoint->owner != UCX1_OWNER_CLAIMED &&
	       ucx1_endpoint_match(endpoint) == UCX1_MATCH_IN_ORDER;
}

/* Whether the peer created it in place of one that the process has claimed and closed. */
static bool is_remade(const struct ucx1_endpoint *endpoint)
{
	return endpoint->state == UCX1_STATE_ACTIVE && is_unclaimed_in_order(endpoint) &&
	       ucx1_peer_has_claimed(endpoint->peer, ucx1_endpoint_number(endpoint));
}

/* Whether a future UCX1_MATCH_IN_ORDER claim will get it, or get it as its predecessor. */
bool ucx1_endpoint_is_claimable(const struct ucx1_endpoint *endpoint)
{
	if (endpoint->state != UCX1_STATE_ACTIVE)
		return endpoint->kept_by;
	return is_unclaimed_in_order(endpoint) && !is_remade(endpoint);
}

static u32 state_flags(const struct ucx1_endpoint *endpoint)
{
	return (endpoint->named ? UCX1_ENDPOINT_NAMED : 0) |
	       (ucx1_endpoint_is_claimable(endpoint) ? UCX1_ENDPOINT_CLAIMABLE : 0) |
	       (is_remade(endpoint) ? UCX1_ENDPOINT_REMADE : 0) |
	       (endpoint->peer_done ? UCX1_ENDPOINT_PEER_DONE : 0) |
	       (endpoint->cut_off ? UCX1_ENDPOINT_CUT_OFF : 0) |
	       (endpoint->state == UCX1_STATE_DRAINED ? UCX1_ENDPOINT_DRAINED : 0);
}

/* Leaves out the tokens, which only the owning process may see. */
void ucx1_endpoint_describe(struct ucx1_endpoint *endpoint, struct ucx1_ioc_endpoint *out)
{
	struct ucx1_link *pair = endpoint->links[UCX1_LINK_PAIR];
	struct ucx1_link *rc = endpoint->links[UCX1_LINK_RC];

	*out = (struct ucx1_ioc_endpoint) {
		.handle = endpoint->handle,
		.flags = state_flags(endpoint),
		.failure = endpoint->failure,
	};
	if (ucx1_link_is_connected(pair)) {
		out->flags |= UCX1_ENDPOINT_PAIRED;
		out->peer_handle = pair->remote_handle;
	}
	if (rc && rc->exposed) {
		out->flags |= UCX1_ENDPOINT_RC;
		ucx1_queue_describe(rc->queue, &out->queue);
	}
}

/* Queues an event for the process, if that knows of the endpoint. */
void ucx1_endpoint_report(struct ucx1_endpoint *endpoint)
{
	struct ucx1_directory *directory = endpoint->directory;

	if (endpoint->owner == UCX1_OWNER_KERNEL || directory->stopped)
		return;
	if (list_empty(&endpoint->event_entry))
		list_add_tail(&endpoint->event_entry, &directory->events);
	ucx1_context_tell(directory->ctx, UCX1_CHANGE_OTHER);
}
