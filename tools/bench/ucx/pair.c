// SPDX-License-Identifier: BSD-2-Clause
/* UCP between two workers of one process. ../ucx1/tags.c is the twin of the tagged part. */
#include <err.h>

#include "bench/count.h"
#include "subject.h"

#define TAG 7

static const ucp_request_param_t no_options;
static ucp_worker_h sender, receiver;
static ucp_context_h receiving;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static uint64_t payload = PAYLOAD, target;
static uint32_t receive_ticks, send_ticks, progress_ticks;

static void open_pair(uint64_t features)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_address_t *address;
	size_t length;

	sender = open_worker(open_context(features));
	receiving = open_context(features);
	receiver = open_worker(receiving);
	check(ucp_worker_get_address(receiver, &address, &length), "ucp_worker_get_address");
	params.address = address;
	check(ucp_ep_create(sender, &params, &ep), "ucp_ep_create");
	ucp_worker_release_address(receiver, address);
}

static void finish(void *request)
{
	double deadline = now_ms() + PATIENCE_S * 1000;

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request), "an operation");
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS) {
		ucp_worker_progress(sender);
		ucp_worker_progress(receiver);
		if (now_ms() > deadline)
			errx(1, "an operation did not end");
	}
	check(ucp_request_check_status(request), "an operation");
	ucp_request_free(request);
}

static void exchange(void)
{
	uint32_t start = ticks();
	void *receive = ucp_tag_recv_nbx(receiver, &target, 8, TAG, UINT64_MAX, &no_options), *send;

	receive_ticks = ticks() - start;
	start = ticks();
	send = ucp_tag_send_nbx(ep, &payload, 8, TAG, &no_options);
	send_ticks = ticks() - start;
	start = ticks();
	ucp_worker_progress(receiver);
	progress_ticks = ticks() - start;

	finish(send);
	finish(receive);
	if (target != payload++)
		errx(1, "a tagged message was garbled");
	while (ucp_worker_progress(sender) + ucp_worker_progress(receiver))
		;
}

static uint32_t sample_receive(void)
{
	exchange();
	return receive_ticks;
}

static uint32_t sample_send(void)
{
	exchange();
	return send_ticks;
}

static uint32_t sample_progress(void)
{
	exchange();
	return progress_ticks;
}

void measure_tags(void)
{
	open_pair(UCP_FEATURE_TAG);
	report("tag_send", count_send(sample_send));
	report("tag_receive", count_instructions(sample_receive));
	report("tag_progress", count_instructions(sample_progress));
	report("worker_kib", read_number("/proc/self/status", "VmPin:") / 2);
}

static uint32_t sample_put(void)
{
	uint32_t start = ticks(), spent;
	void *put = ucp_put_nbx(ep, &payload, 8, (uintptr_t)&target, rkey, &no_options);

	spent = ticks() - start;
	finish(put);
	finish(ucp_ep_flush_nbx(ep, &no_options));
	if (target != payload++)
		errx(1, "a put was garbled");
	while (ucp_worker_progress(sender) + ucp_worker_progress(receiver))
		;
	return spent;
}

void measure_puts(void)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = &target,
		.length = sizeof(target),
	};
	ucp_mem_h memory;
	size_t length;
	void *packed;

	open_pair(UCP_FEATURE_RMA);
	check(ucp_mem_map(receiving, &params, &memory), "ucp_mem_map");
	check(ucp_rkey_pack(receiving, memory, &packed, &length), "ucp_rkey_pack");
	check(ucp_ep_rkey_unpack(ep, packed, &rkey), "ucp_ep_rkey_unpack");
	report("put_nbx", count_send(sample_put));
}
