// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transport/memory.h"

/* Access rights go to the kernel as they are. */
#define SAME_RIGHT(name) _Static_assert(!(UCX1_MEM_##name ^ UCX1_REGION_##name), #name)
SAME_RIGHT(LOCAL_WRITE);
SAME_RIGHT(REMOTE_READ);
SAME_RIGHT(REMOTE_WRITE);
SAME_RIGHT(REMOTE_ATOMIC);
_Static_assert(!(UCX1_MEM_ANY_THREAD & UCX1_REGION_WATCH), "these share a field");

static int make_key(struct ucx1_worker *rail, struct ucx1_mem *mem, unsigned int flags)
{
	struct ucx1_ioc_register cmd = {
		.access = mem->access | flags | (mem->is_dmabuf ? UCX1_REGION_DMABUF : 0),
		.address = (uintptr_t)mem->address,
		.length = mem->length,
		.dmabuf_fd = mem->dmabuf_fd,
		.dmabuf_offset = mem->dmabuf_offset,
	};
	int err = device_command(&rail->device, UCX1_IOC(REGISTER), &cmd, sizeof(cmd));

	mem->tried |= 1 << rail->rail;
	if (err)
		return err;
	mem->rails |= 1 << rail->rail;
	mem->keys[rail->rail] = cmd.out_key;
	mem->handles[rail->rail] = cmd.out_handle;
	rail->device.pinned += mem->is_dmabuf ? 0 : mem->length;
	return 0;
}

/* Whether the memory has a key on the rail, which is asked for once. */
bool memory_extend(struct ucx1_mem *mem, struct ucx1_worker *rail)
{
	if (unlikely(!(mem->tried >> rail->rail & 1)))
		make_key(rail, mem, 0);
	return mem->rails >> rail->rail & 1;
}

static int explain(struct ucx1_worker *rail, const struct ucx1_mem *mem, int err,
		   const char *purpose)
{
	bool writes = mem->access & UCX1_MEM_LOCAL_WRITE;

	if (mem->is_dmabuf && err == -EOPNOTSUPP)
		return fail(err, "%s: %s cannot use this one", purpose, rail->info.device);
	if (mem->is_dmabuf && err == -EBADF)
		return fail(err, "%s: its descriptor does not allow writing", purpose);
	if (mem->is_dmabuf && (err == -EINVAL || err == -EFAULT))
		return fail(-EINVAL, "%s: this is none, or it lacks %zu bytes at offset %llu",
			    purpose, mem->length, (unsigned long long)mem->dmabuf_offset);
	if (err == -EFAULT)
		return fail(err, "%s: %zu bytes at %p are not all mapped%s", purpose, mem->length,
			    (void *)mem->address, writes ? " and writable" : "");
	return device_explain(&rail->device, err, purpose, mem->length);
}

/* Registers on one rail. */
static int pin(struct ucx1_worker *rail, struct ucx1_mem wanted, const char *purpose,
	       struct ucx1_mem **result)
{
	unsigned int watch = wanted.access & UCX1_REGION_WATCH;
	struct ucx1_worker *worker = rail->root;
	struct ucx1_mem *mem = malloc(sizeof(*mem));
	int err;

	if (!mem)
		return fail_memory();
	*mem = wanted;
	mem->worker = worker;
	mem->access &= UCX1_MEM_ALL;

	err = make_key(rail, mem, watch);
	if ((err == -EDQUOT || err == -EUSERS || err == -ENOSPC) && worker->hooks &&
	    !(wanted.access & UCX1_MEM_ANY_THREAD) && worker->hooks->give_back_memory(worker))
		err = make_key(rail, mem, watch);
	if (err) {
		err = explain(rail, mem, err, purpose);
		free(mem);
		return err;
	}

	list_init(&mem->entry);
	pthread_mutex_lock(&worker->memory_lock);
	list_move_last(&worker->memory, &mem->entry);
	pthread_mutex_unlock(&worker->memory_lock);
	*result = mem;
	return 0;
}

/* For the program's memory. A later rail that refuses it is left out of its transfers. */
static int pin_everywhere(struct ucx1_worker *worker, struct ucx1_mem wanted, const char *purpose,
			  struct ucx1_mem **mem)
{
	int err;

