/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The optional part of the interface, for an adapter that matches tags. With tag_offload every
 * tagged message has one of these ids, also if this rail's adapter leaves matching to software.
 */
#ifndef UCX1_TRANSPORT_TAGS_H
#define UCX1_TRANSPORT_TAGS_H

#include "transport/transport.h"

enum {
	MESSAGE_TAGGED = MESSAGE_MATCHABLE, /* the whole message */
	MESSAGE_TAGGED_ENVELOPE, /* a rendezvous that the request layer carries out */
	MESSAGE_OFFER, /* a rendezvous that the adapter may carry out */
	MESSAGE_FETCHED, /* from an adapter that has done so */
};

/* Where the receiver of a rendezvous may read. */
struct window {
	uint64_t address;
	uint64_t length;
	uint32_t keys[UCX1_RAILS_MAX]; /* by the sender's rail; 0 where there is none */
};

struct tag_message {
	struct ucx1_message shown; /* without data if the adapter has fetched it */
	struct window window; /* of the last two ids; empty if the message is malformed */
	uint32_t context; /* as in struct send */
	uint8_t id;
};

struct tag_entry;

struct tag_ops {
	bool (*has_room)(const struct rail *rail);
	struct tag_entry *(*add)(struct rail *rail, struct ucx1_match match,
				 const struct sge *buffer, void *receive);
	/* The receive fails as cancelled, unless a message takes it first. */
	void (*cancel)(struct rail *rail, struct tag_entry *entry);
	/* Software has matched it, to a message that the adapter has passed on. */
	void (*take_back)(struct rail *rail, struct tag_entry *entry);
	int (*offer)(struct conn *conn, uint64_t tag, uint32_t context,
		     const struct window *window);
};

struct tag_callbacks {
	void (*arrived)(struct rail_group *group,
			const struct tag_message *message); /* unmatched */
	/* For a receive that was added: a message has taken it; is in it; never will be. */
	void (*consumed)(void *receive);
	void (*placed)(void *receive, const struct tag_message *message);
	void (*failed)(void *receive, int error);
};

#endif
