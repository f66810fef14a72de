// SPDX-License-Identifier: BSD-2-Clause
/* A worker as the program sees it: all of its rails together. */
#include <sys/epoll.h>
#include <unistd.h>

#include "device/options.h"
#include "device/ports.h"
#include "transport/address.h"
#include "transport/channel.h"
#include "transport/op.h"
#include "transport/progress.h"
#include "transport/rail.h"
#include "transport/worker.h"

/* Most later rails carry only stripes, which need no receive buffers and few completions. */
#define LATER_RECEIVE_BUFFERS 256
#define LATER_CQ_ENTRIES 1024

#define WORKER_INFO SIZED(struct ucx1_worker_info, stripes_repeated, "info")

static int watch_rails(struct ucx1_worker *worker)
{
	int fd = epoll_create1(EPOLL_CLOEXEC);

	if (fd < 0)
		return fail_errno("making the worker's descriptor");
	worker->poll_fd = fd;
	for_each_rail(rail, worker) {
		struct epoll_event event = { .events = EPOLLIN };

		if (epoll_ctl(fd, EPOLL_CTL_ADD, rail->device.fd, &event))
			return fail_errno("making the worker's descriptor");
	}
	return 0;
}

static int open_later_rails(struct ucx1_worker *worker, const struct ports *ports)
{
	struct ucx1_options options = worker->options;
	struct ucx1_worker *last = worker;

	options.receive_buffers = smaller(options.receive_buffers, LATER_RECEIVE_BUFFERS);
	options.cq_entries = smaller(options.cq_entries, LATER_CQ_ENTRIES);
	options.tag_offload = false;
	for (unsigned int i = 1; i < ports->count; i++) {
		int err = rail_open(worker, &ports->chosen[i], &options, &last->next_rail);

		if (err && i < ports->required)
			return err;
		if (!err) {
			last = last->next_rail;
			worker->info.rails++;
		}
	}
	return worker->next_rail ? watch_rails(worker) : 0;
}

int worker_open(const struct ucx1_options *given, struct ucx1_worker **result)
{
	struct ucx1_options options;
	struct ucx1_worker *worker;
	struct ports ports;
	int err = options_load(&options, given) ?: ports_choose(&ports, &options);

	if (!err)
		err = rail_open(NULL, ports.chosen, &options, &worker);
	if (err)
		return err;
	worker->info.rails = 1;
	worker->poll_fd = worker->device.fd;
	err = open_later_rails(worker, &ports);
	if (err)
		worker_release(worker);
	else
		*result = worker;
	return err;
}

/* Ends the contexts, and then all work, with its callbacks. */
void worker_shut(struct ucx1_worker *worker)
{
	worker->in_progress = true;
	worker->closing = true;
	worker->armed = false;
	worker->on_loss = NULL;
	for_each_rail(rail, worker) {
		channel_ring_batch(rail);
		device_plain_command(&rail->device, UCX1_IOC(CLOSE));
		rail->lost = true;
		rail->quick_proto = NULL;
	}
	for_each_rail(rail, worker)
		progress_wind_up(rail, FAILURE_CANCELLED);
	while (worker->finished.first)
		op_run_finished(worker);
	if (worker->extension)
		worker->extension->close(worker);
}

void worker_release(struct ucx1_worker *worker)
{
	if (worker->poll_fd != worker->device.fd)
		close(worker->poll_fd);
	while (worker->next_rail) {
		struct ucx1_worker *rail = worker->next_rail;

		worker->next_rail = rail->next_rail;
		rail_release(rail);
	}
	rail_release(worker);
}

EXPORT int ucx1_worker_set_threads(struct ucx1_worker *worker, unsigned int threads)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker);

	if (err)
		return err;
	if (threads > UCX1_THREADS_SERIALIZED || worker->multi_threaded)
		return fail(-EINVAL, "threads can change only between single and serialized");
	for_each_rail(rail, worker) {
		if (rail->endpoints_end || rail->ring_mode == RING_BATCH)
			return fail(-EBUSY,
				    "threads must be set before the first endpoint or batch");
	}
	for_each_rail(rail, worker) {
		rail->options.threads = threads;
		err = err ?: rail_choose_doorbell(rail);
	}
	return err;
}

