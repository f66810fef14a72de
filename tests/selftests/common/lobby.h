/* SPDX-License-Identifier: GPL-2.0-only */
/* A listener on IPv4 loopback, whose callers wait until the test lets them in. */
#ifndef SELFTESTS_LOBBY_H
#define SELFTESTS_LOBBY_H

#include "fixture.h"

struct lobby {
	struct node *node;
	struct ucx1_listener *listener;
	uint16_t port;
	struct ucx1_conn_request *caller; /* one at a time */
};

/* With a @port of 0, on any that is free. */
struct lobby *lobby_open(struct node *node, uint16_t port);
/* Waits for a caller, and accepts it. */
struct link *lobby_accept(struct lobby *lobby);
struct link *dial_loopback(struct node *node, uint16_t port);
/* A port on which @node has just stopped listening. */
uint16_t unused_port(struct node *node);

#endif
