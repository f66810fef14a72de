/* SPDX-License-Identifier: BSD-2-Clause */
/* The request layer's objects. */
#ifndef UCX1_PROTO_PROTO_H
#define UCX1_PROTO_PROTO_H

#include "proto/cache.h"
#include "proto/match.h"
#include "proto/wire.h"

enum request_kind {
	REQUEST_TAG_SEND = KIND_TAG,
	REQUEST_AM_SEND = KIND_ACTIVE,
	REQUEST_STREAM_SEND = KIND_STREAM,
	REQUEST_PUT,
	REQUEST_GET,
	REQUEST_ATOMIC,
	REQUEST_TAG_RECEIVE,
	REQUEST_MESSAGE_RECEIVE,
	REQUEST_STREAM_RECEIVE,
	REQUEST_OWN_WORK,
};

enum protocol {
	PROTOCOL_NONE,
	PROTOCOL_INLINE,
	PROTOCOL_COPIED,
	PROTOCOL_ZCOPY,
	PROTOCOL_RENDEZVOUS,
};

/* Above the UCX1_* flags of the request's options. */
enum request_flags {
	REQUEST_OWN_STORAGE = 1 << 8,
	REQUEST_RELEASED = 1 << 9,
	REQUEST_STARTING = 1 << 10, /* the call that made it has not returned */
	REQUEST_POSTED = 1 << 11, /* a receive that waits for a message */
	REQUEST_QUEUED = 1 << 12, /* in its endpoint's line */
	REQUEST_AWAITING = 1 << 13, /* the peer's next move */
	REQUEST_BEGUN = 1 << 14, /* the peer may have seen something of it */
	REQUEST_EXPOSED = 1 << 15, /* the peer has had a key to its buffer */
	REQUEST_WANTS_WINDOW = 1 << 16,
	REQUEST_CANCELLING = 1 << 17,
	REQUEST_ENDING = 1 << 18, /* its outcome is settled */
	REQUEST_FETCHED = 1 << 19, /* all the data is here; the sender is yet to be told */
	REQUEST_CONFIRMED =
		1 << 20, /* has had the work before it confirmed, ahead of its stripes */
	REQUEST_OFFLOADED = 1 << 21, /* an adapter may end it: ours a receive, the peer's a send */
	REQUEST_ALL_OFFERED = 1 << 22, /* the receiver has a window onto the whole message */
};

/* The top byte of the flags is the failure of the endpoint, if that has ended the request. */
#define REQUEST_FAILURE_SHIFT 24

struct ucx1_request {
	struct match_node match; /* with the tag; first, to be the link of a free request too */
	int status;
	uint32_t flags;
	uint32_t kind;
	uint32_t protocol;
	/* These three start as zero, and so does the data's type. */
	void (*done)(struct ucx1_request *request, int status, void *user);
	size_t offset; /* bytes sent or stored */
	size_t message_length;
	struct data data;

	void *user;
	struct ucx1_worker *worker;
	union {
		uint64_t mask;
		uint64_t unit; /* of a stream receive */
	};
	uint64_t sequence; /* of a posted receive */
	struct list entry; /* on the one list that says what it waits for */
	struct ucx1_pending item; /* in line, and then waiting for its callback */
	struct tag_entry *listed; /* with REQUEST_OFFLOADED, of a posted receive */
	struct ucx1_request *next_pooled; /* of all that the pool has made */

	/* The rest is set by request_bind(), for one that works through an endpoint. */
	struct ucx1_ep *ep;
	/* Posts what it can. Returns 0 when there is no more for now, -EAGAIN or an error. */
	int (*step)(struct ucx1_request *request);
	/* Runs whenever it is not in line and waits for neither the adapter nor the peer. */
	void (*settled)(struct ucx1_request *request);
	struct ucx1_completion completion;
	int error;
	size_t end; /* the offset at which the step stops */
	uint64_t id; /* that the peer names it by, or 0 */
	uint64_t peer_id;
	struct cache_entry *pinned;
	struct exposure exposure;
	struct ucx1_mem *mem;
	struct incoming *message;
	struct stripe *stripes; /* that the endpoint itself has yet to post */
	uint32_t stripes_away;
	struct ucx1_rkey rkey;
	uint64_t address; /* in the peer's memory, of the byte at @offset */
	struct ucx1_atomic atomic;
	uint32_t header_length;
	uint8_t header[UCX1_AM_HEADER_MAX];

