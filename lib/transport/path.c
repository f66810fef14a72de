// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>

#include "transport/location.h"
#include "transport/path.h"

#define MAX_PATH_COUNT UINT16_MAX
/* An IP address may move to another interface, and nothing announces that. */
#define MAC_LIFETIME 1000000 /* us */

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct ucx1_ioc_location));
}

static int remember(struct ucx1_worker *worker, struct path *path)
{
	uint32_t count = worker->path_count;

	/* The array doubles whenever the count is a power of two. */
	if (!(count & (count - 1))) {
		void *grown = reallocarray(worker->paths, larger(2UL * count, 1), sizeof(void *));

		if (!grown)
			return fail_memory();
		worker->paths = grown;
	}
	if (!tsearch(path, &worker->path_tree, compare))
		return fail_memory();
	path->index = count;
	worker->paths[worker->path_count++] = path;
	return 0;
}

static int find(struct ucx1_worker *worker, const struct ucx1_ioc_location *location,
		struct path **result)
{
	struct path **known = tfind(location, &worker->path_tree, compare);
	struct path *path;
	int err;

	if (known) {
		*result = *known;
		return 0;
	}
	if (worker->path_count == MAX_PATH_COUNT)
		return fail(-ENOSPC, "a worker can reach %u ports at most", MAX_PATH_COUNT);

	path = calloc(1, sizeof(*path));
	if (!path)
		return fail_memory();
	path->location = *location;
	err = remember(worker, path);
	if (err) {
		free(path);
		return err;
	}
	*result = path;
	return 0;
}

/* Tells the endpoint its target. It can send once ep_resolve() has succeeded. */
int ep_aim(struct ucx1_ep *ep, const struct target *target)
{
	struct mlx5_wqe_av vector = {
		.key.dc_key = to_be64(target->key),
		.dqp_dct = to_be32(target->number & 0xffffff),
	};
	struct path *path;
	int err = find(ep->worker, &target->location, &path);

	if (err)
		return err;
	memcpy(ep->vector, &vector, sizeof(ep->vector));
	ep->path = path->index;
	return 0;
}

static int renew(struct ucx1_worker *worker, struct path *path, bool for_grant)
{
	uint32_t changes = __atomic_load_n(&worker->device.status->address_changes,
					   __ATOMIC_ACQUIRE);
	struct ucx1_ioc_resolve cmd = { .location = path->location };
	int err;

	if (path->made_at && path->address_changes == changes &&
	    (for_grant || !location_is_ethernet(&path->location) ||
	     timer_now() - path->made_at < MAC_LIFETIME))
		return 0;

	err = device_command(&worker->device, UCX1_IOC(RESOLVE), &cmd, sizeof(cmd));
	if (err)
		return err;
	memcpy(path->vector, cmd.out_vector, sizeof(path->vector));
	path->address_changes = changes;
	path->made_at = timer_now();
	return 0;
}

/* Completes the endpoint's address vector, which may wait for ARP. Returns 0, or a failure. */
int ep_resolve(struct ucx1_ep *ep)
{
	struct path *path = ep->worker->paths[ep->path];
	int err = renew(ep->worker, path, ep->flags & EP_GRANT);
	struct mlx5_wqe_av vector, own;

	if (err)
		return failure_of_route(err);
	memcpy(&own, ep->vector, sizeof(ep->vector));
	memcpy(&vector, path->vector, sizeof(vector));
	vector.key = own.key;
	vector.dqp_dct |= own.dqp_dct;

	memcpy(ep->vector, &vector, sizeof(ep->vector));
	ep->vector_segments = wqe_vector_segments(&vector);
	return 0;
}

/* Has the next ep_resolve() to this port ask the kernel again. */
void ep_doubt_path(struct ucx1_ep *ep)
{
	ep->worker->paths[ep->path]->made_at = 0;
}

/* For the error of a command that names a peer. */
int failure_of_route(int err)
{
	if (err == -ENETUNREACH)
		return UCX1_FAILURE_NO_ROUTE;
	if (err == -ENODEV)
		return UCX1_FAILURE_DEVICE_LOST;
	return err == -EHOSTUNREACH ? UCX1_FAILURE_NO_ANSWER : UCX1_FAILURE_LOCAL_RESOURCES;
}

void path_release_all(struct ucx1_worker *worker)
{
	tdestroy(worker->path_tree, free);
	free(worker->paths);
}
