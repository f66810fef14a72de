// SPDX-License-Identifier: BSD-2-Clause
#include <unistd.h>

#include "transport/mlx5/memory.h"

/* Access rights go to the kernel as they are. */
#define SAME_RIGHT(name) _Static_assert(!(UCX1_MEM_##name ^ UCX1_REGION_##name), #name)
SAME_RIGHT(LOCAL_WRITE);
SAME_RIGHT(REMOTE_READ);
SAME_RIGHT(REMOTE_WRITE);
SAME_RIGHT(REMOTE_ATOMIC);

struct mlx5_pd {
	struct pd base;
	struct device domain;
};

struct mapping {
	struct mapping *next;
	struct range range;
};

struct device *memory_domain(struct pd *pd)
{
	return &container_of(pd, struct mlx5_pd, base)->domain;
}

static void close_pd(struct pd *pd)
{
	device_close(memory_domain(pd));
	free(container_of(pd, struct mlx5_pd, base));
}

static int open_pd(const void *port, struct pd **result)
{
	struct mlx5_pd *pd = calloc(1, sizeof(*pd));
	int err;

	if (!pd)
		return fail_memory();
	pd->base.close = close_pd;
	*result = &pd->base;
	err = device_open_domain(&pd->domain, port);
	if (err)
		close_pd(&pd->base);
	return err;
}

int memory_obtain_pd(struct rail *rail, const struct ucx1_ioc_query_port *port)
{
	return pd_obtain(rail->group->pds, rail->transport, port->out_device_index, open_pd, port,
			 &rail->pd);
}

/* The file that the key's region belongs to. */
static struct device *owner_of(const struct key *key)
{
	return key->rail ? &to_rail(key->rail)->device : memory_domain(key->pd);
}

/* A dma-buf's pages are its exporter's. */
static size_t bytes_pinned(const struct range *range)
{
	return range->dmabuf_fd < 0 ? range->length : 0;
}

static int explain(struct device *device, const struct range *range, int err, const char *purpose)
{
	bool is_dmabuf = range->dmabuf_fd >= 0;

	if (is_dmabuf && err == -EOPNOTSUPP)
		return fail(err, "%s: %s cannot use this one", purpose, device->port.out_device);
	if (is_dmabuf && err == -EBADF)
		return fail(err, "%s: its descriptor does not allow writing", purpose);
	if (is_dmabuf && (err == -EINVAL || err == -EFAULT))
		return fail(-EINVAL, "%s: this is none, or it lacks %zu bytes at offset %llu",
			    purpose, range->length, (unsigned long long)range->dmabuf_offset);
	if (err == -EFAULT)
		return fail(err, "%s: %zu bytes at %p are not all mapped%s", purpose, range->length,
			    (void *)range->address,
			    range->access & UCX1_MEM_LOCAL_WRITE ? " and writable" : "");
	return device_explain(device, err, purpose, range->length);
}

static int make_key(struct mlx5_rail *rail, const struct range *range, enum key_life life,
		    const char *purpose, struct key *key)
{
	struct ucx1_ioc_register cmd = {
		.access = range->access | (life == KEY_WATCHED ? UCX1_REGION_WATCH : 0),
		.address = (uintptr_t)range->address,
		.length = range->length,
	};
	int err = -ENODEV;

	*key = (struct key) { rail->base.pd, life == KEY_OF_PD ? NULL : &rail->base, 0, 0 };
	if (range->dmabuf_fd >= 0) {
		cmd.access |= UCX1_REGION_DMABUF;
		cmd.dmabuf_fd = range->dmabuf_fd;
		cmd.dmabuf_offset = range->dmabuf_offset;
	}
	if (!__atomic_load_n(&rail->device.status->lost, __ATOMIC_RELAXED))
		err = device_command(owner_of(key), UCX1_IOC(REGISTER), &cmd, sizeof(cmd));
	/* Only the file that was refused can say by which quota. */
	if (err)
		return explain(err == -EUSERS ? owner_of(key) : &rail->device, range, err, purpose);
	key->value = cmd.out_key;
	key->handle = cmd.out_handle;
	owner_of(key)->pinned += bytes_pinned(range);
	return 0;
}

int memory_make_key(struct rail *base, const struct range *range, enum key_life life,
		    struct key *key)
{
	return make_key(to_rail(base), range, life,
			range->dmabuf_fd < 0 ? "registering memory" : "registering a dma-buf", key);
}

int memory_destroy_key(const struct range *range, const struct key *key)
{
	int err = device_object_command(owner_of(key), UCX1_IOC(DEREGISTER), key->handle);

	/* A lost device has given up its keys already. */
	if (err && err != -ENODEV)
		return device_explain(owner_of(key), err, "deregistering memory", 0);
	owner_of(key)->pinned -= bytes_pinned(range);
	return 0;
}

unsigned int memory_read_stale(struct rail *base, uint32_t *handles)
{
	struct ucx1_ioc_read_stale cmd = {};

	_Static_assert(ARRAY_SIZE(cmd.out_handles) == STALE_BATCH, "a batch is the kernel's");
	if (device_command(&to_rail(base)->device, UCX1_IOC(READ_STALE), &cmd, sizeof(cmd)))
		return 0;
	memcpy(handles, cmd.out_handles, sizeof(cmd.out_handles));
	return cmd.out_count;
}

/* Zeroed, and kept until the rail closes. */
int memory_allocate(struct mlx5_rail *rail, size_t length, const char *purpose, struct sge *memory)
{
	struct range range = { NULL, length, UCX1_MEM_LOCAL_WRITE, -1, 0 };
	struct mapping *mapping;
	struct key key;
	int err;

	range.address = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
	if (range.address == MAP_FAILED)
		return fail_errno(purpose);
	/* fork() would copy every pinned page at once, for a child that cannot use them. */
	madvise(range.address, length, MADV_DONTFORK);
	mapping = malloc(sizeof(*mapping));
	err = mapping ? make_key(rail, &range, KEY_OF_RAIL, purpose, &key) : fail_memory();
	if (mapping && (err == -ENOMEM || err == -ENOSPC) &&
	    rail_notify(&rail->base, RAIL_OUT_OF_PINS))
		err = make_key(rail, &range, KEY_OF_RAIL, purpose, &key);
	if (err) {
		free(mapping);
		munmap(range.address, length);
		return err;
	}
	*mapping = (struct mapping) { rail->mappings, range };
	rail->mappings = mapping;
	*memory = (struct sge) { range.address, length, key.value };
	return 0;
}

/* Growth that is only for speed leaves half of the memlock limit to the program. */
bool memory_can_spare(const struct mlx5_rail *rail, size_t length)
{
	for_each_rail(other, rail->base.group) {
		if (other->transport == rail->base.transport)
			length += device_pinned(&to_rail(other)->device);
	}
	return length <= memlock_limit() / 2 || memlock_is_waived();
}

/* The context has ended, and its keys with it. */
void memory_release(struct mlx5_rail *rail)
{
	while (rail->mappings) {
		struct mapping *mapping = rail->mappings;

		rail->mappings = mapping->next;
		munmap(mapping->range.address, mapping->range.length);
		free(mapping);
	}
}
