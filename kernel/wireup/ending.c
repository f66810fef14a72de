// SPDX-License-Identifier: GPL-2.0-only
/*
 * What is kept of an endpoint that has failed or been closed.
 *
 * A DC target takes messages whatever has become of their endpoint, and the sender's
 * process counts them as delivered until it has heard of the failure. So the endpoint
 * is not drained until that process has released it, or its context has ended.
 *
 * An endpoint that the peer made may hold stream bytes for a claim that is yet to
 * come. It is then a leftover, and the claim learns of it as its predecessor.
 */
#include "wireup/private.h"

/* By then a peer that is cut off has heard of it, or has given us up by itself. */
#define GRACE_IN_LIMITS 2

/* In its own session, a leftover has a match that no packet can name. */
static u32 leftover_key(u32 number)
{
	return ucx1_endpoint_key(UCX1_MATCH_LATER, number & UCX1_NUMBER_MAX);
}

static u32 number_of(const struct ucx1_endpoint *endpoint)
{
	return endpoint->key >> 2;
}

static bool is_counted_and_unclaimed(const struct ucx1_endpoint *endpoint)
{
	return !endpoint->claimed && (endpoint->key & 3) == UCX1_MATCH_IN_ORDER;
}

bool ucx1_endpoint_is_remade(const struct ucx1_endpoint *endpoint)
{
	return endpoint->peer && is_counted_and_unclaimed(endpoint) &&
	       ucx1_number_is_past(endpoint->peer, number_of(endpoint));
}

bool ucx1_endpoint_is_claimable(const struct ucx1_endpoint *endpoint)
{
	if (!endpoint->peer)
		return endpoint->left_with;
	return is_counted_and_unclaimed(endpoint) && !ucx1_endpoint_is_remade(endpoint);
}

static void drain(struct ucx1_endpoint *endpoint)
{
	list_del_init(&endpoint->cut_off_entry);
	endpoint->may_receive = false;
	ucx1_endpoint_report(endpoint);
}

/* Takes the lock. */
void ucx1_ending_drain(struct work_struct *work)
{
	struct ucx1_directory *directory = container_of(work, typeof(*directory), drain_work.work);
	struct ucx1_endpoint *endpoint, *next;

	mutex_lock(&directory->wireup->lock);
	list_for_each_entry_safe(endpoint, next, &directory->cut_off, cut_off_entry) {
		long left = endpoint->deadline - jiffies;

		if (left > 0) {
			queue_delayed_work(directory->wireup->workqueue, &directory->drain_work,
					   left);
			break;
		}
		drain(endpoint);
	}
	mutex_unlock(&directory->wireup->lock);
}

/* For an endpoint whose release cannot reach us. */
static void drain_later(struct ucx1_endpoint *endpoint)
{
	unsigned long grace = msecs_to_jiffies(GRACE_IN_LIMITS * ucx1_liveness_limit_ms());
	struct ucx1_directory *directory = endpoint->directory;

	endpoint->deadline = jiffies + grace;
	list_add_tail(&endpoint->cut_off_entry, &directory->cut_off);
	queue_delayed_work(directory->wireup->workqueue, &directory->drain_work, grace);
}

static void await_release(struct ucx1_endpoint *endpoint, struct ucx1_peer *peer)
{
	const struct ucx1_link *pair = endpoint->links[UCX1_LINK_PAIR];

	endpoint->may_receive = true;
	endpoint->serial = pair->shake.serial;
	endpoint->peer_serial = pair->shake.peer_serial;
	if (xa_insert(&peer->ending, endpoint->peer_serial, endpoint, GFP_KERNEL_ACCOUNT))
		drain_later(endpoint);
	else
		endpoint->ending_with = peer;
}

static void leave_peer(struct ucx1_endpoint *endpoint)
{
	if (endpoint->ending_with)
		xa_erase(&endpoint->ending_with->ending, endpoint->peer_serial);
	endpoint->ending_with = NULL;
}

/* Closes the links, and leaves the endpoint without a peer. */
void ucx1_endpoint_disconnect(struct ucx1_endpoint *endpoint, enum ucx1_ioc_failure reason,
			      enum ucx1_ioc_failure tell)
{
	bool claimable = endpoint->attached && ucx1_endpoint_is_claimable(endpoint);
	struct ucx1_peer *peer = endpoint->peer;
	enum ucx1_link_kind kind;

	for (kind = 0; kind < UCX1_ENDPOINT_LINKS; kind++) {
		if (endpoint->links[kind])
			ucx1_link_close(endpoint->links[kind], tell);
	}
	xa_erase(&peer->endpoints, endpoint->key);
	endpoint->peer = NULL;
	endpoint->failure = reason;
	if (!endpoint->named || endpoint->directory->stopped)
		return;

	await_release(endpoint, peer);
	if (claimable && !xa_insert(&peer->endpoints, leftover_key(number_of(endpoint)), endpoint,
				    GFP_KERNEL_ACCOUNT))
		endpoint->left_with = peer;
}

