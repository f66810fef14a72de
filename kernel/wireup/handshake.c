// SPDX-License-Identifier: GPL-2.0-only
#include "wireup/handshake.h"

void ucx1_shake_init(struct ucx1_shake *shake, u32 serial)
{
	*shake = (struct ucx1_shake) { .serial = serial };
}

unsigned int ucx1_shake_start(struct ucx1_shake *shake)
{
	if (shake->state != UCX1_SHAKE_IDLE)
		return 0;
	shake->state = UCX1_SHAKE_PREPARING;
	return UCX1_DO_PREPARE;
}

static unsigned int configure(struct ucx1_shake *shake)
{
	shake->state = UCX1_SHAKE_CONFIGURING;
	return UCX1_DO_CONFIGURE;
}

unsigned int ucx1_shake_prepared(struct ucx1_shake *shake)
{
	if (shake->state != UCX1_SHAKE_PREPARING)
		return 0;
	if (shake->peer_serial)
		return configure(shake);
	shake->state = UCX1_SHAKE_REQUESTED;
	return UCX1_DO_SEND;
}

unsigned int ucx1_shake_configured(struct ucx1_shake *shake)
{
	if (shake->state != UCX1_SHAKE_CONFIGURING)
		return 0;
	if (shake->peer_replied) {
		shake->state = UCX1_SHAKE_CONNECTED;
		return UCX1_DO_SEND | UCX1_DO_REPORT;
	}
	shake->state = UCX1_SHAKE_REPLIED;
	return UCX1_DO_SEND;
}

static unsigned int learn(struct ucx1_shake *shake, u32 from)
{
	shake->peer_serial = from;
	if (shake->state == UCX1_SHAKE_REQUESTED)
		return UCX1_DO_LEARN | configure(shake);
	return UCX1_DO_LEARN | ucx1_shake_start(shake);
}

static unsigned int fail(struct ucx1_shake *shake)
{
	shake->state = UCX1_SHAKE_CLOSED;
	return UCX1_DO_FAIL;
}

static unsigned int receive_request(struct ucx1_shake *shake, u32 from)
{
	if (!shake->peer_serial)
		return learn(shake, from);
	/* The peer only asks again after it has given up the link that we know. */
	if ((s32)(from - shake->peer_serial) > 0)
		return fail(shake);
	if (from == shake->peer_serial && shake->state == UCX1_SHAKE_REPLIED)
		return UCX1_DO_SEND;
	return 0;
}

/* A reply and an acknowledgment both say that the sender's QP is ready. */
static unsigned int receive_ready(struct ucx1_shake *shake, bool wants_ack, u32 from)
{
	unsigned int send = wants_ack ? UCX1_DO_SEND : 0;

	if (shake->peer_serial && from != shake->peer_serial)
		return UCX1_DO_REFUSE;

	switch (shake->state) {
	case UCX1_SHAKE_REQUESTED:
		if (!wants_ack)
			return 0;
		shake->peer_replied = true;
		return learn(shake, from);
	case UCX1_SHAKE_CONFIGURING:
		shake->peer_replied = true;
		return 0;
	case UCX1_SHAKE_REPLIED:
		shake->peer_replied = true;
		shake->state = UCX1_SHAKE_CONNECTED;
		return send | UCX1_DO_REPORT;
	case UCX1_SHAKE_CONNECTED:
		return send;
	default:
		return 0;
	}
}

/* A close names whichever incarnations its sender knew. */
static unsigned int receive_close(struct ucx1_shake *shake, u32 from, u32 to)
{
	if (to && to != shake->serial)
		return 0;
	if (shake->peer_serial ? from != shake->peer_serial : !to)
		return 0;
	return fail(shake);
}

unsigned int ucx1_shake_receive(struct ucx1_shake *shake, enum ucx1_shake_message message, u32 from,
				u32 to)
{
	if (shake->state == UCX1_SHAKE_CLOSED)
		return ucx1_shake_receive_unknown(message);
	if (message == UCX1_SHAKE_CLOSE)
		return receive_close(shake, from, to);
	if (message == UCX1_SHAKE_REQUEST)
		return receive_request(shake, from);
	if (to != shake->serial)
		return UCX1_DO_REFUSE;
	return receive_ready(shake, message == UCX1_SHAKE_REPLY, from);
}

/*
 * When a session ends, its endpoints' links end too, and send no CLOSE. So such a link may
 * accept a message only if, after this call, @session's peer is the sender's session, @from.
 */
unsigned int ucx1_shake_check_session(struct ucx1_shake *session, u32 from)
{
	return from == session->peer_serial ? 0 : receive_request(session, from);
}

/* For a message that finds no link. Only a request may make one. */
unsigned int ucx1_shake_receive_unknown(enum ucx1_shake_message message)
{
	return message == UCX1_SHAKE_REPLY || message == UCX1_SHAKE_ACK ? UCX1_DO_REFUSE : 0;
}

/* Returns whether the peer may know of the link, and so has to be told. */
bool ucx1_shake_close(struct ucx1_shake *shake)
{
	bool known = shake->state != UCX1_SHAKE_CLOSED &&
		     (shake->peer_serial || shake->state == UCX1_SHAKE_REQUESTED);

	shake->state = UCX1_SHAKE_CLOSED;
	return known;
}

bool ucx1_shake_waiting(const struct ucx1_shake *shake)
{
	return shake->state == UCX1_SHAKE_REQUESTED || shake->state == UCX1_SHAKE_REPLIED;
}

enum ucx1_shake_message ucx1_shake_message(const struct ucx1_shake *shake)
{
	switch (shake->state) {
	case UCX1_SHAKE_REQUESTED:
		return UCX1_SHAKE_REQUEST;
	case UCX1_SHAKE_REPLIED:
		return UCX1_SHAKE_REPLY;
	case UCX1_SHAKE_CONNECTED:
		return UCX1_SHAKE_ACK;
	default:
		return UCX1_SHAKE_CLOSE;
	}
}
