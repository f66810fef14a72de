/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The three-way handshake of a link, as pure logic: events go in, actions come
 * out. Both ends run the same machine, so a simultaneous connect is no special
 * case. Documentation/wireup.md has the diagram.
 *
 * Each incarnation of a link has a serial number, never 0, that grows within
 * its context. Messages name both incarnations, so a late one fits no newer link.
 */
#ifndef UCX1_WIREUP_HANDSHAKE_H
#define UCX1_WIREUP_HANDSHAKE_H

#include <linux/types.h>

enum ucx1_shake_state {
	UCX1_SHAKE_IDLE,
	UCX1_SHAKE_PREPARING, /* making the QP */
	UCX1_SHAKE_REQUESTED,
	UCX1_SHAKE_CONFIGURING, /* pointing the QP at the peer's */
	UCX1_SHAKE_REPLIED,
	UCX1_SHAKE_CONNECTED,
	UCX1_SHAKE_CLOSED,
};

enum ucx1_shake_message {
	UCX1_SHAKE_REQUEST,
	UCX1_SHAKE_REPLY,
	UCX1_SHAKE_ACK,
	UCX1_SHAKE_CLOSE,
};

/* What the caller must do, in this order. */
enum ucx1_shake_action {
	UCX1_DO_LEARN = 1 << 0, /* keep the message's parameters */
	UCX1_DO_PREPARE = 1 << 1, /* then call ucx1_shake_prepared() */
	UCX1_DO_CONFIGURE = 1 << 2, /* then call ucx1_shake_configured() */
	UCX1_DO_SEND = 1 << 3, /* ucx1_shake_message(), repeated until connected */
	UCX1_DO_REPORT = 1 << 4, /* the link is connected */
	UCX1_DO_REFUSE = 1 << 5, /* tell the message's sender that its link is gone */
	UCX1_DO_FAIL = 1 << 6, /* the other end has closed or been replaced */
};

struct ucx1_shake {
	u32 serial;
	u32 peer_serial; /* 0 until known */
	u8 state;
	bool peer_replied;
};

void ucx1_shake_init(struct ucx1_shake *shake, u32 serial);
unsigned int ucx1_shake_start(struct ucx1_shake *shake);
unsigned int ucx1_shake_prepared(struct ucx1_shake *shake);
unsigned int ucx1_shake_configured(struct ucx1_shake *shake);
unsigned int ucx1_shake_receive(struct ucx1_shake *shake, enum ucx1_shake_message message, u32 from,
				u32 to);
unsigned int ucx1_shake_check_session(struct ucx1_shake *session, u32 from);
unsigned int ucx1_shake_receive_unknown(enum ucx1_shake_message message);
bool ucx1_shake_close(struct ucx1_shake *shake);
bool ucx1_shake_waiting(const struct ucx1_shake *shake);
enum ucx1_shake_message ucx1_shake_message(const struct ucx1_shake *shake);

#endif
