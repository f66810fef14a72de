// SPDX-License-Identifier: GPL-2.0-only
/* Endpoints, and the commands through which a process makes and follows them. */
#include "core/display.h"
#include "core/object.h"
#include "core/trace.h"
#include "wireup/private.h"

#define INDEX_MASK GENMASK(UCX1_ENDPOINT_INDEX_BITS - 1, 0)
#define HANDLE_MASK GENMASK(UCX1_ENDPOINT_HANDLE_BITS - 1, 0)
#define START_FLAGS (UCX1_START_PAIR | UCX1_START_RC | UCX1_START_OPTIONAL | UCX1_START_ANYWAY)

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

/* Without a peer, and so far without a failure. */
static struct ucx1_endpoint *create_blank(struct ucx1_directory *directory)
{
	struct ucx1_endpoint *endpoint;
	int err;

	endpoint = ucx1_object_alloc(UCX1_OBJECT_ENDPOINT, sizeof(*endpoint));
	if (!endpoint)
		return ERR_PTR(-ENOMEM);
	endpoint->directory = directory;
	INIT_LIST_HEAD(&endpoint->event_entry);
	INIT_LIST_HEAD(&endpoint->leftover_entry);
	INIT_LIST_HEAD(&endpoint->cut_off_entry);

	err = assign_handle(endpoint);
	if (err) {
		ucx1_object_free(UCX1_OBJECT_ENDPOINT, endpoint);
		return ERR_PTR(err);
	}
	atomic_inc(&directory->ctx->endpoint_count);
	return endpoint;
}

static int bind_to_peer(struct ucx1_endpoint *endpoint, struct ucx1_peer *peer, u32 key)
{
	int err = xa_insert(&peer->endpoints, key, endpoint, GFP_KERNEL_ACCOUNT);

	if (err)
		return err == -EBUSY ? -EINVAL : err;
	endpoint->peer = peer;
	endpoint->key = key;
	endpoint->peer_context = peer->key.context;
	endpoint->peer_location = peer->key.host->key.location;
	return 0;
}

/* Finds or makes it. A caller that neither claims nor links it drops it again. */
struct ucx1_endpoint *ucx1_endpoint_get(struct ucx1_peer *peer, u32 key)
{
	struct ucx1_endpoint *endpoint = xa_load(&peer->endpoints, key);
	int err;

	if (endpoint)
		return endpoint;

	endpoint = create_blank(peer->key.directory);
	if (IS_ERR(endpoint))
		return endpoint;
	err = bind_to_peer(endpoint, peer, key);
	if (err) {
		ucx1_endpoint_free(endpoint);
		return ERR_PTR(err);
	}
	return endpoint;
}

static void bury_links(struct ucx1_endpoint *endpoint, bool exposed_too)
{
	enum ucx1_link_kind kind;

	for (kind = 0; kind < UCX1_ENDPOINT_LINKS; kind++) {
		struct ucx1_link *link = endpoint->links[kind];

		if (link && (exposed_too || !link->exposed))
			ucx1_link_bury(link);
	}
}

/* The endpoint has no peer. */
void ucx1_endpoint_free(struct ucx1_endpoint *endpoint)
{
	ucx1_endpoint_forget(endpoint);
	bury_links(endpoint, true);
	list_del(&endpoint->event_entry);
	xa_erase(&endpoint->directory->endpoints, endpoint->handle & INDEX_MASK);
	atomic_dec(&endpoint->directory->ctx->endpoint_count);
	ucx1_object_free(UCX1_OBJECT_ENDPOINT, endpoint);
}

void ucx1_endpoint_report(struct ucx1_endpoint *endpoint)
{
	struct ucx1_directory *directory = endpoint->directory;

	if (!endpoint->attached || directory->stopped)
		return;
	if (list_empty(&endpoint->event_entry))
		list_add_tail(&endpoint->event_entry, &directory->events);
	ucx1_context_tell(directory->ctx, UCX1_NEWS_EVENT);
}

static void note_failure(struct ucx1_endpoint *endpoint, u32 reason)
{
	trace_ucx1_endpoint_fail(endpoint->directory->ctx->id, endpoint->handle, reason);
	ucx1_peer_journal(endpoint->peer, UCX1_JOURNAL_FAILED, endpoint->handle, reason);
}

/* Frees the endpoint unless the process knows of it. */
void ucx1_endpoint_fail(struct ucx1_endpoint *endpoint, enum ucx1_ioc_failure reason,
			enum ucx1_ioc_failure tell)
{
	if (!endpoint->peer)
		return;

	if (endpoint->claimed && !endpoint->directory->stopped)
		note_failure(endpoint, reason);
	ucx1_endpoint_disconnect(endpoint, reason, tell);
	if (endpoint->attached) {
		bury_links(endpoint, false);
		ucx1_endpoint_report(endpoint);
	} else {
		ucx1_endpoint_free(endpoint);
	}
}

