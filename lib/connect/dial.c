// SPDX-License-Identifier: BSD-2-Clause
/* The client's side of connecting by IP address. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "connect/poller.h"
#include "connect/wire.h"
#include "worker/close.h"
#include "worker/endpoint.h"
#include "worker/failure.h"
#include "worker/lane.h"

#define KEEPALIVES_IN_LIMIT 8

struct dial {
	struct watch watch;
	struct sockaddr_storage to, from; /* the second may be AF_UNSPEC */
	socklen_t to_length;
	struct wire_request request;
	struct wire_answer answer;
	uint64_t since;
	size_t received;
	bool sent;
};

static const struct watch_type dial_type;

static void destroy_dial(struct watch *watch)
{
	watch_close(watch);
	free(container_of(watch, struct dial, watch));
}

static int failure_of_errno(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return FAILURE_DIAL_REFUSED;
	case ETIMEDOUT:
		return FAILURE_DIAL_TIMEOUT;
	case ECONNRESET:
	case EPIPE:
		return FAILURE_DIAL_PROTOCOL;
	default:
		return FAILURE_DIAL_UNREACHABLE;
	}
}

/* A listener may take as long as it likes, but its host has to answer as any peer's does. */
static void bound_silence(const struct watch *watch)
{
	int limit = (int)watch->worker->group.first->peer_timeout_ms;
	int seconds = (int)larger(limit / KEEPALIVES_IN_LIMIT / 1000, 1), on = 1;

	setsockopt(watch->socket.fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	setsockopt(watch->socket.fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
	setsockopt(watch->socket.fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));
	setsockopt(watch->socket.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof(limit));
}

/* Returns an error for the program's mistake. A refusal fails the endpoint, now or later. */
static int call(struct dial *dial, struct ucx1_ep *ep)
{
	int fd = dial->watch.socket.fd;

	watch_tie(&dial->watch, ep);
	watch_start_deadline(&dial->watch, watch_fail_endpoint, dial->since);
	dial->sent = false;
	dial->received = 0;
	bound_silence(&dial->watch);
	if (dial->from.ss_family != AF_UNSPEC &&
	    bind(fd, (struct sockaddr *)&dial->from, sizeof(dial->from)))
		return fail_errno("calling from that address");
	if (connect(fd, (struct sockaddr *)&dial->to, dial->to_length) && errno != EINPROGRESS) {
		conn_fail_later(ep->conn, failure_of_errno(errno));
		return 0;
	}
	return watch_for(&dial->watch, EPOLLOUT);
}

/* These return 0, or the reason to fail the endpoint. */
static int call_again(struct dial *dial)
{
	struct ucx1_ep *ep = dial->watch.ep;

	watch_close(&dial->watch);
	if (watch_open(&dial->watch, ep->worker, &dial_type, dial->to.ss_family)) {
		free(dial);
		return UCX1_FAILURE_LOCAL_RESOURCES;
	}
	return call(dial, ep) ? UCX1_FAILURE_LOCAL_RESOURCES : 0;
}

static int mismatch(const struct ucx1_ep *ep)
{
	return ep->worker->group.count ? FAILURE_DIAL_MISMATCH : FAILURE_DIAL_NO_ADAPTER;
}

static int claim_other_end(struct ucx1_ep *ep, const struct wire_answer *answer)
{
	const struct rail_choice choice = { FIRST_RAIL, ANY_RAIL };
	struct addresses peer;
	struct route route;

	if (addresses_unpack(answer->address, sizeof(answer->address), &peer))
		return FAILURE_DIAL_PROTOCOL;
	if (peer.rails[0].outdated)
		return FAILURE_OLD_WIRE;
	if (route_messages(ep->worker, &peer, choice, &route))
		return mismatch(ep);
	if (route.rail != ep->conn->rail && (ep->conn->failure || ep_change_rail(ep, route.rail)))
		return UCX1_FAILURE_LOCAL_RESOURCES;
	lanes_plan(ep, &peer, route.address);
	return (int)route.rail->transport->set_peer(ep->conn, route.address,
						    be32toh(answer->number));
}

static int read_answer(struct dial *dial)
{
	int err = watch_read(&dial->watch, &dial->answer, sizeof(dial->answer), &dial->received);
	struct ucx1_ep *ep = dial->watch.ep;
	struct wire_answer answer;

	if (err)
		return err == -EAGAIN ? 0 : failure_of_errno(-err);
	if (blob_import(&wire_answer_type, &answer, &dial->answer, sizeof(answer)))
		return FAILURE_DIAL_PROTOCOL;
	if (be32toh(answer.verdict) == WIRE_AGAIN)
		return call_again(dial);
	if (be32toh(answer.verdict) == WIRE_MISMATCH)
		return mismatch(ep);
	if (be32toh(answer.verdict) != WIRE_ACCEPTED)
		return FAILURE_DIAL_REJECTED;

	timer_stop(&dial->watch.deadline);
	return claim_other_end(ep, &answer);
}

static int send_request(struct dial *dial)
{
	/* A new socket takes this much whole. A failed connect shows here too. */
	ssize_t sent = send(dial->watch.socket.fd, &dial->request, sizeof(dial->request),
			    MSG_NOSIGNAL);

	/* A listener that has tired of waiting has left its answer. */
	if (sent < 0 && errno == EPIPE)
		return read_answer(dial);
	if (sent != sizeof(dial->request))
		return sent < 0 ? failure_of_errno(errno) : FAILURE_DIAL_PROTOCOL;
	dial->sent = true;
	return watch_for(&dial->watch, EPOLLIN) ? UCX1_FAILURE_LOCAL_RESOURCES : 0;
}

static void dial_ready(struct watch *watch)
{
	struct dial *dial = container_of(watch, struct dial, watch);
	struct ucx1_ep *ep = watch->ep;
	int failure;

	/* After its answer, all that a server does is hang up. */
	if (ep->conn->state != CONN_DIALLING) {
		destroy_dial(watch);
		return;
	}
	failure = dial->sent ? read_answer(dial) : send_request(dial);
	if (failure)
		ep_fail(ep, failure);
}

static const struct watch_type dial_type = { dial_ready, destroy_dial };

static int write_request(struct ucx1_worker *worker, struct ucx1_dial_options options,
			 struct wire_request *request)
{
	int err;

	if (options.private_length > UCX1_PRIVATE_MAX)
		return fail(-EMSGSIZE,
			    "%u bytes of private data are more than UCX1_PRIVATE_MAX (%d)",
			    options.private_length, UCX1_PRIVATE_MAX);
	if (options.private_length && !options.private_data)
		return fail_null("private_data");
	err = ucx1_worker_address(worker, request->address, sizeof(request->address));
	if (err < 0)
		return err;

	request->client_id = htobe64(options.client_id);
	request->private_length = htobe32(options.private_length);
	if (options.private_length)
		memcpy(request->private_data, options.private_data, options.private_length);
	blob_seal(&wire_request_type, request);
	return 0;
}

EXPORT int ucx1_dial(struct ucx1_worker *worker, const struct sockaddr *address, socklen_t length,
		     const struct ucx1_dial_options *dial_options,
		     const struct ucx1_ep_options *given_options, struct ucx1_ep **ep_out)
{
	WORKER_GUARD(worker);
	struct connect connect = { .match = UCX1_MATCH_LATER, .paired = true };
	struct ucx1_dial_options given = {};
	struct ucx1_ep_options options;
	struct ucx1_ep *ep;
	struct dial *dial;
	int err = ep_out ? ep_read_options(worker, given_options, &options) : fail_null("ep");

	if (!err)
		err = watch_check_address(address, length);
	if (!err && dial_options)
		err = read_sized(&given, dial_options,
				 SIZED(struct ucx1_dial_options, from, "the dial options"));
	if (err)
		return err;
	dial = calloc(1, sizeof(*dial));
	if (!dial)
		return fail_memory();

	dial->to_length = smaller(length, sizeof(dial->to));
	memcpy(&dial->to, address, dial->to_length);
	err = write_request(worker, given, &dial->request);
	if (!err)
		err = watch_open(&dial->watch, worker, &dial_type, address->sa_family);
	if (err) {
		free(dial);
		return err;
	}
	err = ep_create(worker->group.first, &connect, &options, &ep);
	if (err) {
		destroy_dial(&dial->watch);
		return err;
	}

	/* From here on the endpoint owns it. */
	dial->since = timer_now();
	if (given.from)
		dial->from = *given.from;
	err = call(dial, ep);
	if (!err && given.from && !ep->conn->failure)
		getsockname(dial->watch.socket.fd, (struct sockaddr *)given.from,
			    &(socklen_t) { sizeof(*given.from) });
	if (err)
		ep_destroy(ep);
	else
		*ep_out = ep;
	return err;
}
