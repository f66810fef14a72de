// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <string.h>
#include <unistd.h>

#include "node.h"

#define NAP_US_PER_MEMBER 20

struct node node;
static const ucp_request_param_t plain;

/* The names of statuses are in libucs, which is not part of UCP. */
void check(ucs_status_t status, const char *what)
{
	if (UCS_STATUS_IS_ERR(status))
		errx(1, "%s: status %d", what, status);
}

static void publish_address(void)
{
	ucp_address_t *address;
	size_t length;

	check(ucp_worker_get_address(node.worker, &address, &length), "ucp_worker_get_address");
	if (length > NOTE_MAX)
		errx(1, "an address of %zu bytes is too long", length);
	memcpy(team_note(team.rank), address, length);
	ucp_worker_release_address(node.worker, address);
}

void node_open(uint64_t features)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = features,
		.estimated_num_eps = team.size - 1,
	};
	ucp_worker_params_t worker_params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SINGLE,
	};

	check(ucp_init(&params, NULL, &node.context), "ucp_init");
	check(ucp_worker_create(node.context, &worker_params, &node.worker), "ucp_worker_create");
	publish_address();
	team_sleep();
}

ucp_ep_h node_connect(unsigned int rank)
{
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
		.address = team_note(rank),
	};

	check(ucp_ep_create(node.worker, &params, &node.eps[rank]), "ucp_ep_create");
	return node.eps[rank];
}

ucp_ep_h node_open_pair(uint64_t features)
{
	ucp_ep_h ep;

	node_open(features);
	ep = node_connect(!team.rank);
	node_wait(ucp_ep_flush_nbx(ep, &plain));
	/* After this the notes are free for other uses. */
	team_poll(node_progress);
	return ep;
}

void node_progress(void)
{
	if (!ucp_worker_progress(node.worker) && team.size > 2)
		usleep(team.size * NAP_US_PER_MEMBER);
}

void *node_send(ucp_ep_h ep, const void *buffer, size_t bytes, ucp_tag_t tag)
{
	return ucp_tag_send_nbx(ep, buffer, bytes, tag, &plain);
}

void *node_receive(void *buffer, size_t bytes, ucp_tag_t tag)
{
	return ucp_tag_recv_nbx(node.worker, buffer, bytes, tag, ~(ucp_tag_t)0, &plain);
}

void node_wait(void *request)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request), "starting an operation");
		return;
	}
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
		node_progress();
	check(status, "an operation");
	ucp_request_free(request);
}
