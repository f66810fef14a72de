// SPDX-License-Identifier: GPL-2.0-only
#include "core/trace.h"
#include "wireup/connect.h"
#include "wireup/notice.h"
#include "wireup/receive.h"
#include "wireup/session.h"
#include "wireup/teardown.h"

/* Links that a context holds for peers that have not finished the handshake. */
#define MAX_HALF_OPEN 1024

/* A packet that is being handled, and what has been looked up for it. */
struct rx {
	struct ucx1_wireup *wireup;
	const struct ucx1_packet *packet;
	const struct ib_gid_attr *gid; /* the local GID that it was sent to */
	struct ucx1_ioc_identity from;
	struct ucx1_host *host; /* NULL if we have no record of it */
	struct ucx1_directory *directory;
};

static void count(struct rx *rx, enum ucx1_wireup_counter counter)
{
	rx->wireup->counters[counter]++;
}

static struct ucx1_peer *find_peer(struct rx *rx)
{
	struct ucx1_peer_key key = {
		.directory = rx->directory,
		.host = rx->host,
		.cookie = rx->from.cookie,
		.context = rx->from.context,
	};

	return rx->host ? ucx1_peer_find(&key) : NULL;
}

/* Whether an answer about a closed pair link may carry UCX1_PACKET_RELEASED. */
static bool releases(struct rx *rx, enum ucx1_packet_type type)
{
	const struct ucx1_packet *packet = rx->packet;

	if (packet->kind != UCX1_LINK_PAIR || !rx->directory ||
	    (type != UCX1_PACKET_CLOSE && packet->type != UCX1_PACKET_CLOSE))
		return false;
	return !ucx1_endpoint_may_send(find_peer(rx), be32_to_cpu(packet->from.serial));
}

/* Answers without creating state, by swapping the addresses in the packet. */
static void answer(struct rx *rx, enum ucx1_packet_type type, enum ucx1_ioc_failure reason)
{
	const struct ucx1_packet *packet = rx->packet;
	struct ucx1_wireup *wireup = rx->wireup;
	struct ucx1_packet reply = {
		.type = type,
		.flags = releases(rx, type) ? UCX1_PACKET_RELEASED : 0,
		.reason = reason,
		.from = packet->to,
		.to = packet->from,
		.token = packet->token,
		.notice = reason ? 0 : packet->notice,
		.kind = packet->kind,
		.match = ucx1_match_reverse(packet->match),
		.number = packet->number,
	};
	struct ucx1_route *route;

	ucx1_agent_set_source(wireup, rx->gid, &reply);
	if (rx->host) {
		ucx1_agent_send(wireup, rx->host->route, &reply);
		return;
	}

	if (!__ratelimit(&wireup->unknown_host_limit)) {
		count(rx, UCX1_COUNT_OVERLOAD);
		return;
	}
	route = ucx1_route_create(&wireup->router, rx->gid, &rx->from.location,
				  rx->from.control_qpn);
	if (IS_ERR(route))
		return;
	ucx1_agent_send(wireup, route, &reply);
	ucx1_route_put(route);
}

/* Answers are never answered, so two hosts cannot keep each other busy. */
static bool wants_answer(const struct ucx1_packet *packet)
{
	if (packet->type >= UCX1_PACKET_CLOSE && packet->type <= UCX1_PACKET_GONE)
		return packet->notice;
	return packet->type < UCX1_PACKET_CLOSE || packet->type == UCX1_PACKET_PROBE;
}

static u32 endpoint_key(const struct ucx1_packet *packet)
{
	return ucx1_endpoint_key(ucx1_match_reverse(packet->match), be32_to_cpu(packet->number));
}

static struct ucx1_link *find_link(struct ucx1_peer *peer, const struct ucx1_packet *packet)
{
	struct ucx1_endpoint *endpoint;

	if (!peer)
		return NULL;
	if (packet->kind == UCX1_LINK_SESSION)
		return peer->session;
	endpoint = xa_load(&peer->endpoints, endpoint_key(packet));
	return endpoint ? endpoint->links[packet->kind] : NULL;
}

static struct ucx1_link *create_endpoint_link(struct ucx1_peer *peer,
					      const struct ucx1_packet *packet)
{
	struct ucx1_endpoint *endpoint = ucx1_endpoint_get(peer, endpoint_key(packet));
	bool optional = packet->kind == UCX1_LINK_RC && (packet->flags & UCX1_PACKET_OPTIONAL);
	struct ucx1_link *link;

	if (IS_ERR(endpoint))
		return NULL;

	link = ucx1_endpoint_add_link(endpoint, packet->kind, optional);
	if (!link) {
		ucx1_endpoint_drop_if_unused(endpoint);
		return NULL;
	}
	ucx1_link_set_half_open(link);
	return link;
}

