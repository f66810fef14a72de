// SPDX-License-Identifier: BSD-2-Clause
#include "worker/route.h"

/* A worker's address is a record for each rail. The worker goes on without a later one. */
EXPORT int ucx1_worker_address(struct ucx1_worker *worker, void *buffer, size_t size)
{
	WORKER_GUARD(worker);
	uint8_t packed[ALL_RAILS_MAX * ADDRESS_RECORD_MAX], record[ADDRESS_RECORD_MAX];
	struct rail *rails[ALL_RAILS_MAX];
	unsigned int count = 0, following = 0;
	int length = worker_check(worker);
	size_t total = 0;

	if (length)
		return length;
	for_each_rail(rail, &worker->group)
		rails[count++] = rail;
	/* From the back, because each record says how many follow it. */
	while (count--) {
		length = rails[count]->transport->pack(rails[count], following, record);
		if (length < 0)
			continue;
		total += length;
		memcpy(packed + sizeof(packed) - total, record, length);
		following++;
	}
	if (length < 0 || !buffer)
		return length < 0 ? length : fail_null("buffer");
	if (size < total)
		return fail(-ENOSPC, "the worker address needs a buffer of %zu bytes, not %zu",
			    total, size);
	memcpy(buffer, packed + sizeof(packed) - total, total);
	return (int)total;
}

/* For a kind that none has, the first transport says what is wrong. */
static const struct transport *transport_of(const uint8_t *record, size_t length)
{
	for (size_t i = 0; record && length && i < ARRAY_SIZE(transports); i++) {
		if (transports[i]->address_kind == record[0])
			return transports[i];
	}
	return transports[0];
}

int addresses_unpack(const void *buffer, size_t length, struct addresses *addresses)
{
	const uint8_t *record = buffer;
	struct address *address;

	addresses->count = 0;
	do {
		const struct transport *transport = transport_of(record, length);
		int used;

		address = &addresses->rails[addresses->count++];
		used = transport->unpack(record, length, address);
		if (used < 0)
			return used;
		if (address->rail >= UCX1_RAILS_MAX ||
		    addresses->count + address->following > ALL_RAILS_MAX)
			return fail(-EINVAL,
				    "the worker address is garbled; pass what ucx1_worker_address() wrote");
		address->transport = transport;
		record += used;
		length -= used;
	} while (address->following);
	return 0;
}

static int reach(struct rail *rail, const struct address *address, uint32_t *distance)
{
	*distance = UNREACHABLE;
	if (address->transport != rail->transport)
		return fail(-EHOSTUNREACH, "the two workers have no transport in common");
	return rail->transport->reach(rail, address, distance);
}

/* 0 if the two can be connected, or an error that names the mismatch. */
int route_check(struct rail *rail, const struct address *address)
{
	uint32_t distance;

	return reach(rail, address, &distance);
}

/*
 * The best two rails on one fabric, or false. The two ends of a pair choose apart and have to
 * agree, so the order is the same from either side: near rails first, then low ones, and the
 * workers' ranks decide between mirror images.
 */
bool route_find(struct ucx1_worker *worker, const struct addresses *peer, struct rail_choice choice,
		struct route *route)
{
	bool leads = worker->group.first->rank < peer->rails[0].rank;
	uint64_t best = UINT64_MAX;

	for_each_adapter(rail, &worker->group) {
		for (unsigned int i = 0; (choice.here >> rail->number & 1) && i < peer->count;
		     i++) {
			const struct address *address = &peer->rails[i];
			uint32_t distance = UNREACHABLE;
			uint64_t cost;

			if (!rail->lost && (choice.there >> address->rail & 1))
				reach(rail, address, &distance);
			cost = (uint64_t)distance << 16 | (rail->number + address->rail) << 8 |
			       (leads ? rail->number : address->rail);
			if (distance == UNREACHABLE || cost >= best)
				continue;
			best = cost;
			*route = (struct route) { rail, address };
		}
	}
	return best != UINT64_MAX;
}

/* The route of an endpoint itself. If there is none, the error is that of the first rails. */
int route_messages(struct ucx1_worker *worker, const struct addresses *peer,
		   struct rail_choice choice, struct route *route)
{
	struct rail *local = worker->group.local;
	const struct address *last = &peer->rails[peer->count - 1];

	*route = (struct route) { local, last };
	if (local && (!local->lost || !worker->group.count) && !route_check(local, last))
		return 0;
	if (!worker->group.count)
		return fail(-EHOSTUNREACH, "shared memory does not reach the peer, and %s",
			    worker->group.no_adapter);
	if (peer->rails[0].transport == &shm_transport)
		return fail(-EHOSTUNREACH,
			    "the peer has no adapter, and shared memory does not reach it; it needs an RDMA device and ucx1.ko");
	/* Tags are matched in one adapter. */
	if (worker->group.options.tag_offload)
		choice = (struct rail_choice) { FIRST_RAIL, FIRST_RAIL };
	if (!route_find(worker, peer, choice, route))
		*route = (struct route) { worker->group.first, peer->rails };
	return route_check(route->rail, route->address);
}
