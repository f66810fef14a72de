// SPDX-License-Identifier: BSD-2-Clause
/* Sends, puts and gets, and checks every byte. */
#include <err.h>
#include <errno.h>
#include <stdio.h>

#include "demo.h"

#define ROUND_TRIPS 500

static struct reply {
	bool arrived, intact;
	uint64_t header;
	size_t length;
} reply;

static void on_reply(void *arg, const struct ucx1_message *message)
{
	reply.arrived = true;
	reply.header = message->header;
	reply.length = message->length;
	reply.intact = is_filled(message->data, message->length, message->header);
}

/* Whether to try an operation again. If so, waits for the resource that it lacked. */
static bool again(struct side *side, int result)
{
	if (result != -EAGAIN) {
		check(result);
		return false;
	}
	check(ucx1_worker_wait(side->worker, NULL, TIMEOUT_MS));
	return true;
}

static void ask(struct side *side, enum message_id id, unsigned int seed, size_t length)
{
	unsigned char data[UCX1_SHORT_MAX];

	fill(data, length, seed);
	reply.arrived = false;
	while (again(side, ucx1_am_short(side->ep, id, seed, data, length)))
		;
	while (!reply.arrived)
		check(ucx1_worker_wait(side->worker, NULL, TIMEOUT_MS));
}

static void send_messages(struct side *side)
{
	for (unsigned int i = 0; i < ROUND_TRIPS; i++) {
		size_t length = i % (UCX1_SHORT_MAX + 1);

		ask(side, ECHO, ECHO_SEED + i, length);
		if (reply.header != ECHO_SEED + i || reply.length != length || !reply.intact)
			errx(1, "message %u came back changed", i);
	}
	printf("  messages  %d round trips of 0 to %d bytes, all intact\n", ROUND_TRIPS,
	       UCX1_SHORT_MAX);
}

static void put_block(struct side *side)
{
	uint64_t to = ucx1_rkey_address(side->rkey) + offsetof(struct blocks, put);
	struct ucx1_iov iov = { side->blocks.put, BLOCK_SIZE, side->mem };
	struct ucx1_completion flushed = { 0 };

	fill(side->blocks.put, BLOCK_SIZE, PUT_SEED);
	while (again(side, ucx1_put_zcopy(side->ep, &iov, 1, to, side->rkey, NULL)))
		;
	check(ucx1_ep_flush(side->ep, 0, &flushed));
	check(ucx1_worker_wait(side->worker, &flushed, TIMEOUT_MS));

	ask(side, INSPECT, PUT_SEED, 0);
	if (!reply.header)
		errx(1, "the server did not find what was put");
	printf("  put       %d KiB, found intact by the server\n", BLOCK_SIZE / 1024);
}

static void get_block(struct side *side)
{
	uint64_t from = ucx1_rkey_address(side->rkey) + offsetof(struct blocks, get);
	struct ucx1_iov iov = { side->blocks.get, BLOCK_SIZE, side->mem };
	struct ucx1_completion got = { 0 };

	while (again(side, ucx1_get_zcopy(side->ep, &iov, 1, from, side->rkey, &got)))
		;
	check(ucx1_worker_wait(side->worker, &got, TIMEOUT_MS));
	if (!is_filled(side->blocks.get, BLOCK_SIZE, GET_SEED))
		errx(1, "the get brought the wrong bytes");
	printf("  get       %d KiB, intact\n", BLOCK_SIZE / 1024);
}

void exchange(struct side *side)
{
	static const char *const transports[] = {
		[UCX1_TRANSPORT_RC] = "RC",
		[UCX1_TRANSPORT_DC] = "DC",
		[UCX1_TRANSPORT_SHM] = "shared memory",
	};
	struct ucx1_ep_info info = { .size = sizeof(info) };

	check(ucx1_am_set_handler(side->worker, REPLY, on_reply, NULL));
	send_messages(side);
	put_block(side);
	get_block(side);

	check(ucx1_ep_query(side->ep, &info));
	printf("  endpoint  %llu operations, now on %s\n", (unsigned long long)info.operations,
	       transports[info.transport]);
}