	if (!mem)
		return fail_null("mem");
	if (wanted.access & ~(UCX1_MEM_ALL | UCX1_MEM_ANY_THREAD))
		return fail(-EINVAL, "access %#x has bits other than UCX1_MEM_*", wanted.access);
	if (wanted.access & (UCX1_MEM_REMOTE_WRITE | UCX1_MEM_REMOTE_ATOMIC))
		wanted.access |= UCX1_MEM_LOCAL_WRITE;
	err = pin(worker, wanted, purpose, mem);
	if (err)
		return err;
	for_each_rail(rail, worker)
		memory_extend(*mem, rail);
	return 0;
}

EXPORT int ucx1_mem_register(struct ucx1_worker *worker, void *address, size_t length,
			     unsigned int access, struct ucx1_mem **mem)
{
	WORKER_GUARD(worker);
	struct ucx1_mem wanted = { .address = address, .length = length, .access = access };
	int err = worker_check(worker);

	if (err)
		return err;
	if (!length || (uintptr_t)address + length < length)
		return fail(-EINVAL, "%zu bytes at %p are no range to register", length, address);
	return pin_everywhere(worker, wanted, "registering memory", mem);
}

/* Gives back what the library has mapped or opened for it. */
static void disown(const struct ucx1_mem *mem)
{
	size_t lead = (uintptr_t)mem->address % getpagesize();

	munmap(mem->address - lead, lead + mem->length);
	if (mem->is_dmabuf)
		close(mem->dmabuf_fd);
}

EXPORT int ucx1_mem_register_dmabuf(struct ucx1_worker *worker, int fd, uint64_t offset,
				    size_t length, unsigned int access, struct ucx1_mem **mem)
{
	WORKER_GUARD(worker);
	const char *const purpose = "registering a dma-buf";
	size_t lead = offset % getpagesize();
	struct ucx1_mem wanted = {
		.length = length,
		.access = access,
		.own = true,
		.is_dmabuf = true,
		.dmabuf_offset = offset,
	};
	int err = worker_check(worker);

	if (err)
		return err;
	if (!length || offset + length < length)
		return fail(-EINVAL, "%zu bytes at offset %llu are no range to register", length,
			    (unsigned long long)offset);
	/* Kept, because a send shows its peer another key than the program's. */
	wanted.dmabuf_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (wanted.dmabuf_fd < 0)
		return fail_errno(purpose);
	/* Addresses that no other memory has, and that trap a CPU. */
	wanted.address = mmap(NULL, lead + length, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (wanted.address == MAP_FAILED) {
		err = fail_errno(purpose);
		close(wanted.dmabuf_fd);
		return err;
	}
	wanted.address += lead;
	err = pin_everywhere(worker, wanted, purpose, mem);
	if (err)
		disown(&wanted);
	return err;
}

EXPORT void *ucx1_mem_address(const struct ucx1_mem *mem)
{
	return mem ? mem->address : NULL;
}

/* A second, watched registration of a dma-buf, which only lets it be read. */
int memory_alias(const struct ucx1_mem *dmabuf, struct ucx1_mem **mem)
{
	struct ucx1_mem wanted = {
		.address = dmabuf->address,
		.length = dmabuf->length,
		.access = UCX1_MEM_REMOTE_READ | UCX1_REGION_WATCH,
		.is_dmabuf = true,
		.dmabuf_fd = dmabuf->dmabuf_fd,
		.dmabuf_offset = dmabuf->dmabuf_offset,
	};

	return pin(dmabuf->worker, wanted, "caching a registration", mem);
}

/* The kernel reports when the range's mapping changes. */
int memory_watch(struct ucx1_worker *worker, void *address, size_t length, unsigned int access,
		 struct ucx1_mem **mem)
{
	struct ucx1_mem wanted = {
		.address = address,
		.length = length,
		.access = access | UCX1_REGION_WATCH,
	};

	return pin(worker, wanted, "caching a registration", mem);
}

/* Zeros whose pages cost nothing until they are used, and that a forked child sees as zeros. */
void *map_sparse(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_WIPEONFORK);
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* Zeroed, and kept until the worker closes. */
int memory_allocate(struct ucx1_worker *worker, size_t length, const char *purpose,
		    struct ucx1_mem **mem)
{
	struct ucx1_mem wanted = {
		.address = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				-1, 0),
		.length = length,
		.access = UCX1_MEM_LOCAL_WRITE,
		.own = true,
	};
	int err;

	if (wanted.address == MAP_FAILED)
		return fail_errno(purpose);
	/* fork() would copy every pinned page at once, for a child that cannot use them. */
	madvise(wanted.address, length, MADV_DONTFORK);
	err = pin(worker, wanted, purpose, mem);
	if (err)
		munmap(wanted.address, length);
	return err;
}