/* The process takes nothing more as delivered. While the pair link is open, its CLOSE says so. */
void ucx1_endpoint_release(struct ucx1_endpoint *endpoint)
{
	struct ucx1_peer *peer = endpoint->ending_with;
	struct ucx1_packet packet = {
		.type = UCX1_PACKET_CLOSE,
		.flags = UCX1_PACKET_RELEASED,
		.reason = UCX1_FAILURE_ENDPOINT_ABORTED,
		.from.serial = cpu_to_be32(endpoint->serial),
		.to.serial = cpu_to_be32(endpoint->peer_serial),
		.kind = UCX1_LINK_PAIR,
		.match = endpoint->key & 3,
		.number = cpu_to_be32(number_of(endpoint)),
	};

	if (peer && endpoint->may_send) {
		ucx1_peer_address(peer, &packet);
		ucx1_notice_post(peer->key.host, &packet);
	}
	endpoint->may_send = false;
}

/* The other end, whose pair link has this serial, has been released. @peer may be NULL. */
void ucx1_ending_receive_release(struct ucx1_peer *peer, u32 serial)
{
	struct ucx1_endpoint *endpoint = peer ? xa_load(&peer->ending, serial) : NULL;

	if (endpoint && endpoint->may_receive)
		drain(endpoint);
}

/* Whether the process has yet to release that other end. */
bool ucx1_ending_may_send(struct ucx1_peer *peer, u32 serial)
{
	struct ucx1_endpoint *endpoint = peer ? xa_load(&peer->ending, serial) : NULL;

	return endpoint && endpoint->may_send;
}

/* Waits for a link, because the other end may not exist before that. */
void ucx1_endpoint_tell_done(struct ucx1_endpoint *endpoint)
{
	struct ucx1_link *link = endpoint->links[UCX1_LINK_PAIR] ?: endpoint->links[UCX1_LINK_RC];
	struct ucx1_packet packet;

	if (!endpoint->done || endpoint->told_done || link->shake.state != UCX1_SHAKE_CONNECTED)
		return;
	ucx1_link_address(link, &packet);
	packet.type = UCX1_PACKET_DONE;
	ucx1_notice_post(endpoint->peer->key.host, &packet);
	endpoint->told_done = true;
}

/* Every endpoint of @peer has failed, and the count by which they pair is about to restart. */
void ucx1_ending_lose_session(struct ucx1_peer *peer, bool cut_off)
{
	struct ucx1_endpoint *endpoint;
	u32 next = peer->next_number;
	unsigned long index;

	xa_for_each(&peer->ending, index, endpoint) {
		leave_peer(endpoint);
		endpoint->cut_off = cut_off;
		if (cut_off && endpoint->may_receive)
			drain_later(endpoint);
		else
			endpoint->may_receive = false;
		ucx1_endpoint_report(endpoint);
	}
	xa_for_each(&peer->endpoints, index, endpoint) {
		xa_erase(&peer->endpoints, index);
		if (endpoint->unwanted) {
			endpoint->left_with = NULL;
			continue;
		}
		endpoint->claims_before = (number_of(endpoint) - next) & UCX1_NUMBER_MAX;
		next = number_of(endpoint) + 1;
		list_add_tail(&endpoint->leftover_entry, &peer->leftovers);
	}
}

/* The leftover, if any, that the next UCX1_MATCH_IN_ORDER endpoint succeeds. */
struct ucx1_endpoint *ucx1_leftover_take(struct ucx1_peer *peer)
{
	struct ucx1_endpoint *endpoint;

	endpoint = list_first_entry_or_null(&peer->leftovers, typeof(*endpoint), leftover_entry);
	if (endpoint && endpoint->claims_before) {
		endpoint->claims_before--;
		return NULL;
	}
	if (endpoint)
		list_del_init(&endpoint->leftover_entry);
	else
		endpoint = xa_erase(&peer->endpoints, leftover_key(peer->next_number));
	if (endpoint)
		endpoint->left_with = NULL;
	return endpoint;
}

/* May free the peer. */
void ucx1_leftover_drop(struct ucx1_endpoint *endpoint)
{
	struct ucx1_peer *peer = endpoint->left_with;

	if (list_empty(&endpoint->leftover_entry))
		xa_erase(&peer->endpoints, leftover_key(number_of(endpoint)));
	else if (!list_is_last(&endpoint->leftover_entry, &peer->leftovers))
		list_next_entry(endpoint, leftover_entry)->claims_before +=
			endpoint->claims_before + 1;
	list_del_init(&endpoint->leftover_entry);
	endpoint->left_with = NULL;
	ucx1_peer_drop_if_unused(peer);
}

/* The endpoint is about to be freed. */
void ucx1_endpoint_forget(struct ucx1_endpoint *endpoint)
{
	leave_peer(endpoint);
	list_del(&endpoint->cut_off_entry);
	if (endpoint->left_with)
		ucx1_leftover_drop(endpoint);
}
