// SPDX-License-Identifier: BSD-2-Clause
/* What client and server have in common. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "demo.h"

int check(int result)
{
	if (result < 0)
		errx(1, "%s", ucx1_last_error());
	return result;
}

double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void fill(unsigned char *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = rand_r(&seed);
}

bool is_filled(const unsigned char *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != (unsigned char)rand_r(&seed))
			return false;
	return true;
}

static void on_error(struct ucx1_ep *ep, int error, void *user)
{
	struct side *side = user;

	side->failed_at = now_ms();
	side->peer_error = error;
	snprintf(side->reason, sizeof(side->reason), "%s", ucx1_last_error());
}

static void meet_peer(struct side *side, int socket)
{
	struct ucx1_ep_options options = {
		.size = sizeof(options),
		.on_error = on_error,
		.user = side,
	};
	struct card card = { 0 };

	card.address_length =
		check(ucx1_worker_address(side->worker, card.address, sizeof(card.address)));
	card.key_length = check(ucx1_rkey_pack(side->mem, card.key, sizeof(card.key)));
	if (send(socket, &card, sizeof(card), MSG_NOSIGNAL) != sizeof(card) ||
	    recv(socket, &card, sizeof(card), MSG_WAITALL) != sizeof(card))
		errx(1, "the other process has gone");

	check(ucx1_connect(side->worker, card.address, card.address_length, &options, &side->ep));
	check(ucx1_rkey_unpack(card.key, card.key_length, &side->rkey));
}

struct side *side_open(const char *transport, int socket)
{
	struct side *side = calloc(1, sizeof(*side));
	struct ucx1_options options;

	if (!side)
		err(1, "calloc");
	check(ucx1_options_init(&options, sizeof(options)));
	check(ucx1_options_set(&options, "transport", transport));
	check(ucx1_worker_open(&options, &side->worker));
	check(ucx1_mem_register(side->worker, &side->blocks, sizeof(side->blocks), UCX1_MEM_ALL,
				&side->mem));
	meet_peer(side, socket);
	return side;
}

void side_close(struct side *side)
{
	ucx1_rkey_free(side->rkey);
	check(ucx1_worker_close(side->worker));
	free(side);
}
