// SPDX-License-Identifier: BSD-2-Clause
/* Instructions per call of UCP. ../ucx1/tags.c is the twin of the tagged part. */
#include <err.h>

#include "bench/count.h"
#include "subject.h"

#define TAG 7

static const ucp_request_param_t no_options;
static struct pair pair;
static uint64_t payload = PAYLOAD, target;
static uint32_t receive_ticks, send_ticks, progress_ticks;

static void exchange(void)
{
	uint32_t start = ticks();
	void *receive = ucp_tag_recv_nbx(pair.receiver, &target, 8, TAG, UINT64_MAX, &no_options),
	     *send;

	receive_ticks = ticks() - start;
	start = ticks();
	send = ucp_tag_send_nbx(pair.ep, &payload, 8, TAG, &no_options);
	send_ticks = ticks() - start;
	start = ticks();
	ucp_worker_progress(pair.receiver);
	progress_ticks = ticks() - start;

	pair_finish(&pair, send);
	pair_finish(&pair, receive);
	if (target != payload++)
		errx(1, "a tagged message was garbled");
	while (ucp_worker_progress(pair.sender) + ucp_worker_progress(pair.receiver))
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
	pair_open(&pair, UCP_FEATURE_TAG);
	report("tag_send", count_send(sample_send));
	report("tag_receive", count_instructions(sample_receive));
	report("tag_progress", count_instructions(sample_progress));
	report("worker_kib", read_number("/proc/self/status", "VmPin:") / 2);
}

static uint32_t sample_put(void)
{
	uint32_t start = ticks(), spent;
	void *put = ucp_put_nbx(pair.ep, &payload, 8, (uintptr_t)&target, pair.rkey, &no_options);

	spent = ticks() - start;
	pair_finish(&pair, put);
	pair_finish(&pair, ucp_ep_flush_nbx(pair.ep, &no_options));
	if (target != payload++)
		errx(1, "a put was garbled");
	while (ucp_worker_progress(pair.sender) + ucp_worker_progress(pair.receiver))
		;
	return spent;
}

void measure_puts(void)
{
	pair_open(&pair, UCP_FEATURE_RMA);
	pair_expose(&pair, &target);
	report("put_nbx", count_send(sample_put));
}
