// SPDX-License-Identifier: GPL-2.0-only
#include "wireup/predecessor.h"

/* No packet can name UCX1_MATCH_LATER, so this key collides with no active endpoint's. */
static u32 predecessor_key(u32 number)
{
	return ucx1_endpoint_key(UCX1_MATCH_LATER, number & UCX1_NUMBER_MAX);
}

void ucx1_predecessor_add(struct ucx1_peer *peer, struct ucx1_endpoint *endpoint)
{
	u32 key = predecessor_key(ucx1_endpoint_number(endpoint));

	if (!xa_insert(&peer->endpoints, key, endpoint, GFP_KERNEL_ACCOUNT))
		endpoint->kept_by = peer;
}

/* Every endpoint of @peer has failed, so its @endpoints holds only predecessors. */
void ucx1_predecessor_end_session(struct ucx1_peer *peer)
{
	struct ucx1_endpoint *endpoint;
	u32 next = peer->next_number;
	unsigned long index;

	xa_for_each(&peer->endpoints, index, endpoint) {
		xa_erase(&peer->endpoints, index);
		if (endpoint->unwanted) {
			endpoint->kept_by = NULL;
			continue;
		}
		endpoint->claims_before = (ucx1_endpoint_number(endpoint) - next) & UCX1_NUMBER_MAX;
		next = ucx1_endpoint_number(endpoint) + 1;
		list_add_tail(&endpoint->predecessor_entry, &peer->predecessors);
	}
}

/* Removes the predecessor of the next UCX1_MATCH_IN_ORDER claim. Returns its handle, or 0. */
u32 ucx1_predecessor_take(struct ucx1_peer *peer)
{
	struct ucx1_endpoint *endpoint;

	endpoint = list_first_entry_or_null(&peer->predecessors, typeof(*endpoint),
					    predecessor_entry);
	if (endpoint && endpoint->claims_before) {
		endpoint->claims_before--;
		return 0;
	}
	if (endpoint)
		list_del_init(&endpoint->predecessor_entry);
	else
		endpoint = xa_erase(&peer->endpoints, predecessor_key(peer->next_number));
	if (!endpoint)
		return 0;
	endpoint->kept_by = NULL;
	return endpoint->handle;
}

/* May free the peer. */
void ucx1_predecessor_remove(struct ucx1_endpoint *endpoint)
{
	struct ucx1_peer *peer = endpoint->kept_by;

	if (list_empty(&endpoint->predecessor_entry))
		xa_erase(&peer->endpoints, predecessor_key(ucx1_endpoint_number(endpoint)));
	else if (!list_is_last(&endpoint->predecessor_entry, &peer->predecessors))
		list_next_entry(endpoint, predecessor_entry)->claims_before +=
			endpoint->claims_before + 1;
	list_del_init(&endpoint->predecessor_entry);
	endpoint->kept_by = NULL;
	ucx1_peer_drop_if_unused(peer);
}
