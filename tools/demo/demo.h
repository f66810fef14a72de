/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DEMO_H
#define DEMO_H

#include <stdbool.h>
#include <ucx1.h>

#define BLOCK_SIZE (256 * 1024)
#define TIMEOUT_MS 10000

/* Requests, each answered with a REPLY. */
enum message_id {
	ECHO,
	INSPECT, /* the reply's header says whether the put has arrived intact */
	REPLY,
};

enum seed {
	PUT_SEED = 1,
	GET_SEED,
	ECHO_SEED,
};

/* Registered memory. Puts go from client to server, and gets the other way. */
struct blocks {
	unsigned char put[BLOCK_SIZE];
	unsigned char get[BLOCK_SIZE];
};

/* What the two processes swap over a socket before they use ucx1. */
struct card {
	int address_length, key_length;
	char address[UCX1_ADDRESS_MAX];
	char key[UCX1_RKEY_MAX];
};

struct side {
	struct ucx1_worker *worker;
	struct ucx1_ep *ep;
	struct ucx1_mem *mem;
	struct ucx1_rkey *rkey;
	struct blocks blocks;
	int peer_error;
	double failed_at;
	char reason[256];
};

/* side.c */
int check(int result);
double now_ms(void);
void fill(unsigned char *bytes, size_t length, unsigned int seed);
bool is_filled(const unsigned char *bytes, size_t length, unsigned int seed);
struct side *side_open(const char *transport, int socket);
void side_close(struct side *side);

/* client.c, server.c and state.c */
void exchange(struct side *side);
void serve(struct side *side);
void show_state(void);

#endif
