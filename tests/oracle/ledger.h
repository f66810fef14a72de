/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What every process of a round has done and seen, in shared memory so that it outlasts a kill.
 * A deed is entered before it is done, and a result after it is known. So whenever a process
 * dies or stops, the ledger holds every cause and claims too little, never too much.
 */
#ifndef ORACLE_LEDGER_H
#define ORACLE_LEDGER_H

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <ucx1.h>

#define PLAYERS 4
#define LIVES 16
#define ENDS 4096
#define ORDINALS 512 /* ends that one life makes to another by address */
#define MESSAGES 400 /* on one end: enough for auto to move it to RC */
#define LONGEST ((1 << 20) + 4096)
#define OPEN UCX1_IN_PROGRESS /* a status that is not known yet */

enum phase {
	PLAY,
	DRAIN, /* no new work: flush, make the ends that streams wait for, receive everything */
	CLOSE,
	QUIT,
};

/* One process, with its worker. */
struct life {
	const char *transport;
	const char *peer_timeout; /* NULL for the default */
	char address[UCX1_ADDRESS_MAX];
	struct sockaddr_in listener;
	atomic_int address_length; /* once the two above are valid */
	atomic_bool ending; /* before the round does */
	atomic_bool napping;
	atomic_uint dropped; /* its end whose other end a peer closed last, during a nap */
	atomic_int settled; /* the last phase in which it had nothing left to wait for */
	atomic_uint open_receives;
	atomic_uint made[LIVES];
	atomic_ushort ends[LIVES][ORDINALS];
};

enum kind {
	TAGGED,
	ACTIVE,
	STREAM,
	RAW_SHORT,
	RAW_COPY,
};

struct message {
	/* The sender writes these. */
	enum kind kind;
	unsigned int flags;
	unsigned int length;
	atomic_int status;
	atomic_uint ended_at; /* by its end's clock */
	atomic_bool refused; /* the call itself failed */
	atomic_bool cancel_asked;
	atomic_bool withdrawn; /* and that cancel is known to have worked */

	/* The receiver writes these, with times by its own clock. */
	atomic_uint posted_at; /* of the tagged receive or probe that matched it */
	atomic_uint seen_at;
	atomic_int received; /* 0 once its bytes have been compared */
};

enum making {
	PLAIN,
	PAIRED,
	ONE_WAY,
	DIALLED,
	ACCEPTED,
	REPLY,
};

/* An endpoint, and what was sent on it. Its number is never 0. */
struct end {
	unsigned int owner, peer; /* lives */
	enum making making;
	unsigned int ordinal; /* if it pairs by count */
	atomic_uint other; /* if it does not */
	atomic_uint reader; /* the end that its stream came out of */
	atomic_bool streams;
	atomic_bool read_out; /* the incoming stream was read up to the endpoint's error */
	atomic_bool rejected, cancelled, closing;
	atomic_bool closed_well; /* gracefully, with 0 */
	atomic_int error;
	atomic_uint pending; /* sends, flushes and closes */
	unsigned int clock;
	atomic_uint flushed_at; /* when the last flush that ended with 0 began */
	atomic_uint count;
	struct message messages[MESSAGES];
};

struct ledger {
	uint64_t seed;
	atomic_int phase;
	atomic_bool hung; /* the round was ended with work under way */
	atomic_uint playing[PLAYERS]; /* lives */
	atomic_uint life_count, last_end;
	struct life lives[LIVES];
	struct end ends[ENDS];
};

extern struct ledger *ledger;

void *map_shared(size_t size);
struct end *end_add(unsigned int owner, unsigned int peer, enum making making);
unsigned int end_number(const struct end *end);
bool end_is_counted(const struct end *end);
bool end_is_shaky(const struct end *end);
struct end *end_other(const struct end *end);
bool end_may_pair(const struct end *end, const struct end *with);
bool end_may_fail(const struct end *end);

/* A message's name goes in its tag or header, or ahead of its bytes in a stream. */
uint64_t message_name(const struct end *end, const struct message *message);
struct message *message_find(uint64_t name, struct end **end);
#define NAME_MARK (0xacULL << 56)
#define NAME_END_SHIFT 16
#define NAME_END_MASK (0xffffULL << NAME_END_SHIFT)

void pattern_init(void);
const uint8_t *pattern_of(uint64_t name);

#endif