static bool has_links(const struct ucx1_endpoint *endpoint)
{
	return endpoint->links[UCX1_LINK_PAIR] || endpoint->links[UCX1_LINK_RC];
}

void ucx1_endpoint_drop_if_unused(struct ucx1_endpoint *endpoint)
{
	if (!endpoint->attached && !has_links(endpoint))
		ucx1_endpoint_fail(endpoint, UCX1_FAILURE_ENDPOINT_CLOSED, UCX1_FAILURE_NONE);
}

static u32 state_flags(const struct ucx1_endpoint *endpoint)
{
	return (endpoint->named ? UCX1_ENDPOINT_NAMED : 0) |
	       (ucx1_endpoint_is_claimable(endpoint) ? UCX1_ENDPOINT_CLAIMABLE : 0) |
	       (ucx1_endpoint_is_remade(endpoint) ? UCX1_ENDPOINT_REMADE : 0) |
	       (endpoint->peer_done ? UCX1_ENDPOINT_PEER_DONE : 0) |
	       (endpoint->cut_off ? UCX1_ENDPOINT_CUT_OFF : 0) |
	       (endpoint->failure && !endpoint->may_receive ? UCX1_ENDPOINT_DRAINED : 0);
}

/* Leaves the tokens out. */
void ucx1_endpoint_describe(struct ucx1_endpoint *endpoint, struct ucx1_ioc_endpoint *out)
{
	struct ucx1_link *pair = endpoint->links[UCX1_LINK_PAIR];
	struct ucx1_link *rc = endpoint->links[UCX1_LINK_RC];

	*out = (struct ucx1_ioc_endpoint) {
		.handle = endpoint->handle,
		.flags = state_flags(endpoint),
		.failure = endpoint->failure,
	};
	if (pair && pair->shake.state == UCX1_SHAKE_CONNECTED) {
		out->flags |= UCX1_ENDPOINT_PAIRED;
		out->peer_handle = pair->remote_handle;
	}
	if (rc && rc->exposed) {
		out->flags |= UCX1_ENDPOINT_RC;
		ucx1_queue_describe(rc->queue, &out->queue);
	}
}

static void describe_to_owner(struct ucx1_endpoint *endpoint, struct ucx1_ioc_endpoint *out)
{
	ucx1_endpoint_describe(endpoint, out);
	out->token = endpoint->token;
	if (out->flags & UCX1_ENDPOINT_PAIRED) {
		out->peer_token = endpoint->links[UCX1_LINK_PAIR]->remote_token;
		endpoint->may_send = true;
	}
}

struct ucx1_endpoint *ucx1_endpoint_find(struct ucx1_directory *directory, u32 handle)
{
	struct ucx1_endpoint *endpoint = xa_load(&directory->endpoints, handle & INDEX_MASK);

	return endpoint && endpoint->handle == handle ? endpoint : NULL;
}

static struct ucx1_endpoint *fill_blank(struct ucx1_peer *peer, u32 handle, u32 key)
{
	struct ucx1_endpoint *endpoint = ucx1_endpoint_find(peer->key.directory, handle);
	int err;

	if (!endpoint || endpoint->peer || endpoint->failure)
		return ERR_PTR(-ENOENT);
	err = bind_to_peer(endpoint, peer, key);
	return err ? ERR_PTR(err) : endpoint;
}

/* The claim is for an endpoint of a session that has ended, so it fails from the start. */
static int claim_leftover(struct ucx1_peer *peer, struct ucx1_ioc_create_endpoint *cmd)
{
	struct ucx1_endpoint *endpoint = create_blank(peer->key.directory), *leftover;

	if (IS_ERR(endpoint))
		return PTR_ERR(endpoint);
	endpoint->failure =
		list_first_entry(&peer->leftovers, typeof(*leftover), leftover_entry)->failure;
	endpoint->peer_context = peer->key.context;
	endpoint->peer_location = peer->key.host->key.location;
	endpoint->claimed = true;
	endpoint->attached = true;
	describe_to_owner(endpoint, &cmd->out_state);

	leftover = ucx1_leftover_take(peer);
	cmd->out_predecessor = leftover ? leftover->handle : 0;
	return 0;
}

