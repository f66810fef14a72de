/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of two workers' rails talk to each other. */
#ifndef UCX1_TRANSPORT_ROUTE_H
#define UCX1_TRANSPORT_ROUTE_H

#include "transport/address.h"

#define ANY_RAIL ((1U << UCX1_RAILS_MAX) - 1)
#define FIRST_RAIL 1U

/* A bit for each rail that may be chosen. */
struct rail_choice {
	unsigned int here, there;
};

struct route {
	struct ucx1_worker *rail;
	const struct address *address;
	int transport;
};

bool route_find(struct ucx1_worker *worker, const struct addresses *peer, struct rail_choice choice,
		struct route *route);
int route_messages(struct ucx1_worker *worker, const struct addresses *peer,
		   struct rail_choice choice, struct route *route);

#endif
