/* SPDX-License-Identifier: BSD-2-Clause */
/* Links: finding one, exchanging rings with the peer, and hearing of its end. */
#ifndef UCX1_SHM_LINK_H
#define UCX1_SHM_LINK_H

#include "transport/shm/types.h"

void links_init(struct shm_rail *rail);
struct link *link_get(struct shm_rail *rail, const struct ucx1_ioc_name *name);
int link_post(struct link *link);
void link_fail(struct link *link, unsigned int failure);
void link_abandon(struct link *link, unsigned int failure);
void link_reject(struct link *link);
unsigned int link_peer_verdict(const struct link *link);
bool link_has_ring(const struct link *link);
void link_cool(struct link *link);
void link_drop_rings(struct link *link);
void link_free(struct link *link);
void links_collect(struct shm_rail *rail);

/* Has the next progress call look at it. */
static inline void link_attend_soon(struct link *link)
{
	link->rail->rung |= 1ULL << link->bell_bit;
	loop_nudge(link_loop(link));
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare. */
#define for_each_link(name, rail)                                                \
	for (struct link *name = list_first(&(rail)->links, struct link, entry); \
	     &name->entry != &(rail)->links; name = list_first(&name->entry, struct link, entry))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