static struct ucx1_link *get_session(struct rx *rx)
{
	struct ucx1_peer *peer = ucx1_peer_get(rx->directory, &rx->from);
	struct ucx1_link *session;

	if (IS_ERR(peer))
		return NULL;
	if (peer->session)
		return peer->session;

	session = ucx1_session_get(peer);
	if (session)
		ucx1_link_set_half_open(session);
	else
		ucx1_peer_drop_if_unused(peer);
	return session;
}

/*
 * Whether the request is for an endpoint that the process has claimed and closed.
 * An RC link without a pair link needs no claim, so an in-order request for one is accepted.
 */
static bool was_removed(struct ucx1_peer *peer, const struct ucx1_packet *packet)
{
	struct ucx1_endpoint *endpoint = xa_load(&peer->endpoints, endpoint_key(packet));

	if (endpoint && endpoint->owner == UCX1_OWNER_CLAIMED)
		return false;
	if (packet->match == UCX1_MATCH_IN_ORDER)
		return packet->kind == UCX1_LINK_PAIR && !(packet->flags & UCX1_PACKET_ANYWAY) &&
		       ucx1_peer_has_claimed(peer, be32_to_cpu(packet->number));
	return packet->match == UCX1_MATCH_PEER_NUMBER;
}

/* Returns why the request is refused, if it is. */
static enum ucx1_ioc_failure accept_request(struct rx *rx)
{
	struct ucx1_directory *directory = rx->directory;
	const struct ucx1_packet *packet = rx->packet;
	struct ucx1_link *link;

	if ((packet->flags & UCX1_PACKET_OPTIONAL) &&
	    directory->rc_count >= directory->ctx->params.max_optional_rc)
		return UCX1_FAILURE_PEER_RESOURCES;
	link = get_session(rx);
	if (!link)
		return UCX1_FAILURE_PEER_RESOURCES;

	if (packet->kind != UCX1_LINK_SESSION) {
		if (!ucx1_link_check_session(link, packet)) {
			count(rx, UCX1_COUNT_STALE);
			return UCX1_FAILURE_NONE;
		}
		if (was_removed(link->peer, packet))
			return UCX1_FAILURE_ENDPOINT_REMOVED;
		link = create_endpoint_link(link->peer, packet);
		if (!link)
			return UCX1_FAILURE_PEER_RESOURCES;
	}
	ucx1_link_receive(link, packet);
	return UCX1_FAILURE_NONE;
}

static void receive_first_request(struct rx *rx)
{
	enum ucx1_ioc_failure refusal;

	/* The request may create a session as well as its own link. */
	if (rx->directory->half_open + 2 > MAX_HALF_OPEN) {
		count(rx, UCX1_COUNT_OVERLOAD);
		/* BUSY extends a deadline, and only a session can time out. */
		if (rx->packet->kind == UCX1_LINK_SESSION)
			answer(rx, UCX1_PACKET_BUSY, UCX1_FAILURE_NONE);
		return;
	}
	refusal = accept_request(rx);
	if (refusal)
		answer(rx, UCX1_PACKET_CLOSE, refusal);
}

/* A link takes no parameters from a CLOSE, or from a packet for another incarnation. */
static bool needs_session_check(const struct ucx1_link *link, const struct ucx1_packet *packet)
{
	if (link->kind == UCX1_LINK_SESSION || packet->type == UCX1_PACKET_CLOSE)
		return false;
	return packet->type == UCX1_PACKET_REQUEST ||
	       be32_to_cpu(packet->to.serial) == link->shake.serial;
}

static void receive_for_link(struct rx *rx)
{
	const struct ucx1_packet *packet = rx->packet;
	struct ucx1_link *link = find_link(find_peer(rx), packet);
	unsigned int actions;

	if (!link && packet->type == UCX1_PACKET_REQUEST) {
		receive_first_request(rx);
		return;
	}
	if (link && needs_session_check(link, packet) &&
	    !ucx1_link_check_session(link->peer->session, packet)) {
		count(rx, UCX1_COUNT_STALE);
		return;
	}

	actions = link ? ucx1_link_receive(link, packet) : ucx1_shake_receive_unknown(packet->type);
	if (actions & UCX1_DO_REFUSE)
		answer(rx, UCX1_PACKET_CLOSE, UCX1_FAILURE_ENDPOINT_REMOVED);
	if (!actions || (actions & UCX1_DO_REFUSE))
		count(rx, UCX1_COUNT_STALE);
}

