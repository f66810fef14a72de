// SPDX-License-Identifier: BSD-2-Clause
/* UCP, with one RDMA transport and otherwise its defaults. */
#include <err.h>
#include <poll.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>
#include <unistd.h>

#include "bench/count.h"
#include "bench/crew.h"
#include "subject.h"

/* Keepalive runs only in progress, so do not rely on being woken for it. */
#define SLEEP_MS 10
#define POLL_US 100

const char *const library_name = "ucx";

const struct scenario library_scenarios[] = {
	{ "scaling", measure_scaling },
	{ "software", measure_software },
	{ "progress", measure_progress },
	{ "generic", measure_generic },
	{ 0 },
};

static struct {
	ucp_worker_h worker;
	enum node_flags flags;
	void (*on_message)(uint64_t payload);
	bool lost_peer;
} node;

void check(ucs_status_t status, const char *what)
{
	if (UCS_STATUS_IS_ERR(status))
		errx(1, "%s: %s", what, ucs_status_string(status));
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
			       size_t length, const ucp_am_recv_param_t *param)
{
	uint64_t payload = 0;

	if (length == sizeof(payload))
		memcpy(&payload, data, sizeof(payload));
	node.on_message(payload);
	return UCS_OK;
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	node.lost_peer = true;
}

/* Listing the devices loads UCX's modules and rdma-core's providers. */
void node_preload(void)
{
	uct_component_attr_t attr = { .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT };
	uct_component_h *components;
	unsigned int count;

	check(uct_query_components(&components, &count), "uct_query_components");
	for (unsigned int i = 0; i < count; i++)
		check(uct_component_query(components[i], &attr), "uct_component_query");
	uct_release_component_list(components);
}

static ucp_context_h open_context(uint64_t features)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = features,
	};
	ucp_context_h context;
	ucp_config_t *config;

	check(ucp_config_read(NULL, NULL, &config), "ucp_config_read");
	check(ucp_config_modify(config, "TLS", strcmp(transport, "rc") ? "dc_x" : "rc_x"), "TLS");
	check(ucp_init(&params, config, &context), "ucp_init");
	ucp_config_release(config);
	return context;
}

static ucp_worker_h open_worker(ucp_context_h context)
{
	ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SINGLE,
	};
	ucp_worker_h worker;

	check(ucp_worker_create(context, &params, &worker), "ucp_worker_create");
	return worker;
}

void node_open(enum node_flags flags, void (*handler)(uint64_t payload))
{
	ucp_am_handler_param_t am = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
		.cb = on_message,
	};

	node.flags = flags;
	node.on_message = handler;
	node.worker = open_worker(open_context(UCP_FEATURE_AM |
					       (flags & NODE_SLEEPS ? UCP_FEATURE_WAKEUP : 0)));
	if (handler)
		check(ucp_worker_set_am_recv_handler(node.worker, &am), "setting the handler");
}

ucp_worker_h node_open_for_tags(void)
{
	node.worker = open_worker(open_context(UCP_FEATURE_TAG));
	return node.worker;
}

size_t node_address(void *address)
{
	ucp_address_t *own;
	size_t length;

	check(ucp_worker_get_address(node.worker, &own, &length), "ucp_worker_get_address");
	if (length > ADDRESS_MAX)
		errx(1, "the worker's address is too long");
	memcpy(address, own, length);
	ucp_worker_release_address(node.worker, own);
	return length;
}

void complete(ucs_status_ptr_t request, const char *what)
{
	double deadline = now_ms() + PATIENCE_S * 1000;

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request), what);
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS) {
		node_wait();
		if (now_ms() > deadline)
			check(UCS_ERR_TIMED_OUT, what);
	}
	check(ucp_request_check_status(request), what);
	ucp_request_free(request);
}

void node_greet(const void *address, size_t length)
{
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
		.address = address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler.cb = on_error,
	};
	const ucp_request_param_t plain = { 0 };
	const uint64_t payload = PAYLOAD;
	ucp_ep_h ep;

	if (node.flags & NODE_WATCHES)
		params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
				     UCP_EP_PARAM_FIELD_ERR_HANDLER;
	check(ucp_ep_create(node.worker, &params, &ep), "ucp_ep_create");
	complete(ucp_am_send_nbx(ep, 0, NULL, 0, &payload, sizeof(payload), &plain), "send");
	complete(ucp_ep_flush_nbx(ep, &plain), "flush");
}

void node_wait(void)
{
	struct pollfd event = { .events = POLLIN };

	if (ucp_worker_progress(node.worker))
		return;
	if (!(node.flags & NODE_SLEEPS)) {
		usleep(POLL_US);
		return;
	}
	check(ucp_worker_get_efd(node.worker, &event.fd), "ucp_worker_get_efd");
	if (ucp_worker_arm(node.worker) == UCS_OK)
		poll(&event, 1, SLEEP_MS);
}

bool node_lost_peer(void)
{
	return node.lost_peer;
}

static uint32_t sample_progress(void)
{
	uint32_t start = ticks();

	ucp_worker_progress(node.worker);
	return ticks() - start;
}

/* UCP polls only the interfaces that an endpoint uses. */
void measure_progress(void)
{
	receiver_start(0);
	node_open(0, NULL);
	receiver_greet();
	receiver_await(1);
	for (double until = now_ms() + 1000; now_ms() < until;)
		node_wait();
	report("progress", count_instructions(sample_progress));
	crew_dismiss();
}