	uint8_t area[] __attribute__((aligned(16)));
};

/* Part of a large put or get. */
struct stripe {
	struct ucx1_pending item; /* in its lane's line */
	struct ucx1_completion completion;
	struct ucx1_request *request;
	struct stripe *next;
	struct ucx1_ep *lane;
	struct ucx1_iov iov;
	uint64_t address;
};

enum incoming_state {
	INCOMING_BORROWED, /* on the stack, with its bytes in a receive buffer */
	INCOMING_INTERNAL, /* being assembled, in a stream, in a handler or being received */
	INCOMING_UNEXPECTED,
	INCOMING_HELD, /* claimed or kept by the program */
};

#define INCOMING_SMALL 64

struct incoming {
	struct ucx1_incoming shown;
	struct ucx1_worker *worker;
	struct match_node match;
	struct list entry; /* the unexpected, the held, or a stream's */
	struct list peer_entry;
	struct peer *peer; /* while anything more has to pass between the two */
	struct ucx1_request *request;
	uint8_t *storage; /* the payload, then the user's header */
	size_t stored; /* payload that counts as unexpected */
	size_t arrived;
	size_t taken; /* handed to receives */
	uint64_t send_id;
	struct wire_window window; /* in host order, at @taken */
	int error;
	uint16_t flags; /* WIRE_* */
	uint8_t kind;
	uint8_t state;
	uint8_t failure; /* that @error stands for */
	bool vital; /* to fail its receive is a loss that the program must hear of */
	bool late; /* it came after its endpoint was closed, and does not keep that alive */
	uint8_t small[INCOMING_SMALL];
};

/* What the request layer keeps for an endpoint that has needed its pair. */
struct peer {
	struct ucx1_ep *ep;
	struct list waiting; /* sends that await the peer */
	struct list incoming;
	struct incoming *assembling;
	struct list stream; /* incoming */
	struct list stream_receives;
	struct list readable_entry;
	struct peer *heir; /* gets the stream, which was for an end not yet made */
	struct peer *predecessor; /* whose heir this is */
	uint8_t greetings; /* sent so far */
	bool greeted;
	bool advancing; /* the stream */
	bool discards; /* stream bytes have been dropped, so none may follow them */
};

struct id_slot {
	struct ucx1_request *request;
	uint32_t generation;
	uint32_t next_free;
};

struct receiver {
	ucx1_am_receiver *run;
	void *arg;
};

struct proto {
	struct freelist spare_requests;
	struct match_table expected;
	struct list wildcards; /* posted receives with a mask, in order */
	uint64_t sequence;
	size_t unlisted, unlisted_wildcards; /* posted receives that a matching adapter lacks */
	struct match_table unexpected;
	struct list arrivals; /* the unexpected, in order */
	size_t arrival_count;
	struct list held;
	struct list readable; /* peers whose streams have had data since they were polled */
	struct incoming *handling; /* until its handler keeps or receives it */

	struct ucx1_request *pooled;
	size_t area_size;
	void (*area_init)(void *area, void *arg);
	void (*area_cleanup)(void *area, void *arg);
	void *area_arg;

	struct id_slot *ids; /* slot 0 is not used */
	uint32_t id_count;
	uint32_t free_id;

	struct cache cache;
	struct list revoking; /* failed sends whose keys others still use */
	struct freelist spare_incoming, spare_notes;
	struct ucx1_ep *loopback; /* to the worker itself, or NULL */
	struct receiver receivers[UCX1_RECEIVER_IDS];
};

int proto_create(struct ucx1_worker *worker);
void proto_destroy(struct ucx1_worker *worker);

#endif
