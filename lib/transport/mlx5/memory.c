// SPDX-License-Identifier: BSD-2-Clause
#include <unistd.h>

#include "transport/mlx5/memory.h"

/* Access rights go to the kernel as they are. */
#define SAME_RIGHT(name) _Static_assert(!(UCX1_MEM_##name ^ UCX1_REGION_##name), #name)
SAME_RIGHT(LOCAL_WRITE);
SAME_RIGHT(REMOTE_READ);
SAME_RIGHT(REMOTE_WRITE);
SAME_RIGHT(REMOTE_ATOMIC);

/*
 * The pools of all workers may grow by this part of the limit, if that leaves this part free.
 * What they take cannot be had back at once, and RC queues and registrations fail without room.
 */
#define GROWTH_SHARE 5
#define HEADROOM_SHARE 2

struct mlx5_pd {
	struct pd base;
	struct device domain;
};

struct mapping {
	struct mapping *next;
	struct range range;
	struct key key;
	bool is_growth;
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
static void count_pinned(const struct range *range, const struct key *key, int sign)
{
	ptrdiff_t change = sign * (ptrdiff_t)range->length;

	if (range->dmabuf_fd >= 0 || key->life == KEY_ONLY_WATCHED)
		return;
	device_count_pinned(owner_of(key), change);
	if (key->life == KEY_WATCHED)
		memlock.cached += change;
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
	static const uint32_t flags[] = {
		[KEY_WATCHED] = UCX1_REGION_WATCH,
		[KEY_ONLY_WATCHED] = UCX1_REGION_WATCH | UCX1_REGION_NO_KEY,
	};
	struct ucx1_ioc_register cmd = {
		.access = range->access | flags[life],
		.address = (uintptr_t)range->address,
		.length = range->length,
	};
	int err = -ENODEV;

	*key = (struct key) { rail->base.pd, life == KEY_OF_PD ? NULL : &rail->base, .life = life };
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
	key->idle = life == KEY_WATCHED ? &rail->device.idle[key->handle] : NULL;
	count_pinned(range, key, 1);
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
	count_pinned(range, key, -1);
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

/* Zeroed, and kept on the list @mappings. */
int memory_allocate(struct mlx5_rail *rail, struct mapping **mappings, const char *purpose,
		    struct sge *memory)
{
	struct range range = { NULL, memory->length, UCX1_MEM_LOCAL_WRITE, .dmabuf_fd = -1 };
	struct mapping *mapping;
	int err;

	range.address = mmap(NULL, range.length, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (range.address == MAP_FAILED)
		return fail_errno(purpose);
	/* fork() would copy every pinned page at once, for a child that cannot use them. */
	madvise(range.address, range.length, MADV_DONTFORK);
	mapping = malloc(sizeof(*mapping));
	err = mapping ? make_key(rail, &range, KEY_OF_RAIL, purpose, &mapping->key) : fail_memory();
	if (err) {
		free(mapping);
		munmap(range.address, range.length);
		return err;
	}
	mapping->range = range;
	mapping->is_growth = false;
	mapping->next = *mappings;
	*mappings = mapping;
	memory->buffer = range.address;
	memory->key = mapping->key.value;
	return 0;
}

/* As that, for memory that is only for speed. False if it cannot be spared. */
bool memory_grow(struct mlx5_rail *rail, struct mapping **mappings, struct sge *memory)
{
	size_t limit = memlock_allowed();

	rail->base.group->grown = true;
	if (memlock.grown + memory->length > limit / GROWTH_SHARE ||
	    memlock.pinned - memlock.cached + memory->length > limit - limit / HEADROOM_SHARE ||
	    memory_allocate(rail, mappings, "making more buffers", memory))
		return false;
	(*mappings)->is_growth = true;
	memlock.grown += memory->length;
	return true;
}

/* The adapter has no more use for them. A key that it will not give up ends with the rail. */
void memory_release(struct mapping **mappings)
{
	while (*mappings) {
		struct mapping *mapping = *mappings;

		*mappings = mapping->next;
		memory_destroy_key(&mapping->range, &mapping->key);
		memlock.grown -= mapping->is_growth ? mapping->range.length : 0;
		munmap(mapping->range.address, mapping->range.length);
		free(mapping);
	}
}
