// SPDX-License-Identifier: BSD-2-Clause
/* Instructions per call of UCT, UCX's lowest layer. ../ucx1/calls.c is its twin. */
#include <err.h>
#include <sched.h>
#include <string.h>
#include <uct/api/uct.h>

#include "bench/count.h"
#include "subject.h"

struct side {
	uct_worker_h worker;
	uct_iface_h iface;
	uct_ep_h ep;
};

static uct_component_h component;
static uct_md_h md;
static struct side sender, receiver;
static uct_ep_h endpoints[MANY];
static unsigned int endpoint_count;
static uint64_t payload = PAYLOAD, target;

static ucs_status_t on_message(void *arg, void *data, size_t length, unsigned int flags)
{
	/* The header comes first. */
	if (length >= 2 * sizeof(target))
		memcpy(&target, (char *)data + sizeof(target), sizeof(target));
	return UCS_OK;
}

/* Sees the payload arrive, and leaves the endpoint idle. */
static void finish(ucs_status_t status)
{
	double deadline = now_ms() + 1000;

	check(status, "send");
	while (uct_ep_flush(sender.ep, 0, NULL) != UCS_OK || target != payload) {
		uct_worker_progress(receiver.worker);
		uct_worker_progress(sender.worker);
		if (now_ms() > deadline)
			errx(1, "an operation was not delivered");
	}
	payload++;
}

static uint32_t sample_message(void)
{
	uint32_t start = ticks();
	ucs_status_t status = uct_ep_am_short(sender.ep, 0, 0, &payload, sizeof(payload));
	uint32_t end = ticks();

	finish(status);
	return end - start;
}

static uint32_t sample_any_endpoint(void)
{
	static unsigned int index;

	index = (index + STRIDE) % endpoint_count;
	sender.ep = endpoints[index];
	return sample_message();
}

static void open_domain(void)
{
	uct_component_attr_t attr = { .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME };
	uct_component_h *components;
	uct_md_config_t *config;
	unsigned int count;

	check(uct_query_components(&components, &count), "uct_query_components");
	for (unsigned int i = 0; i < count; i++) {
		check(uct_component_query(components[i], &attr), "uct_component_query");
		if (!strcmp(attr.name, "ib"))
			component = components[i];
	}
	uct_release_component_list(components);
	if (!component)
		errx(1, "UCX has no InfiniBand module");
	check(uct_md_config_read(component, NULL, NULL, &config), "uct_md_config_read");
	check(uct_md_open(component, on_soft_roce() ? "rxe0" : "mlx5_0", config, &md),
	      "uct_md_open");
	uct_config_release(config);
}

static void open_side(struct side *side, const char *name)
{
	uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device = { .tl_name = name,
				 .dev_name = on_soft_roce() ? "rxe0:1" : "mlx5_0:1" },
	};
	ucs_async_context_t *async;
	uct_iface_config_t *config;

	check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async), "async context");
	check(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &side->worker), "uct_worker_create");
	check(uct_md_iface_config_read(md, name, NULL, NULL, &config), name);
	check(uct_iface_open(md, side->worker, &params, config, &side->iface), "uct_iface_open");
	uct_config_release(config);
	check(uct_iface_set_am_handler(side->iface, 0, on_message, NULL, 0), "setting the handler");
	uct_iface_progress_enable(side->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

static void join_rc(struct side *from, struct side *to)
{
	char device[ADDRESS_MAX], ep[ADDRESS_MAX];

	check(uct_iface_get_device_address(to->iface, (void *)device), "device address");
	check(uct_ep_get_address(to->ep, (void *)ep), "uct_ep_get_address");
	check(uct_ep_connect_to_ep(from->ep, (void *)device, (void *)ep), "uct_ep_connect_to_ep");
}

static void connect_rc(void)
{
	uct_ep_params_t params = { .field_mask = UCT_EP_PARAM_FIELD_IFACE };

	open_side(&sender, "rc_verbs");
	open_side(&receiver, "rc_verbs");
	params.iface = sender.iface;
	check(uct_ep_create(&params, &sender.ep), "uct_ep_create");
	params.iface = receiver.iface;
	check(uct_ep_create(&params, &receiver.ep), "uct_ep_create");
	join_rc(&sender, &receiver);
	join_rc(&receiver, &sender);
}

/* Each has been used, so that no sample is a first send. */
static void grow_dc_endpoints(unsigned int count)
{
	char device[ADDRESS_MAX], iface[ADDRESS_MAX];
	uct_ep_params_t params = {
		.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
			      UCT_EP_PARAM_FIELD_IFACE_ADDR,
		.iface = sender.iface,
		.dev_addr = (void *)device,
		.iface_addr = (void *)iface,
	};

	check(uct_iface_get_device_address(receiver.iface, (void *)device), "device address");
	check(uct_iface_get_address(receiver.iface, (void *)iface), "uct_iface_get_address");
	while (endpoint_count < count) {
		check(uct_ep_create(&params, &sender.ep), "uct_ep_create");
		endpoints[endpoint_count++] = sender.ep;
		sample_message();
	}
}

static void connect_dc(void)
{
	open_side(&sender, "dc_mlx5");
	open_side(&receiver, "dc_mlx5");
	grow_dc_endpoints(1);
}

void measure_scaling(void)
{
	if (strcmp(transport, "dc"))
		errx(1, "this is for DC only");
	open_domain();
	connect_dc();
	grow_dc_endpoints(FEW);
	report("message_few", count_send(sample_any_endpoint));
	grow_dc_endpoints(MANY);
	report("message_many", count_send(sample_any_endpoint));
}

static void take_turns(void)
{
	sched_yield();
	uct_worker_progress(receiver.worker);
	uct_worker_progress(sender.worker);
}

/* UCT has no way to batch sends, so they follow each other. */
static void deliver(unsigned int count)
{
	ucs_status_t status;

	for (unsigned int i = 0; i < count; i++) {
		payload++;
		while ((status = uct_ep_am_short(sender.ep, 0, 0, &payload, sizeof(payload))) ==
		       UCS_ERR_NO_RESOURCE)
			take_turns();
		check(status, "send");
	}
	while (target != payload)
		take_turns();
}

void measure_software(void)
{
	open_domain();
	connect_rc();
	report("software_single", count_messages(deliver, 1));
	report("software_batch", count_messages(deliver, BATCH));
}