static int claim(struct ucx1_peer *peer, struct ucx1_ioc_create_endpoint *cmd)
{
	struct ucx1_endpoint *endpoint, *leftover = NULL;
	u32 *counter = NULL;
	u32 key;

	if (cmd->match == UCX1_MATCH_IN_ORDER && !cmd->blank && !list_empty(&peer->leftovers))
		return claim_leftover(peer, cmd);
	if (cmd->match == UCX1_MATCH_IN_ORDER)
		counter = &peer->next_number;
	else if (cmd->match == UCX1_MATCH_OWN_NUMBER)
		counter = &peer->key.directory->own_number;
	if (counter)
		cmd->number = *counter & UCX1_NUMBER_MAX;

	key = ucx1_endpoint_key(cmd->match, cmd->number);
	endpoint = cmd->blank ? fill_blank(peer, cmd->blank, key) : ucx1_endpoint_get(peer, key);
	if (IS_ERR(endpoint))
		return PTR_ERR(endpoint);
	if (cmd->match == UCX1_MATCH_IN_ORDER)
		leftover = ucx1_leftover_take(peer);
	cmd->out_predecessor = leftover ? leftover->handle : 0;
	if (counter)
		++*counter;
	if (endpoint->claimed)
		return -EINVAL;

	endpoint->claimed = true;
	endpoint->attached = true;
	describe_to_owner(endpoint, &cmd->out_state);
	return 0;
}

static int create_for_later(struct ucx1_directory *directory, struct ucx1_ioc_create_endpoint *cmd)
{
	struct ucx1_endpoint *endpoint = create_blank(directory);

	if (IS_ERR(endpoint))
		return PTR_ERR(endpoint);
	endpoint->attached = true;
	describe_to_owner(endpoint, &cmd->out_state);
	return 0;
}

static int create_for_peer(struct ucx1_directory *directory, struct ucx1_ioc_create_endpoint *cmd)
{
	struct ucx1_peer *peer = ucx1_peer_get(directory, &cmd->peer);
	int err;

	if (IS_ERR(peer))
		return PTR_ERR(peer);
	err = claim(peer, cmd);
	ucx1_peer_drop_if_unused(peer);
	return err;
}

int ucx1_endpoint_create(struct ucx1_context *ctx, struct ucx1_ioc_create_endpoint *cmd)
{
	struct ucx1_wireup *wireup = ctx->directory->wireup;
	bool later = cmd->match == UCX1_MATCH_LATER;
	int err;

	if (cmd->peer.reserved || cmd->match > UCX1_MATCH_LATER || (later && cmd->blank) ||
	    cmd->number > (cmd->match == UCX1_MATCH_PEER_NUMBER ? UCX1_NUMBER_MAX : 0))
		return -EINVAL;

	cmd->out_predecessor = 0;
	cmd->out_reserved = 0;
	mutex_lock(&wireup->lock);
	err = later ? create_for_later(ctx->directory, cmd) : create_for_peer(ctx->directory, cmd);
	mutex_unlock(&wireup->lock);
	return err;
}

static int start_link(struct ucx1_endpoint *endpoint, enum ucx1_link_kind kind, bool optional)
{
	struct ucx1_directory *directory = endpoint->directory;
	struct ucx1_link *link = endpoint->links[kind];

	if (link) {
		link->optional &= optional;
		/* The process may have had no use for the news when it first came. */
		if (link->shake.state == UCX1_SHAKE_CONNECTED)
			ucx1_endpoint_report(endpoint);
		return 0;
	}
	if (optional && directory->rc_count >= directory->ctx->params.max_optional_rc)
		return -ENOSPC;

	link = ucx1_link_create(endpoint->peer, endpoint, kind);
	if (!link)
		return -ENOMEM;
	link->optional = optional;
	ucx1_link_start(link);
	return 0;
}

static int start(struct ucx1_endpoint *endpoint, u32 flags)
{
	struct ucx1_link *session;
	int err = 0;

	/* It is blank, or it has failed and the event says so. */
	if (!endpoint->peer)
		return 0;

	endpoint->anyway |= !!(flags & UCX1_START_ANYWAY);
	session = ucx1_peer_session(endpoint->peer);
	if (!session)
		return -ENOMEM;
	ucx1_link_start(session);

	if (flags & UCX1_START_PAIR)
		err = start_link(endpoint, UCX1_LINK_PAIR, false);
	if (!err && (flags & UCX1_START_RC))
		err = start_link(endpoint, UCX1_LINK_RC, flags & UCX1_START_OPTIONAL);
	return err;
}

int ucx1_endpoint_start(struct ucx1_context *ctx, struct ucx1_ioc_start_endpoint *cmd)
{
	struct ucx1_wireup *wireup = ctx->directory->wireup;
	struct ucx1_endpoint *endpoint;
	int err = -ENOENT;

	if (cmd->flags & ~START_FLAGS)
		return -EOPNOTSUPP;
	if (cmd->reserved)
		return -EINVAL;

	mutex_lock(&wireup->lock);
	endpoint = ucx1_endpoint_find(ctx->directory, cmd->handle);
	if (endpoint && endpoint->attached)
		err = start(endpoint, cmd->flags);
	mutex_unlock(&wireup->lock);
	return err;
}