static void receive_release(struct rx *rx)
{
	const struct ucx1_packet *packet = rx->packet;

	if (packet->flags & UCX1_PACKET_RELEASED)
		ucx1_endpoint_receive_release(find_peer(rx), be32_to_cpu(packet->from.serial));
}

/* The link that the packet names, in this incarnation. */
static struct ucx1_link *find_named_link(struct rx *rx)
{
	struct ucx1_link *link = find_link(find_peer(rx), rx->packet);

	if (link && link->shake.serial == be32_to_cpu(rx->packet->to.serial))
		return link;
	count(rx, UCX1_COUNT_STALE);
	return NULL;
}

static void receive_done(struct rx *rx)
{
	struct ucx1_link *link = find_named_link(rx);
	struct ucx1_endpoint *endpoint = link ? link->endpoint : NULL;

	if (endpoint && endpoint->owner != UCX1_OWNER_KERNEL) {
		endpoint->peer_done = true;
		ucx1_endpoint_report(endpoint);
	} else if (endpoint) {
		ucx1_endpoint_fail(endpoint, UCX1_FAILURE_ENDPOINT_CLOSED,
				   UCX1_FAILURE_ENDPOINT_CLOSED);
	}
}

static void receive_busy(struct rx *rx)
{
	struct ucx1_link *link = find_named_link(rx);

	if (link)
		ucx1_link_extend_deadline(link);
}

/*
 * A GONE may be retransmitted after the process has made new endpoints to that address.
 * To those the context never existed, so they get the same error as from a refusal.
 */
static enum ucx1_ioc_failure reason_for(const struct ucx1_peer *peer,
					const struct ucx1_packet *gone)
{
	const struct ucx1_link *session = peer->session;
	bool was_known = session && (session->shake.peer_serial ||
				     session->shake.serial == be32_to_cpu(gone->to.serial));

	return gone->notice && !was_known ? UCX1_FAILURE_NO_WORKER : ucx1_packet_reason(gone);
}

static void receive_gone(struct rx *rx)
{
	struct ucx1_peer *peer = find_peer(rx);

	if (peer)
		ucx1_session_fail(peer, reason_for(peer, rx->packet), UCX1_FAILURE_NONE);
	else
		count(rx, UCX1_COUNT_STALE);
}

/* A closing context still accepts sessions, so that those peers get its GONE and the reason. */
static bool is_listening(const struct ucx1_directory *directory, const struct ucx1_packet *packet)
{
	return !directory->stopped ||
	       (packet->type == UCX1_PACKET_REQUEST && packet->kind == UCX1_LINK_SESSION);
}

static void dispatch(struct rx *rx)
{
	struct mem_cgroup *memcg = ucx1_account_enter(&rx->directory->ctx->account);

	switch (rx->packet->type) {
	case UCX1_PACKET_DONE:
		receive_done(rx);
		break;
	case UCX1_PACKET_GONE:
		receive_gone(rx);
		break;
	case UCX1_PACKET_BUSY:
		receive_busy(rx);
		break;
	default:
		receive_for_link(rx);
		receive_release(rx);
	}
	set_active_memcg(memcg);
}

static void receive_for_context(struct rx *rx)
{
	const struct ucx1_packet *packet = rx->packet;
	bool is_handshake = packet->type < UCX1_PACKET_CLOSE;
	struct ucx1_directory *directory;

	directory = xa_load(&rx->wireup->directories, be32_to_cpu(packet->to.context));
	if (directory && directory->ctx->cookie != be64_to_cpu(packet->to.cookie)) {
		count(rx, UCX1_COUNT_BAD_COOKIE);
		return;
	}

	if (!directory || !is_listening(directory, packet)) {
		if (!directory && is_handshake)
			answer(rx, UCX1_PACKET_GONE, UCX1_FAILURE_NO_WORKER);
		count(rx, UCX1_COUNT_STALE);
	} else if (!ucx1_gid_same(rx->gid, directory->ctx->gid)) {
		if (is_handshake)
			answer(rx, UCX1_PACKET_GONE, UCX1_FAILURE_ADDRESS_CHANGED);
		count(rx, UCX1_COUNT_STALE);
	} else {
		rx->directory = directory;
		dispatch(rx);
	}
	/* Last, because UCX1_PACKET_RELEASED in the answer depends on what a CLOSE did. */
	if (!is_handshake && wants_answer(packet))
		answer(rx, UCX1_PACKET_NOTED, UCX1_FAILURE_NONE);
}

