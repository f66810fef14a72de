/* SPDX-License-Identifier: GPL-2.0-only */
/* A worker that misuses the memory which it shares with the peer of its endpoint @ep. */
#ifndef SELFTESTS_VANDAL_H
#define SELFTESTS_VANDAL_H

#include <stdbool.h>
#include <ucx1.h>

enum damage {
	MESSAGE_TOO_LONG,
	RELAY_BEYOND_THE_FILE,
	UNKNOWN_CONTROL,
	CONTROL_WITHOUT_CHANNEL,
	TAIL_AHEAD, /* this and those below are of the ring that it reads */
	TAIL_BEHIND,
	TAIL_OFF_A_LINE,
	DAMAGES
};

enum bad_file {
	TOO_SHORT,
	UNSEALED,
	BAD_FILES
};

/* Whether the two have each other's ring, which all but vandal_offer() need. */
bool vandal_is_ready(struct ucx1_ep *ep);
void vandal_damage(struct ucx1_ep *ep, enum damage damage);
void vandal_set_bell(struct ucx1_ep *ep, uint64_t bits);
/* Takes the peer's request for room without giving any, as a receiver may in a race. */
void vandal_take_request(struct ucx1_ep *ep);
/* Before the first use of @ep: has it give the peer such a file as its ring, or as its bell. */
void vandal_offer(struct ucx1_ep *ep, enum bad_file kind, bool as_bell);

#endif
