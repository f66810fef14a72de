// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing one rail of a worker. */
#include <sys/mman.h>

#include "transport/address.h"
#include "transport/bounce.h"
#include "transport/dci.h"
#include "transport/device-memory.h"
#include "transport/memory.h"
#include "transport/progress.h"
#include "transport/rail.h"
#include "transport/receive.h"
#include "transport/schedule.h"
#include "transport/taglist.h"

#define MAX_BOUNCE_SEGMENTS 256
#define RESULT_SIZE 64
#define MAX_RESULTS 4096

static void *carve(uint8_t **at, size_t size)
{
	void *start = *at;

	*at += size;
	return start;
}

/* A forked child sees zeros in the worker and its channels, which is how handles refuse it. */
static struct ucx1_worker *allocate(const struct ucx1_options *options)
{
	size_t slots = options->max_endpoints + 1UL, set = bitmap_bytes(slots);
	size_t channels = options->max_queues * sizeof(struct channel *);
	size_t store = options->max_queues * sizeof(struct channel);
	size_t table = slots * sizeof(void *), ids = options->max_queues * sizeof(uint32_t);
	size_t connections = slots * sizeof(struct connection);
	size_t size = sizeof(struct ucx1_worker) + channels + store + 5 * set + 2 * table +
		      connections + ids;
	uint8_t *at = map_sparse(size);
	struct ucx1_worker *worker;

	if (!at)
		return NULL;
	worker = carve(&at, sizeof(*worker));
	worker->mapped_size = size;
	worker->options = *options;
	worker->channels = carve(&at, channels);
	worker->channel_store = carve(&at, store);
	worker->dirty.words = carve(&at, set);
	worker->doomed.words = carve(&at, set);
	worker->unreported.words = carve(&at, set);
	worker->ending.words = carve(&at, set);
	worker->untold.words = carve(&at, set);
	worker->connections = carve(&at, connections);
	worker->peers = carve(&at, table);
	worker->lanes = carve(&at, table);
	worker->batch_ids = carve(&at, ids);
	return worker;
}

static void init_lock(struct ucx1_worker *worker)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&worker->lock, &attributes);
	pthread_mutexattr_destroy(&attributes);
	pthread_mutex_init(&worker->memory_lock, NULL);
	worker->multi_threaded = worker->options.threads == UCX1_THREADS_MULTI;
}

static void init_lists(struct ucx1_worker *worker)
{
	list_init(&worker->runnable);
	list_init(&worker->leased);
	list_init(&worker->batch);
	list_init(&worker->trouble);
	list_init(&worker->timers);
	list_init(&worker->grants);
	list_init(&worker->memory);
	waitq_init(&worker->ready);
	waitq_init(&worker->cq_waiters);
	waitq_init(&worker->read_waiters);
	bounce_pool_init(&worker->segments, worker->options.segment_size, MAX_BOUNCE_SEGMENTS);
	bounce_pool_init(&worker->results, RESULT_SIZE, MAX_RESULTS);
	dci_init_pools(worker);
	progress_init(worker);
	init_lock(worker);
}