static void receive_noted(struct rx *rx)
{
	const struct ucx1_packet *packet = rx->packet;
	struct ucx1_directory *directory;

	if (!ucx1_notice_ack(rx->wireup, packet)) {
		count(rx, UCX1_COUNT_STALE);
		return;
	}
	directory = xa_load(&rx->wireup->directories, be32_to_cpu(packet->to.context));
	if (directory && directory->ctx->cookie == be64_to_cpu(packet->to.cookie)) {
		rx->directory = directory;
		receive_release(rx);
	}
}

static void receive_for_host(struct rx *rx)
{
	const struct ucx1_packet *packet = rx->packet;
	struct ucx1_host *host = rx->host;
	bool ours = host && host->token == be64_to_cpu(packet->token);

	if (packet->type == UCX1_PACKET_PROBE && host) {
		answer(rx, UCX1_PACKET_ALIVE, UCX1_FAILURE_NONE);
	} else if (packet->type == UCX1_PACKET_ALIVE && ours) {
		ucx1_host_answered(host, be32_to_cpu(packet->number));
	} else if (packet->type == UCX1_PACKET_RESTARTED && ours) {
		ucx1_notice_ack(rx->wireup, packet);
		ucx1_session_fail_host(host, UCX1_FAILURE_HOST_RESTARTED);
	} else if (packet->type == UCX1_PACKET_NOTED) {
		receive_noted(rx);
	} else if (!ours) {
		count(rx, UCX1_COUNT_STALE);
	}
}

static void receive_valid(struct rx *rx, const struct ucx1_delivery *delivery)
{
	const struct ucx1_packet *packet = rx->packet;

	trace_ucx1_packet_receive(packet->type, packet->kind, packet->reason,
				  be32_to_cpu(packet->from.context),
				  be32_to_cpu(packet->to.context));
	if (!rx->gid) {
		count(rx, UCX1_COUNT_STALE);
		return;
	}
	/* A forged source GID would aim our answers, and an RC QP, at a third party. */
	if (ucx1_gid_is_ethernet(rx->gid) &&
	    memcmp(packet->gid, delivery->source.raw, sizeof(packet->gid))) {
		count(rx, UCX1_COUNT_GARBLED);
		return;
	}

	rx->from.epoch = be64_to_cpu(packet->from.epoch);
	rx->from.cookie = be64_to_cpu(packet->from.cookie);
	rx->from.context = be32_to_cpu(packet->from.context);
	rx->from.control_qpn = delivery->source_qpn;
	rx->from.location.lid = be16_to_cpu(packet->lid);
	rx->from.location.flags = be16_to_cpu(packet->location_flags);
	memcpy(rx->from.location.gid, packet->gid, sizeof(packet->gid));

	if (be64_to_cpu(packet->to.epoch) != rx->wireup->epoch) {
		if (wants_answer(packet))
			answer(rx, UCX1_PACKET_RESTARTED, UCX1_FAILURE_NONE);
		count(rx, UCX1_COUNT_STALE);
		return;
	}

	rx->host = ucx1_host_find(rx->wireup, rx->gid, &rx->from);
	if (rx->host) {
		/* The packet may end the host's last session. */
		ucx1_host_hold(rx->host);
		ucx1_host_heard(rx->host);
	}
	if (packet->type <= UCX1_PACKET_BUSY)
		receive_for_context(rx);
	else
		receive_for_host(rx);
	if (rx->host)
		ucx1_host_put(rx->host);
}

void ucx1_receive_packet(void *owner, const struct ucx1_delivery *delivery)
{
	struct rx rx = {
		.wireup = owner,
		.packet = delivery->packet,
		.gid = delivery->destination,
	};

	mutex_lock(&rx.wireup->lock);
	count(&rx, UCX1_COUNT_RECEIVED);
	switch (ucx1_packet_check(delivery->packet, delivery->length)) {
	case UCX1_PACKET_VALID:
		receive_valid(&rx, delivery);
		break;
	case UCX1_PACKET_BAD_LENGTH:
		count(&rx, UCX1_COUNT_BAD_LENGTH);
		break;
	case UCX1_PACKET_BAD_VERSION:
		count(&rx, UCX1_COUNT_BAD_VERSION);
		break;
	case UCX1_PACKET_GARBLED:
		count(&rx, UCX1_COUNT_GARBLED);
		break;
	}
	mutex_unlock(&rx.wireup->lock);
}