int ucx1_endpoint_adopt(struct ucx1_context *ctx, struct ucx1_ioc_adopt_endpoint *cmd)
{
	struct ucx1_wireup *wireup = ctx->directory->wireup;
	struct ucx1_endpoint *endpoint;
	struct ucx1_link *link;
	int err = -ENOENT;

	mutex_lock(&wireup->lock);
	endpoint = ucx1_endpoint_find(ctx->directory, ucx1_queue_endpoint(ctx, cmd->queue_id));
	link = endpoint ? endpoint->links[UCX1_LINK_RC] : NULL;
	/* A message has arrived on it, which says as much as the acknowledgment. */
	if (link && link->queue && link->queue->id == cmd->queue_id &&
	    (link->exposed || link->shake.state == UCX1_SHAKE_REPLIED)) {
		link->exposed = true;
		endpoint->attached = true;
		describe_to_owner(endpoint, &cmd->out_state);
		err = 0;
	}
	mutex_unlock(&wireup->lock);
	return err;
}

static void end(struct ucx1_endpoint *endpoint, enum ucx1_ioc_ending how)
{
	enum ucx1_ioc_failure reason = how < UCX1_END_CLOSE ? UCX1_FAILURE_ENDPOINT_ABORTED :
							      UCX1_FAILURE_ENDPOINT_CLOSED;
	struct ucx1_context *ctx = endpoint->directory->ctx;
	struct ucx1_peer *peer = endpoint->peer;

	if (how == UCX1_END_HALF && peer && has_links(endpoint)) {
		endpoint->done = true;
		ucx1_endpoint_tell_done(endpoint);
		return;
	}

	ucx1_endpoint_release(endpoint);
	/* Only the process knows why it aborts. */
	if (peer && how < UCX1_END_CLOSE)
		note_failure(endpoint,
			     ucx1_display_endpoint(ctx, endpoint->handle & INDEX_MASK).failure);
	if (peer) {
		ucx1_endpoint_disconnect(endpoint, reason, reason);
		ucx1_peer_drop_if_unused(peer);
	} else if (!endpoint->failure) {
		endpoint->failure = reason;
	}
	bury_links(endpoint, true);

	/* It would cost a claim its chance of a new session, for nothing. */
	endpoint->unwanted = how != UCX1_END_KEEP;
	if (endpoint->unwanted && !list_empty(&endpoint->leftover_entry))
		ucx1_leftover_drop(endpoint);
	/* Without a DC target, the RC queue was the only way in. */
	if (!(ctx->params.flags & UCX1_OPEN_DC))
		endpoint->may_receive = false;
}

/* On return the adapter has let go of the endpoint's queue and of every buffer in it. */
static int end_and_wait(struct ucx1_context *ctx, u32 handle, enum ucx1_ioc_ending how,
			struct ucx1_ioc_endpoint *state)
{
	struct ucx1_directory *directory = ctx->directory;
	struct ucx1_endpoint *endpoint;
	bool had_queue;

	mutex_lock(&directory->wireup->lock);
	endpoint = ucx1_endpoint_find(directory, handle);
	if (!endpoint || !endpoint->attached) {
		mutex_unlock(&directory->wireup->lock);
		return -ENOENT;
	}
	had_queue = endpoint->links[UCX1_LINK_RC];
	end(endpoint, how);
	if (state)
		describe_to_owner(endpoint, state);
	else
		ucx1_endpoint_free(endpoint);
	mutex_unlock(&directory->wireup->lock);

	if (had_queue)
		flush_work(&directory->reap_work);
	return 0;
}

int ucx1_endpoint_end(struct ucx1_context *ctx, struct ucx1_ioc_end_endpoint *cmd)
{
	if (cmd->how > UCX1_END_HALF || cmd->reserved)
		return -EINVAL;
	return end_and_wait(ctx, cmd->handle, cmd->how, &cmd->out_state);
}

int ucx1_endpoint_destroy(struct ucx1_context *ctx, u32 handle)
{
	return end_and_wait(ctx, handle, UCX1_END_CLOSE, NULL);
}

void ucx1_endpoint_read_events(struct ucx1_context *ctx, struct ucx1_ioc_read_events *cmd)
{
	struct ucx1_directory *directory = ctx->directory;
	struct ucx1_endpoint *endpoint, *next;

	cmd->out_count = 0;
	mutex_lock(&directory->wireup->lock);
	list_for_each_entry_safe(endpoint, next, &directory->events, event_entry) {
		list_del_init(&endpoint->event_entry);
		describe_to_owner(endpoint, &cmd->out_events[cmd->out_count]);
		if (++cmd->out_count == UCX1_EVENT_BATCH)
			break;
	}
	mutex_unlock(&directory->wireup->lock);
}
