// SPDX-License-Identifier: BSD-2-Clause
/* Answers messages. Puts and gets need nothing of this code. */
#include <errno.h>
#include <string.h>

#include "demo.h"

/* The client waits for each answer, so there is never more than one. */
static struct reply {
	bool due;
	uint64_t header;
	size_t length;
	unsigned char data[UCX1_SHORT_MAX];
} reply;

static void on_echo(void *arg, const struct ucx1_message *message)
{
	reply.due = true;
	reply.header = message->header;
	reply.length = message->length < sizeof(reply.data) ? message->length : sizeof(reply.data);
	memcpy(reply.data, message->data, reply.length);
}

static void on_inspect(void *arg, const struct ucx1_message *message)
{
	const struct side *side = arg;

	reply.due = true;
	reply.header = is_filled(side->blocks.put, BLOCK_SIZE, message->header);
	reply.length = 0;
}

/* Returns once the client has gone. */
void serve(struct side *side)
{
	fill(side->blocks.get, BLOCK_SIZE, GET_SEED);
	check(ucx1_am_set_handler(side->worker, ECHO, on_echo, NULL));
	check(ucx1_am_set_handler(side->worker, INSPECT, on_inspect, side));

	while (!side->peer_error) {
		int result = -EAGAIN;

		if (reply.due)
			result = ucx1_am_short(side->ep, REPLY, reply.header, reply.data,
					       reply.length);
		if (result != -EAGAIN) {
			check(result);
			reply.due = false;
		}
		check(ucx1_worker_wait(side->worker, NULL, -1));
	}
}
