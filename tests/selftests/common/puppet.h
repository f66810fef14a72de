/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A peer process that does as a test tells it. It runs on this host, or on
 * the other one in tests/selftests/hosts. Its parent, the keeper, signals it.
 */
#ifndef SELFTESTS_PUPPET_H
#define SELFTESTS_PUPPET_H

#include "fixture.h"

#define PUPPET_ID 9 /* of its messages, both ways */
#define PUPPET_BYTES (64UL << 10)
#define PUPPET_LINKS 32
/* Quick to open. */
#define LIGHT "segment_size=1k receive_buffers=128 cq_entries=512 send_depth=64 max_queues=256"

enum order_type {
	ORDER_OPEN, /* text: settings; number: the seed of its memory's pattern */
	ORDER_CONNECT, /* number: UCX1_EP_* flags; the result is the link's index */
	ORDER_LISTEN, /* number: the port, on IPv4 and IPv6; accepts everybody */
	ORDER_SEND, /* number: how many, with headers that count up; flushes them */
	ORDER_CLOSE_LINK, /* number: flags; the result is the close's status */
	ORDER_CLOSE_WORKER,
	ORDER_IGNORE, /* makes no more progress between orders */
	ORDER_FORK, /* leaves a child that holds the worker's descriptor */
	ORDER_EXIT, /* without closing anything */
	ORDER_PEEK, /* does nothing but answer */
	ORDER_REPORT, /* also checks its messages and memory */
	/* For the keeper. */
	ORDER_SIGNAL,
	ORDER_LIVENESS,
	ORDER_KNOB, /* text: its name */
	ORDER_RESTORE, /* both of those */
	ORDER_SHELL, /* text: the command; the result is its status */
};

struct order {
	enum order_type type;
	unsigned int link, number;
	struct address address;
	char text[256];
};

/* The answer to each order. */
struct report {
	int result;
	struct address address;
	struct packed_key key;
	unsigned int received;
	bool in_order, memory_intact;
	int error; /* what the callback of the order's link was told */
	unsigned int transport; /* of that link */
};

struct puppet {
	int socket, keeper;
	pid_t pid; /* of a keeper on this host */
	struct address address;
	struct ucx1_rkey *rkey;
	uint64_t memory;
	struct puppet *next;
};

/* Has a LIGHT worker with these settings on top, and PUPPET_BYTES with the pattern of @seed. */
struct puppet *puppet_start(const char *settings, unsigned int seed);
void puppet_post(struct puppet *puppet, const struct order *order);
/* These two wait for the answer; this process's nodes make progress meanwhile. */
struct report puppet_collect(struct puppet *puppet, enum order_type type);
struct report puppet_ask(struct puppet *puppet, const struct order *order);
void puppet_end(struct puppet *puppet);
/* Without waiting for it, as its host may be gone. */
void puppet_abandon(struct puppet *puppet);
void puppets_end(void);

#define TELL(puppet, ...) puppet_post(puppet, &(struct order) { .type = __VA_ARGS__ })
#define ASK(puppet, ...) puppet_ask(puppet, &(struct order) { .type = __VA_ARGS__ })

/* Returns once the signal has taken effect. */
void puppet_signal(struct puppet *puppet, int signal);
unsigned int puppet_connect(struct puppet *puppet, const struct address *to, unsigned int flags);
/* A watched endpoint to the puppet, over which a get has gone. */
struct link *puppet_reach(struct node *node, struct puppet *puppet, unsigned int flags);

/* If set, gives a socket to another host, which passes each two in turn to puppet_keep(). */
extern int (*puppet_dial)(void);
void puppet_keep(int keeper, int socket) __attribute__((noreturn));

#endif