EXPORT int ucx1_worker_begin_batch(struct ucx1_worker *worker)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker);

	if (err)
		return err;
	for_each_rail(rail, worker)
		rail->ring_mode = RING_BATCH;
	return 0;
}

EXPORT int ucx1_worker_end_batch(struct ucx1_worker *worker)
{
	WORKER_GUARD(worker);
	int err = worker_check(worker);

	if (err)
		return err;
	for_each_rail(rail, worker) {
		channel_ring_batch(rail);
		rail->ring_mode = rail->direct_ring_mode;
	}
	return 0;
}

static void add_displayed(const struct ucx1_worker *rail, struct ucx1_worker_info *info)
{
	struct ucx1_ioc_context_display shown = *rail->shown;

	for (uint32_t index = 0; index < rail->endpoints_end; index++) {
		shown.messages += rail->endpoints[index].messages;
		shown.remote_operations += rail->endpoints[index].remote_operations;
	}
	info->am_short = shown.messages - info->am_copy - info->am_zcopy;
	info->put_short = shown.remote_operations - info->put_copy - info->put_zcopy -
			  info->get_copy - info->get_zcopy - info->atomics;
	info->received = shown.received;
	info->dropped = shown.dropped;
	info->unexpected_messages = shown.unexpected_messages;
	info->unexpected_bytes = shown.unexpected_bytes;
}

static struct ucx1_worker_info describe(struct ucx1_worker *rail)
{
	struct ucx1_worker_info info;

	address_follow(rail);
	info = rail->info;
	add_displayed(rail, &info);
	info.rails = rail->root->info.rails;
	info.lost = rail->lost;
	info.receive_buffers = rail->srq.size;
	for (size_t i = 0; i < ARRAY_SIZE(rail->pools); i++) {
		const struct dci_pool *pool = &rail->pools[i];

		info.dcis += pool->count;
		for (uint32_t j = 0; j < pool->count; j++)
			info.busy_dcis += pool->dcis[j]->broken || !sq_idle(&pool->dcis[j]->sq);
	}
	return info;
}

static void add_counts(struct ucx1_worker_info *sum, const struct ucx1_worker_info *part)
{
	sum->endpoints += part->endpoints;
	sum->rc_queues += part->rc_queues;
	sum->dcis += part->dcis;
	sum->busy_dcis += part->busy_dcis;
	/* The rest of the struct is counters. */
	for (size_t at = offsetof(struct ucx1_worker_info, reading); at < sizeof(*sum);
	     at += sizeof(uint64_t))
		*(uint64_t *)(void *)((char *)sum + at) +=
			*(const uint64_t *)(const void *)((const char *)part + at);
}

EXPORT int ucx1_worker_query(struct ucx1_worker *worker, struct ucx1_worker_info *info_out)
{
	WORKER_GUARD(worker);
	struct ucx1_worker_info info, part;
	int err = worker_check(worker);

	if (err)
		return err;
	info = describe(worker);
	for (struct ucx1_worker *rail = worker->next_rail; rail; rail = rail->next_rail) {
		part = describe(rail);
		add_counts(&info, &part);
	}
	return write_sized(info_out, &info, WORKER_INFO);
}

EXPORT int ucx1_worker_query_rail(struct ucx1_worker *worker, unsigned int number,
				  struct ucx1_worker_info *info_out)
{
	WORKER_GUARD(worker);
	struct ucx1_worker_info info;
	int err = worker_check(worker);

	if (err)
		return err;
	for_each_rail(rail, worker) {
		if (rail->rail != number)
			continue;
		info = describe(rail);
		return write_sized(info_out, &info, WORKER_INFO);
	}
	return fail(-EINVAL, "rail is %u, but the worker has %u", number, worker->info.rails);
}
