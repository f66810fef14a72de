// SPDX-License-Identifier: BSD-2-Clause
/* The leader writes to memory that the other member's library has allocated. */
#include <err.h>
#include <string.h>

#include "batch.h"
#include "buffers.h"
#include "cells.h"
#include "node.h"

#define POINTER_BYTES (1 << 20)

/* In the owner's note. */
struct offer {
	void *address;
	char key[NOTE_MAX - sizeof(void *)];
};

static ucp_ep_h peer;
static ucp_rkey_h rkey;
static void *region; /* in the owner's address space */
static void *source;
static size_t length;
static unsigned int window;

static void offer_region(struct offer *offer, size_t bytes)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
		.length = bytes,
		.flags = UCP_MEM_MAP_ALLOCATE,
	};
	ucp_mem_attr_t attr = { .field_mask = UCP_MEM_ATTR_FIELD_ADDRESS };
	ucp_mem_h memory;
	size_t key_length;
	void *key;

	check(ucp_mem_map(node.context, &params, &memory), "ucp_mem_map");
	check(ucp_mem_query(memory, &attr), "ucp_mem_query");
	offer->address = memset(attr.address, 0, bytes);
	check(ucp_rkey_pack(node.context, memory, &key, &key_length), "ucp_rkey_pack");
	if (key_length > sizeof(offer->key))
		errx(1, "a key of %zu bytes is too long", key_length);
	memcpy(offer->key, key, key_length);
	ucp_rkey_buffer_release(key);
}

static void open_region(size_t bytes)
{
	struct offer *offer = team_note(1);

	peer = node_open_pair(UCP_FEATURE_RMA);
	if (team.rank)
		offer_region(offer, bytes);
	team_poll(node_progress);
	region = offer->address;
	if (!team.rank)
		check(ucp_ep_rkey_unpack(peer, offer->key, &rkey), "ucp_ep_rkey_unpack");
}

static void put(uint64_t windows)
{
	static const ucp_request_param_t plain;
	const unsigned int count = window;
	void *requests[WINDOW_MAX];

	while (!team.rank && windows--) {
		for (unsigned int i = 0; i < count; i++)
			requests[i] = ucp_put_nbx(peer, source + i * length, length,
						  (uintptr_t)region + i * length, rkey, &plain);
		node_wait(ucp_ep_flush_nbx(peer, &plain));
		for (unsigned int i = 0; i < count; i++)
			node_wait(requests[i]);
	}
}

double measure_put(size_t bytes)
{
	double ns;

	length = bytes;
	window = window_for(bytes);
	open_region(window * bytes);
	if (!team.rank) {
		source = buffer_create(window * bytes);
		buffer_fill(source, window * bytes, 0);
	}
	ns = time_pair(put, node_progress) / window;
	if (team.rank)
		buffer_check(region, window * bytes, 0);
	return ns;
}

double measure_pointer(size_t unused)
{
	void *pointer = NULL;
	bool obtained = false;

	open_region(POINTER_BYTES);
	if (!team.rank)
		obtained = ucp_rkey_ptr(rkey, (uintptr_t)region, &pointer) == UCS_OK;
	team_poll(node_progress);
	/* Neither member calls the library from here on. */
	if (!team_sum(obtained))
		return 0;
	if (obtained)
		buffer_fill(pointer, POINTER_BYTES, 0);
	team_sleep();
	if (team.rank)
		buffer_check(region, POINTER_BYTES, 0);
	return 1;
}
