/* SPDX-License-Identifier: BSD-2-Clause */
/* The UCP calls that are counted. Their arguments are worked out beforehand. */
#ifndef GRID_CALLS_H
#define GRID_CALLS_H

#include "buffers.h"
#include "pair.h"

/* That of an active message. */
struct header {
	uint64_t slot, serial;
};

/* One operation in flight. */
struct slot {
	struct connection connection;
	const void *from;
	void *to;
	ucp_tag_t tag;
	struct header header;
	uint64_t operand, result; /* of an atomic, which acts on @to */
	ucp_request_param_t send, receive;
};

struct batch {
	struct slot slots[IN_FLIGHT];
	size_t size;
	ucp_tag_t mask;
	ucp_atomic_op_t atomic;
	unsigned int handled; /* active messages */
	unsigned int started, ended; /* requests */
	void *requests[2 * IN_FLIGHT + 1];
};

extern struct batch batch;

/* Each of these makes its call once for each slot. */
struct calls {
	void (*send)(void);
	void (*receive)(void); /* may be NULL */
};

extern const struct calls operation_calls[OPERATIONS];

/* Needed once for each pair that gets active messages. */
void calls_set_handler(void);
/* Makes the slot's requests end in callbacks, which free them. */
void calls_use_callbacks(struct slot *slot, enum operation operation);
void calls_flush(void);
/* Calls progress on the receiver until it has nothing to do, and then on the sender. */
void calls_progress(void);
/* Whether the last calls_progress() found nothing at all. */
extern bool calls_idle;
/* Frees the requests that have ended, oldest first. Not for those with callbacks. */
void calls_collect(void);

#endif