int rail_choose_doorbell(struct ucx1_worker *worker)
{
	static const uint32_t modes[] = {
		[UCX1_DOORBELL_BLUEFLAME] = RING_BLUEFLAME,
		[UCX1_DOORBELL_BLUEFLAME_FENCED] = RING_FENCED,
		[UCX1_DOORBELL_PLAIN] = RING_PLAIN,
		[UCX1_DOORBELL_SYSCALL] = RING_SYSCALL,
	};
	const struct device *device = &worker->device;
	uint32_t caps = device->port.out_caps, choice = worker->options.doorbell;
	bool needs_syscall = caps & UCX1_CAP_RING_COMMAND;

	if (choice == UCX1_DOORBELL_AUTO && needs_syscall)
		choice = UCX1_DOORBELL_SYSCALL;
	if (choice == UCX1_DOORBELL_AUTO)
		choice = caps & UCX1_CAP_WRITE_COMBINING ? UCX1_DOORBELL_BLUEFLAME :
							   UCX1_DOORBELL_PLAIN;
	if (choice == UCX1_DOORBELL_BLUEFLAME && worker->options.threads != UCX1_THREADS_SINGLE)
		choice = UCX1_DOORBELL_BLUEFLAME_FENCED;
	if (needs_syscall ? choice != UCX1_DOORBELL_SYSCALL : choice == UCX1_DOORBELL_SYSCALL)
		return fail(-EOPNOTSUPP, "%s is rung %s a system call; set doorbell to auto",
			    device->port.out_device, needs_syscall ? "only by" : "without");
	if (choice < UCX1_DOORBELL_PLAIN && !(caps & UCX1_CAP_BLUEFLAME))
		return fail(-EOPNOTSUPP, "%s has no BlueFlame; set doorbell to auto or plain",
			    device->port.out_device);

	worker->info.doorbell = choice;
	worker->ring_mode = modes[choice];
	worker->doorbell.next = (uintptr_t)device->doorbell + device->context.out_doorbell_offset;
	worker->doorbell.stride = device->context.out_doorbell_stride;
	worker->direct_ring_mode = worker->ring_mode;
	return 0;
}

static int start(struct ucx1_worker *worker)
{
	const struct ucx1_options *options = &worker->options;
	struct device *device = &worker->device;
	int err;

	cq_init(&worker->cq, device->cq, options->cq_entries, options->cqe_size,
		(void *)(device->records + device->context.out_cq_record));
	worker->cq_free = (int32_t)(options->cq_entries - options->receive_buffers);
	worker->shown = (void *)device->display;
	worker->endpoints = (void *)(device->display + UCX1_DISPLAY_HEAD);
	worker->info.id = device->context.out_id;
	worker->info.port = device->port.out_number;
	worker->info.speed = device->port.out_speed;
	worker->info.transports = 1 << UCX1_TRANSPORT_RC;
	if (device->port.out_caps & UCX1_CAP_DC)
		worker->info.transports |= 1 << UCX1_TRANSPORT_DC;
	memcpy(worker->info.device, device->port.out_device, sizeof(worker->info.device));

	device_memory_init(worker);
	err = rail_choose_doorbell(worker) ?: address_refresh(worker) ?: receive_init(worker);
	if (!err && device->context.tag_entries)
		err = taglist_create(worker);
	worker->life = identity_life(&worker->address.out_identity);
	if (!err)
		worker->events = &device->status->events;
	return err;
}

void rail_release(struct ucx1_worker *worker)
{
	for (uint32_t index = 0; index < worker->endpoints_end; index++)
		free(worker->lanes[index]);
	memory_release_all(worker);
	path_release_all(worker);
	taglist_destroy(worker);
	device_memory_release(worker);
	freelist_destroy(&worker->spare_ops);
	freelist_destroy(&worker->spare_parked);
	freelist_destroy(&worker->spare_backlogs);
	freelist_destroy(&worker->spare_grants);
	device_close(&worker->device);
	munmap(worker, worker->mapped_size);
}

/* Without a @root, this is one. The caller links any other rail to it. */
int rail_open(struct ucx1_worker *root, const struct ucx1_ioc_query_port *port,
	      const struct ucx1_options *options, struct ucx1_worker **result)
{
	struct ucx1_worker *worker = allocate(options);
	int err;

	if (!worker)
		return fail_errno("mapping the endpoint table; lower max_endpoints");
	worker->root = root ?: worker;
	worker->rail = worker->root->info.rails;
	worker->header_size = options->tag_offload ? FRAMED_HEADER : MESSAGE_HEADER;
	init_lists(worker);
	err = device_open(&worker->device, port, options);
	if (err) {
		munmap(worker, worker->mapped_size);
		return err;
	}
	err = start(worker);
	if (err) {
		rail_release(worker);
		return err;
	}
	*result = worker;
	return 0;
}
