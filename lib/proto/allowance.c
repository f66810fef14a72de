// SPDX-License-Identifier: BSD-2-Clause
#include "proto/allowance.h"
#include "proto/peer.h"

/* A thousand first allowances and their endpoints make up less than the limit. */
#define FIRST_SHARE 1200
/* Busy senders get bonuses on top, which count as held: these parts of it in all, and each. */
#define BONUS_SHARE 4
#define LARGEST_BONUS_SHARE 16

_Static_assert(sizeof(struct incoming) + 48 <= MESSAGE_COST, "it is no underestimate");

uint32_t allowance_first(const struct ucx1_options *options)
{
	return options->unexpected_limit ? larger(options->unexpected_limit / FIRST_SHARE, 1) : 0;
}

static uint64_t beyond(uint64_t bytes, uint64_t taken)
{
	return bytes - smaller(taken, bytes);
}

/* The sender */

static void set_full(struct ucx1_ep *ep, bool full)
{
	ep->peer->full = full;
	conn_show(ep->conn, UCX1_STATS_PEER_FULL, full);
}

/* For a send whose turn it is, and that costs more than is left. 0 if it may go now. */
OUT_OF_LINE int allowance_obtain(struct ucx1_ep *ep, uint32_t cost)
{
	struct conn *conn = ep->conn;
	struct peer *peer;
	int err;

	if (conn->peer_unlimited) {
		conn->allowance = UINT32_MAX;
		return 0;
	}
	err = peer_prepare(ep);
	peer = ep->peer;
	if (!err && !peer->asked) {
		uint32_t left = conn->allowance + peer->reserve;

		err = peer_send(ep, WIRE_ASK, (uint64_t)cost << 32 | left, NULL, 0);
		if (!err) {
			conn->allowance = left;
			peer->reserve = 0;
			peer->need = cost;
			peer->asked = true;
		}
	}
	if (err || cost <= conn->allowance)
		return err;
	return peer->full ? RECEIVER_FULL : conn_refuse(conn, NULL);
}

/* The send that has asked may still be waiting, and must not have to ask again. */
static void hold(struct ucx1_ep *ep, uint64_t bytes)
{
	struct peer *peer = ep->peer;

	bytes = smaller(bytes, UINT32_MAX);
	peer->reserve = smaller(bytes / 2, beyond(bytes, peer->need));
	ep->conn->allowance = bytes - peer->reserve;
}

/* The sends that were waiting have gone, and the endpoint keeps only @bytes. */
static int give_back(struct ucx1_ep *ep, enum wire_id id, uint64_t bytes)
{
	struct peer *peer = ep->peer;
	int err = 0;

	/* A request that is under way has the bonus settled anew. */
	if (!peer->asked) {
		hold(ep, smaller(ep->conn->allowance + peer->reserve, bytes));
		err = peer_send_note_now(ep, id, 0);
	}
	peer->recalled = err == -EAGAIN;
	return err;
}

void allowance_receive_grant(void *worker, const struct ucx1_message *message)
{
	struct peer *peer = peer_of_message(worker, message);
	struct ucx1_ep *ep = message->ep;
	uint32_t bytes = message->header;

	if (!peer)
		return;
	if (message->header & WIRE_RECALL) {
		if (peer->asked || peer->recalled)
			return;
		peer->recalled = true;
		peer_send_note_by(ep, give_back, WIRE_ASK, bytes);
		return;
	}
	set_full(ep, message->header & WIRE_FULL);
	if (!peer->full) {
		hold(ep, (uint64_t)ep->conn->allowance + bytes);
		peer->asked = false;
	}
	if (ep->conn->queued)
		conn_wake(ep->conn);
}

/* The receiver */

static void set_bonus(struct peer *peer, uint32_t bonus)
{
	struct proto *proto = peer->ep->worker->proto;

	proto->bonuses += (int64_t)bonus - peer->bonus;
	proto->bonus_count += !!bonus - !!peer->bonus;
	peer->bonus = bonus;
}

static uint64_t room_left(const struct ucx1_worker *worker)
{
	uint64_t limit = worker->group.options.unexpected_limit;

	return beyond(limit, worker->proto->held_bytes + worker->proto->bonuses);
}

/* A sender that is stopped keeps its bonus. */
static void recall_bonus(struct peer *peer)
{
	list_remove(&peer->allowance_entry);
	peer_send_urgent_note(peer->ep, WIRE_ALLOW,
			      WIRE_RECALL | allowance_first(&peer->ep->worker->group.options));
}

/*
 * The bonus covers what the send needs beyond a first allowance. The rest of it doubles with
 * each request, up to the sender's share. One that the pool cannot spare is only for that send.
 */
static void grant(struct peer *peer, uint32_t left, uint32_t need, uint32_t last_bonus)
{
	struct ucx1_worker *worker = peer->ep->worker;
	struct proto *proto = worker->proto;
	uint64_t limit = worker->group.options.unexpected_limit, pool = limit / BONUS_SHARE;
	uint64_t first = allowance_first(&worker->group.options), least = larger(first, need);
	uint64_t share = smaller(limit / LARGEST_BONUS_SHARE, pool / (proto->bonus_count + 1));
	uint64_t wanted = smaller(2 * (last_bonus + least), share);
	uint64_t spare = beyond(pool, proto->bonuses), total;

	/* From the sender that has not asked for longest. */
	if (wanted > spare && !list_empty(&proto->bonus_holders))
		recall_bonus(list_first(&proto->bonus_holders, struct peer, allowance_entry));
	spare = beyond(smaller(spare, room_left(worker)), least - first);
	total = smaller(least + smaller(wanted, spare), UINT32_MAX);
	set_bonus(peer, total - first);
	peer_send_urgent_note(peer->ep, WIRE_ALLOW, beyond(total, left));
	if (peer->bonus && proto->bonuses > pool)
		recall_bonus(peer);
	else if (peer->bonus)
		list_move_last(&proto->bonus_holders, &peer->allowance_entry);
}

void allowance_receive_request(void *arg, const struct ucx1_message *message)
{
	struct ucx1_worker *worker = arg;
	struct peer *peer = peer_of_message(worker, message);
	uint32_t left = message->header, need = message->header >> 32, last_bonus;

	if (!peer)
		return;
	last_bonus = peer->bonus;
	allowance_forget(peer);
	if (need && room_left(worker)) {
		grant(peer, left, need, last_bonus);
	} else if (need) {
		list_add_last(&worker->proto->askers, &peer->allowance_entry);
		peer_send_urgent_note(peer->ep, WIRE_ALLOW, WIRE_FULL);
	}
	allowance_answer_waiting(worker);
}

/* Less is held now. Each sender asks anew. */
OUT_OF_LINE void allowance_answer_waiting(struct ucx1_worker *worker)
{
	struct list *askers = &worker->proto->askers;

	while (room_left(worker) && !list_empty(askers)) {
		struct peer *peer = list_first(askers, struct peer, allowance_entry);

		list_remove(&peer->allowance_entry);
		peer_send_urgent_note(peer->ep, WIRE_ALLOW, 0);
	}
}

/* The sender has no bonus any more, and waits for no answer. */
void allowance_forget(struct peer *peer)
{
	set_bonus(peer, 0);
	list_remove(&peer->allowance_entry);
}
