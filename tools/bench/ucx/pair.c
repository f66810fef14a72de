// SPDX-License-Identifier: BSD-2-Clause
/* Two UCP workers of one process, and an endpoint from one to the other. */
#include <err.h>

#include "subject.h"

void pair_open(struct pair *pair, uint64_t features)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_address_t *address;
	size_t length;

	pair->sender = open_worker(open_context(features));
	pair->receiving = open_context(features);
	pair->receiver = open_worker(pair->receiving);
	check(ucp_worker_get_address(pair->receiver, &address, &length), "ucp_worker_get_address");
	params.address = address;
	check(ucp_ep_create(pair->sender, &params, &pair->ep), "ucp_ep_create");
	ucp_worker_release_address(pair->receiver, address);
}

void pair_expose(struct pair *pair, uint64_t *word)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = word,
		.length = sizeof(*word),
	};
	ucp_mem_h memory;
	size_t length;
	void *packed;

	check(ucp_mem_map(pair->receiving, &params, &memory), "ucp_mem_map");
	check(ucp_rkey_pack(pair->receiving, memory, &packed, &length), "ucp_rkey_pack");
	check(ucp_ep_rkey_unpack(pair->ep, packed, &pair->rkey), "ucp_ep_rkey_unpack");
}

void pair_finish(const struct pair *pair, void *request)
{
	double deadline = now_ms() + PATIENCE_S * 1000;

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request), "an operation");
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS) {
		ucp_worker_progress(pair->sender);
		ucp_worker_progress(pair->receiver);
		if (now_ms() > deadline)
			errx(1, "an operation did not end");
	}
	check(ucp_request_check_status(request), "an operation");
	ucp_request_free(request);
}
