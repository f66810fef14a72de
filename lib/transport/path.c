// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>

#include "transport/path.h"

#define MAX_PATH_COUNT UINT16_MAX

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
	struct ucx1_ioc_resolve cmd = { .location = *location };
	struct path *path;
	int err;

	if (known) {
		*result = *known;
		return 0;
	}
	if (worker->path_count == MAX_PATH_COUNT)
		return fail(-ENOSPC, "a worker can reach %u ports at most", MAX_PATH_COUNT);
	err = device_command(&worker->device, UCX1_IOC(RESOLVE), &cmd, sizeof(cmd));
	if (err)
		return device_explain(&worker->device, err, "finding the path to the peer", 0);

	path = malloc(sizeof(*path));
	if (!path)
		return fail_memory();
	path->location = *location;
	memcpy(path->vector, cmd.out_vector, sizeof(path->vector));
	err = remember(worker, path);
	if (err) {
		free(path);
		return err;
	}
	*result = path;
	return 0;
}

/* Gives the endpoint its address vector. */
int ep_aim(struct ucx1_ep *ep, const struct target *target)
{
	struct mlx5_wqe_av vector;
	struct path *path;
	int err = find(ep->worker, &target->location, &path);

	if (err)
		return err;
	memcpy(&vector, path->vector, sizeof(vector));
	vector.key.dc_key = to_be64(target->key);
	vector.dqp_dct |= to_be32(target->number & 0xffffff);

	memcpy(ep->vector, &vector, sizeof(ep->vector));
	ep->vector_segments = wqe_vector_segments(&vector);
	ep->path = path->index;
	return 0;
}

void path_release_all(struct ucx1_worker *worker)
{
	tdestroy(worker->path_tree, free);
	free(worker->paths);
}
