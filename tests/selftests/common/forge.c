// SPDX-License-Identifier: GPL-2.0-only
/* Apart from the tests, because the library's private names clash with the fixture's. */
#include <stdlib.h>

#include "forge.h"
#include "proto/wire.h"

_Static_assert(!(WIRE_END - WIRE_TAG - FORGED_IDS), "the ids are those of the library");

int forge_send(struct ucx1_ep *ep, unsigned int id, uint64_t header, const void *data,
	       size_t length)
{
	int result;

	/* The public call refuses these ids, but joins its own to this field. */
	ep->peer_tag |= WIRE_TAG + id;
	result = ucx1_am_short(ep, 0, header, data, length);
	ep->peer_tag &= ~0xffU;
	return result;
}

void forge_divert(struct ucx1_worker *worker, enum forged_id id, ucx1_am_handler *handler,
		  void *arg)
{
	worker->handlers[WIRE_TAG + id] = (struct handler) { handler, arg };
}

struct ucx1_rkey *forge_key(uint64_t address, uint64_t length, uint32_t key)
{
	struct ucx1_rkey *rkey = malloc(sizeof(*rkey));

	if (rkey)
		*rkey = (struct ucx1_rkey) {
			.keys[0].key = key,
			.address = address,
			.length = length,
			.access = UCX1_MEM_ALL,
			.rails = 1,
		};
	return rkey;
}
