// SPDX-License-Identifier: BSD-2-Clause
/*
 * The two ends of a pair choose their rails apart, and have to agree. So a
 * route's rank is the same from either side.
 */
#include <limits.h>

#include "transport/location.h"
#include "transport/route.h"

/* Lower is better: neighbours first, then low rails. The cookies decide between mirror images. */
static unsigned int rank(const struct ucx1_worker *rail, const struct addresses *peer,
			 const struct address *address)
{
	bool far = !location_is_near(&rail->address.out_identity.location,
				     &address->identity.location);
	bool leads = rail->root->address.out_identity.cookie < peer->rails[0].identity.cookie;
	unsigned int sum = rail->rail + address->rail;

	return (far * 2 * UCX1_RAILS_MAX + sum) * UCX1_RAILS_MAX +
	       (leads ? rail->rail : address->rail);
}

/* The best two rails on one fabric, or false. Its transport is an error if they have none. */
bool route_find(struct ucx1_worker *worker, const struct addresses *peer, struct rail_choice choice,
		struct route *route)
{
	unsigned int best = UINT_MAX;

	for_each_rail(rail, worker) {
		for (unsigned int i = 0; (choice.here >> rail->rail & 1) && i < peer->count; i++) {
			const struct address *address = &peer->rails[i];

			if (rail->lost || !(choice.there >> address->rail & 1) ||
			    address_check_fabric(rail, address) ||
			    rank(rail, peer, address) >= best)
				continue;
			best = rank(rail, peer, address);
			*route = (struct route) { .rail = rail, .address = address };
		}
	}
	if (best != UINT_MAX)
		route->transport = address_choose_transport(route->rail, route->address);
	return best != UINT_MAX;
}

/* The route of an endpoint itself. If there is none, the error is that of the first rails. */
int route_messages(struct ucx1_worker *worker, const struct addresses *peer,
		   struct rail_choice choice, struct route *route)
{
	/* Tags are matched in one adapter. */
	if (worker_frames(worker))
		choice = (struct rail_choice) { FIRST_RAIL, FIRST_RAIL };
	if (!route_find(worker, peer, choice, route))
		*route = (struct route) { worker, peer->rails,
					  address_choose_transport(worker, peer->rails) };
	return route->transport < 0 ? route->transport : 0;
}
