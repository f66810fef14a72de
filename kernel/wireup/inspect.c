// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls that inspect a port. A context's rings can be read while it has a directory. */
#include "core/stats.h"
#include "wireup/teardown.h"

#define MIN_PROBE_GAP_MS 10

static bool is_visible(const struct ucx1_directory *directory)
{
	return directory && !directory->stopped && ucx1_may_inspect(directory->ctx->uid);
}

static struct ucx1_directory *find_directory(struct ucx1_wireup *wireup, u32 id)
{
	struct ucx1_directory *directory = xa_load(&wireup->directories, id);

	return is_visible(directory) ? directory : NULL;
}

static void show_context(struct ucx1_context *ctx, struct ucx1_ioc_list_contexts *cmd)
{
	ucx1_stats_describe(ctx, cmd);
	cmd->out_endpoints = atomic_read(&ctx->endpoint_count);
	cmd->out_unread = ucx1_stats_unread(ctx);
}

int ucx1_wireup_list_contexts(struct ucx1_wireup *wireup, struct ucx1_ioc_list_contexts *cmd)
{
	struct ucx1_directory *directory;
	unsigned long id;

	mutex_lock(&wireup->lock);
	xa_for_each_start(&wireup->directories, id, directory, cmd->id) {
		if (is_visible(directory)) {
			show_context(directory->ctx, cmd);
			break;
		}
	}
	mutex_unlock(&wireup->lock);
	return directory ? 0 : -ENOENT;
}

static u32 silence_of(const struct ucx1_peer *peer)
{
	if (!peer || !peer->session || !ucx1_host_is_overdue(peer->key.host))
		return 0;
	return ucx1_host_silence_ms(peer->key.host);
}

static void show_endpoint(struct ucx1_endpoint *endpoint, struct ucx1_ioc_list_endpoints *cmd)
{
	struct ucx1_context *ctx = endpoint->directory->ctx;
	struct ucx1_ioc_endpoint state;

	ucx1_endpoint_describe(endpoint, &state);
	cmd->out_handle = state.handle;
	cmd->out_flags = state.flags;
	cmd->out_silent_ms = silence_of(endpoint->peer);
	cmd->out_reserved = 0;
	cmd->out_failure = state.failure;
	cmd->out_peer_context = endpoint->peer_context;
	cmd->out_peer = endpoint->peer_location;
	cmd->out_stats = ucx1_stats_endpoint(ctx, cmd->index);
	if (!(cmd->out_stats.flags & UCX1_STATS_RC))
		cmd->out_in_flight = ucx1_stats_in_flight(ctx, cmd->out_stats.dci, state.handle);
	else if (state.flags & UCX1_ENDPOINT_RC)
		cmd->out_in_flight = ucx1_stats_in_flight(ctx, state.queue.id, 0);
	else
		cmd->out_in_flight = 0;
}

int ucx1_wireup_list_endpoints(struct ucx1_wireup *wireup, struct ucx1_ioc_list_endpoints *cmd)
{
	struct ucx1_endpoint *endpoint = NULL;
	struct ucx1_directory *directory;
	unsigned long index = cmd->index;

	mutex_lock(&wireup->lock);
	directory = find_directory(wireup, cmd->context);
	if (directory)
		endpoint = xa_find(&directory->endpoints, &index, U32_MAX, XA_PRESENT);
	if (endpoint) {
		cmd->index = index;
		show_endpoint(endpoint, cmd);
	}
	mutex_unlock(&wireup->lock);
	return endpoint ? 0 : -ENOENT;
}

static u32 count_visible_peers(struct ucx1_host *host)
{
	struct ucx1_peer *peer;
	u32 count = 0;

	list_for_each_entry(peer, &host->sessions, host_entry)
		count += is_visible(peer->key.directory);
	return count;
}

static int show_host(struct ucx1_host *host, struct ucx1_ioc_host *cmd, bool probe)
{
	if (probe && host->id != cmd->id)
		return -ENOENT;
	if (probe && ktime_ms_delta(ktime_get(), host->probed_at) < MIN_PROBE_GAP_MS)
		return -EAGAIN;
	if (probe)
		ucx1_host_probe(host);
	cmd->id = host->id;
	cmd->out_location = host->key.location;
	cmd->out_silent_ms = ucx1_host_silence_ms(host);
	cmd->out_round_trip_us = host->round_trip_us;
	cmd->out_probe = host->probe;
	cmd->out_answered = host->answered;
	cmd->out_overdue = ucx1_host_is_overdue(host);
	return 0;
}

int ucx1_wireup_show_host(struct ucx1_wireup *wireup, struct ucx1_ioc_host *cmd, bool probe)
{
	struct ucx1_host *host;
	int err = -ENOENT;

	mutex_lock(&wireup->lock);
	list_for_each_entry(host, &wireup->watched_hosts, watched_entry) {
		cmd->out_peers = host->id < cmd->id ? 0 : count_visible_peers(host);
		if (cmd->out_peers) {
			err = show_host(host, cmd, probe);
			break;
		}
	}
	mutex_unlock(&wireup->lock);
	return err;
}

int ucx1_wireup_evict_endpoint(struct ucx1_wireup *wireup, const struct ucx1_ioc_evict *cmd)
{
	struct ucx1_endpoint *endpoint = NULL;
	struct ucx1_directory *directory;
	struct ucx1_peer *peer = NULL;

	mutex_lock(&wireup->lock);
	directory = find_directory(wireup, cmd->context);
	if (directory)
		endpoint = ucx1_endpoint_find(directory, cmd->handle);
	if (endpoint)
		peer = endpoint->peer;
	if (peer) {
		ucx1_endpoint_fail(endpoint, UCX1_FAILURE_EVICTED, UCX1_FAILURE_ENDPOINT_ABORTED);
		ucx1_peer_drop_if_unused(peer);
	}
	mutex_unlock(&wireup->lock);
	if (!endpoint)
		return -ENOENT;
	return peer ? 0 : -EALREADY;
}

/* Returns the context with a reference to its struct device, or NULL. */
struct ucx1_context *ucx1_wireup_get_context(struct ucx1_wireup *wireup, u32 id)
{
	struct ucx1_directory *directory;
	struct ucx1_context *ctx = NULL;

	mutex_lock(&wireup->lock);
	directory = find_directory(wireup, id);
	if (directory) {
		ctx = directory->ctx;
		get_device(&ctx->dev);
	}
	mutex_unlock(&wireup->lock);
	return ctx;
}
