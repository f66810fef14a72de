/* SPDX-License-Identifier: GPL-2.0-only */
/* A player is a process that uses its worker at random, and enters it all in the ledger. */
#ifndef ORACLE_PLAYER_H
#define ORACLE_PLAYER_H

#include "dice.h"
#include "score.h"

#define AM_ID 7
#define RENDEZVOUS_THRESHOLD 16384

/* The private side of an end. Never freed, so that a late callback finds it. */
struct link {
	struct end *end;
	struct ucx1_ep *ep;
	struct ucx1_completion flush, close;
	unsigned int flush_began;
	bool flushing, drained;

	/* The incoming stream: each message is its name, then its bytes. */
	struct ucx1_request *read;
	uint8_t *buffer;
	bool reads, read_ended, made_late;
	struct end *writer;
	struct message *message; /* NULL while its name is being read */
	uint64_t name;
	size_t offset; /* in the name, or else in the message */
};

extern struct ucx1_worker *worker;
extern unsigned int me;
extern bool leaving; /* what closing the worker does to its work is of no interest */

/* player.c */
void play(unsigned int life) __attribute__((noreturn));
void *allocate(size_t size);
void must(int result, const char *call);

/* links.c */
extern struct link *links[ENDS];
extern unsigned int link_count;
void links_listen(void);
struct link *link_connect(unsigned int peer, enum making making);
void link_adopt(struct ucx1_ep *ep, struct end *sender);
bool links_answer_call(void);
void link_failed(struct link *link, int error, const char *what);
void link_flush(struct link *link);
void link_cancel(struct link *link);
void link_close(struct link *link, unsigned int flags);

/* send.c */
/* A @light message is mostly one that can leave without progress. */
void send_one(struct link *link, bool light);
void send_cancel_one(void);

/* receive.c */
void receive_init(void);
void receive_post(void);
void receive_cancel(bool all);
bool receive_claim(void);
bool receive_held(void);
struct message *note_arrival(uint64_t name, enum kind kind, struct end **sender);
bool check_bytes(const struct end *sender, const struct message *message, size_t offset,
		 const uint8_t *bytes, size_t length);
void note_verified(struct message *message);

/* stream.c */
void stream_read(struct link *link);

#endif