/* Growth that is only for speed leaves half of the memlock limit to the program. */
bool memory_can_spare(const struct ucx1_worker *worker, size_t length)
{
	for_each_rail(rail, worker)
		length += rail->device.pinned;
	return length <= memlock_limit() / 2;
}

static void release(struct ucx1_mem *mem)
{
	pthread_mutex_lock(&mem->worker->memory_lock);
	list_remove(&mem->entry);
	pthread_mutex_unlock(&mem->worker->memory_lock);
	if (mem->own)
		disown(mem);
	free(mem);
}

static int drop_key(struct ucx1_worker *rail, struct ucx1_mem *mem)
{
	int err;

	if (!(mem->rails >> rail->rail & 1))
		return 0;
	err = device_object_command(&rail->device, UCX1_IOC(DEREGISTER), mem->handles[rail->rail]);
	/* A lost device has given up its keys already. */
	if (err && err != -ENODEV)
		return device_explain(&rail->device, err, "deregistering memory", 0);
	mem->rails &= ~(1 << rail->rail);
	rail->device.pinned -= mem->is_dmabuf ? 0 : mem->length;
	return 0;
}

EXPORT int ucx1_mem_deregister(struct ucx1_mem *mem)
{
	WORKER_GUARD(mem ? mem->worker : NULL);
	int err = mem ? worker_check(mem->worker) : fail_null("mem");

	if (err)
		return err;
	for_each_rail(rail, mem->worker)
		err = err ?: drop_key(rail, mem);
	if (!err)
		release(mem);
	return err;
}

/* The context has ended, and its keys with it. */
void memory_release_all(struct ucx1_worker *worker)
{
	struct list *entry = worker->memory.next;

	while (entry != &worker->memory) {
		struct ucx1_mem *mem = container_of(entry, struct ucx1_mem, entry);

		entry = entry->next;
		release(mem);
	}
}

/* Returns the total length, or an error. */
int64_t iov_check(const struct ucx1_worker *worker, const struct ucx1_iov *iov, size_t count,
		  unsigned int access)
{
	int64_t total = 0;

	if (count > UCX1_IOV_MAX)
		return fail(-EINVAL, "%zu buffers are more than UCX1_IOV_MAX (%d)", count,
			    UCX1_IOV_MAX);
	if (count && !iov)
		return fail_null("iov");

	for (size_t i = 0; i < count; i++) {
		const struct ucx1_mem *mem = iov[i].mem;

		if (!iov[i].length)
			continue;
		if (iov[i].length > UCX1_ZCOPY_MAX)
			return fail(-EMSGSIZE, "a buffer of %zu bytes is more than UCX1_ZCOPY_MAX",
				    iov[i].length);
		if (!mem || mem->worker != worker->root)
			return fail(-EINVAL,
				    "a buffer is not registered with this endpoint's worker");
		if (!(mem->rails >> worker->rail & 1))
			return fail(-ENOMEM, "%s could not register a buffer; see ulimit -l",
				    worker->info.device);
		if (!range_holds((uintptr_t)mem->address, mem->length, (uintptr_t)iov[i].buffer,
				 iov[i].length))
			return fail(-ERANGE, "%zu bytes at %p are outside their registered range",
				    iov[i].length, iov[i].buffer);
		if (access & ~mem->access)
			return fail(-EACCES,
				    "a get needs memory registered with UCX1_MEM_LOCAL_WRITE");
		total += (int64_t)iov[i].length;
	}
	return total;
}

uint8_t *iov_add_buffers(const struct ucx1_ep *ep, uint8_t *at, const struct ucx1_iov *iov,
			 size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (iov[i].length)
			at = wqe_add_buffer(at, iov[i].buffer, iov[i].length,
					    iov[i].mem->keys[ep->worker->rail]);
	}
	return at;
}
