// SPDX-License-Identifier: BSD-2-Clause
/* A list of scattered blocks of 4 to 64 KiB, as in a KV cache, from the call to its end. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/count.h"
#include "subject.h"

#define BLOCKS 4096
#define SLOTS 128 /* of 64 KiB, which the blocks use again and again */
#define SLOT (64UL << 10)

struct end {
	struct ucx1_worker *worker;
	struct ucx1_mem *mem;
	uint8_t *bytes;
};

static struct ucx1_block blocks[BLOCKS];

static struct end open_end(int fill)
{
	struct end end = { open_worker(), NULL, malloc(SLOTS * SLOT) };

	if (!end.bytes)
		err(1, "malloc");
	memset(end.bytes, fill, SLOTS * SLOT);
	check(ucx1_mem_register(end.worker, end.bytes, SLOTS * SLOT, UCX1_MEM_ALL, &end.mem));
	return end;
}

static void close_end(struct end end)
{
	check(ucx1_mem_deregister(end.mem));
	check(ucx1_worker_close(end.worker));
	free(end.bytes);
}

/* Returns the instructions. */
static uint32_t transfer(struct end from, struct ucx1_ep *ep, const struct ucx1_list *list,
			 bool puts)
{
	struct ucx1_request_options options = { .size = sizeof(options), .mem = from.mem };
	struct ucx1_request *request;
	uint32_t start = ticks();

	check((puts ? ucx1_put_list : ucx1_get_list)(ep, list, &options, &request));
	check(ucx1_request_wait(request, 60000));
	check(ucx1_request_release(request, 0));
	return ticks() - start;
}

static void measure_direction(const char *name, bool puts)
{
	struct ucx1_list list = { .size = sizeof(list), .blocks = blocks, .count = BLOCKS };
	struct end from = open_end(1), to = open_end(2);
	char packed[UCX1_ADDRESS_MAX], figure[32];
	struct ucx1_rkey *rkey;
	uint64_t doorbells;
	unsigned int seed = 1;
	struct ucx1_ep *ep;

	check(ucx1_connect(from.worker, packed,
			   check(ucx1_worker_address(to.worker, packed, sizeof(packed))), NULL,
			   &ep));
	check(ucx1_rkey_unpack(packed, check(ucx1_rkey_pack(to.mem, packed, sizeof(packed))),
			       &rkey));
	list.rkey = rkey;
	for (size_t i = 0; i < BLOCKS; i++)
		blocks[i] = (struct ucx1_block) { from.bytes + i % SLOTS * SLOT,
						  (uintptr_t)to.bytes + i * 37 % SLOTS * SLOT,
						  4096UL << rand_r(&seed) % 5 };
	transfer(from, ep, &list, puts);
	doorbells = adapter_counter("doorbells");
	snprintf(figure, sizeof(figure), "list_%s", name);
	report(figure, (double)transfer(from, ep, &list, puts) / BLOCKS);
	snprintf(figure, sizeof(figure), "list_%s_doorbells", name);
	report(figure, 32.0 * (double)(adapter_counter("doorbells") - doorbells) / BLOCKS);
	if (memcmp(from.bytes, to.bytes, blocks[0].length) != 0)
		errx(1, "a block has not arrived");
	ucx1_rkey_free(rkey);
	close_end(from);
	close_end(to);
}

void measure_lists(void)
{
	measure_direction("put", true);
	measure_direction("get", false);
}
