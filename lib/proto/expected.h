/* SPDX-License-Identifier: BSD-2-Clause */
/* The posted tagged receives: exact ones by their tag, and those with a mask in order. */
#ifndef UCX1_PROTO_EXPECTED_H
#define UCX1_PROTO_EXPECTED_H

#include "proto/types.h"

#define EXACT UINT64_MAX

static HOT_INLINE bool tag_matches(uint64_t tag, struct ucx1_match match)
{
	return !((tag ^ match.tag) & match.mask);
}

/* An exact receive is older than a wildcard just if its sequence is lower. */
static HOT_INLINE void expected_add(struct proto *proto, struct ucx1_request *request)
{
	request->state = REQUEST_POSTED;
	request->listed = NULL;
	if (request->mask == EXACT) {
		request->sequence = proto->sequence;
		match_add(&proto->expected, &request->match);
	} else {
		request->sequence = ++proto->sequence;
		list_add_last(&proto->wildcards, &request->entry);
	}
}

static inline void expected_remove(struct ucx1_request *request)
{
	if (request->mask == EXACT)
		match_remove(&request->worker->proto->expected, &request->match);
	else
		list_remove(&request->entry);
	request->state = REQUEST_WAITING;
}

/* Takes the oldest receive that the tag matches. NULL if there is none. */
static HOT_INLINE struct ucx1_request *expected_take(struct proto *proto, uint64_t tag)
{
	struct match_node **slot = match_slot(&proto->expected, tag);
	struct ucx1_request *exact = *slot ? container_of(*slot, struct ucx1_request, match) : NULL;

	for (struct list *at = proto->wildcards.next; at != &proto->wildcards; at = at->next) {
		struct ucx1_request *request = container_of(at, struct ucx1_request, entry);

		if (exact && exact->sequence < request->sequence)
			break;
		if (tag_matches(tag, (struct ucx1_match) { request->match.tag, request->mask })) {
			list_remove(&request->entry);
			request->state = REQUEST_WAITING;
			return request;
		}
	}
	if (exact) {
		match_remove_oldest(&proto->expected, slot);
		exact->state = REQUEST_WAITING;
	}
	return exact;
}

#endif
