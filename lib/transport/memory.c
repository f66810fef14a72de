// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>
#include <sys/mman.h>

#include "base/blob.h"
#include "transport/memory.h"

struct packed_rkey {
	struct blob_header header;
	uint64_t address;
	uint64_t length;
	uint32_t key;
	uint32_t access;
	uint32_t owner;
	uint32_t reserved;
};

static const struct blob_type rkey_type = {
	.name = "remote key",
	.maker = "ucx1_rkey_pack()",
	.kind = 'K',
	.version = 1,
	.length = sizeof(struct packed_rkey),
};

/* Access rights go to the kernel as they are. */
#define SAME_RIGHT(name) _Static_assert(!(UCX1_MEM_##name ^ UCX1_REGION_##name), #name)
SAME_RIGHT(LOCAL_WRITE);
SAME_RIGHT(REMOTE_READ);
SAME_RIGHT(REMOTE_WRITE);
SAME_RIGHT(REMOTE_ATOMIC);

static int pin(struct ucx1_worker *worker, struct ucx1_mem wanted, const char *purpose,
	       struct ucx1_mem **result)
{
	struct ucx1_ioc_register cmd = {
		.access = wanted.access & ~UCX1_MEM_ANY_THREAD,
		.address = (uintptr_t)wanted.address,
		.length = wanted.length,
	};
	struct ucx1_mem *mem = malloc(sizeof(*mem));
	int err;

	if (!mem)
		return fail_memory();
	err = device_command(&worker->device, UCX1_IOC(REGISTER), &cmd, sizeof(cmd));
	if ((err == -EDQUOT || err == -ENOSPC) && worker->hooks &&
	    !(wanted.access & UCX1_MEM_ANY_THREAD) && worker->hooks->give_back_memory(worker))
		err = device_command(&worker->device, UCX1_IOC(REGISTER), &cmd, sizeof(cmd));
	if (err) {
		free(mem);
		if (err == -EFAULT)
			return fail(err, "%s: %zu bytes at %p are not all mapped%s", purpose,
				    wanted.length, (void *)wanted.address,
				    cmd.access & UCX1_MEM_LOCAL_WRITE ? " and writable" : "");
		return device_explain(&worker->device, err, purpose, wanted.length);
	}

	*mem = wanted;
	mem->worker = worker;
	mem->access = cmd.access;
	mem->key = cmd.out_key;
	mem->handle = cmd.out_handle;
	list_init(&mem->entry);
	pthread_mutex_lock(&worker->memory_lock);
	list_move_last(&worker->memory, &mem->entry);
	pthread_mutex_unlock(&worker->memory_lock);
	worker->device.pinned += mem->length;
	*result = mem;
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
	if (!mem)
		return fail_null("mem");
	if (!length || (uintptr_t)address + length < length)
		return fail(-EINVAL, "%zu bytes at %p are no range to register", length, address);
	if (access & ~(UCX1_MEM_ALL | UCX1_MEM_ANY_THREAD))
		return fail(-EINVAL, "access %#x has bits other than UCX1_MEM_*", access);

	if (access & (UCX1_MEM_REMOTE_WRITE | UCX1_MEM_REMOTE_ATOMIC))
		wanted.access |= UCX1_MEM_LOCAL_WRITE;
	return pin(worker, wanted, "registering memory", mem);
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
	return worker->device.pinned + length <= memlock_limit() / 2;
}

static void release(struct ucx1_mem *mem)
{
	mem->worker->device.pinned -= mem->length;
	pthread_mutex_lock(&mem->worker->memory_lock);
	list_remove(&mem->entry);
	pthread_mutex_unlock(&mem->worker->memory_lock);
	if (mem->own)
		munmap(mem->address, mem->length);
	free(mem);
}

EXPORT int ucx1_mem_deregister(struct ucx1_mem *mem)
{
	WORKER_GUARD(mem ? mem->worker : NULL);
	int err = mem ? worker_check(mem->worker) : fail_null("mem");

	if (err)
		return err;
	err = device_object_command(&mem->worker->device, UCX1_IOC(DEREGISTER), mem->handle);
	/* A lost device has given up its keys already. */
	if (err && err != -ENODEV)
		return device_explain(&mem->worker->device, err, "deregistering memory", 0);
	release(mem);
	return 0;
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
		if (!mem || mem->worker != worker)
			return fail(-EINVAL,
				    "a buffer is not registered with this endpoint's worker");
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

uint8_t *iov_add_buffers(uint8_t *at, const struct ucx1_iov *iov, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (iov[i].length)
			at = wqe_add_buffer(at, iov[i].buffer, iov[i].length, iov[i].mem->key);
	}
	return at;
}

EXPORT int ucx1_rkey_pack(const struct ucx1_mem *mem, void *buffer, size_t size)
{
	int err = mem ? worker_check(mem->worker) : fail_null("mem");
	struct packed_rkey packed = {};

	if (err)
		return err;
	packed.address = htobe64((uintptr_t)mem->address);
	packed.length = htobe64(mem->length);
	packed.key = htobe32(mem->key);
	packed.access = htobe32(mem->access);
	packed.owner = htobe32(mem->worker->flush_key);
	return blob_export(&rkey_type, &packed, buffer, size);
}

EXPORT int ucx1_rkey_unpack(const void *buffer, size_t length, struct ucx1_rkey **rkey_out)
{
	struct packed_rkey packed;
	struct ucx1_rkey *rkey;
	int err;

	if (!rkey_out)
		return fail_null("rkey");
	err = blob_import(&rkey_type, &packed, buffer, length);
	if (err)
		return err;

	rkey = malloc(sizeof(*rkey));
	if (!rkey)
		return fail_memory();
	rkey->address = be64toh(packed.address);
	rkey->length = be64toh(packed.length);
	rkey->key = be32toh(packed.key);
	rkey->access = be32toh(packed.access);
	rkey->owner = be32toh(packed.owner);
	rkey->writable = rkey->access & UCX1_MEM_REMOTE_WRITE ? rkey->length : 0;
	*rkey_out = rkey;
	return 0;
}

/* A flush key tells a worker from the others on its device, and endpoints hold it anyway. */
EXPORT int ucx1_rkey_fits(const struct ucx1_rkey *rkey, struct ucx1_ep *ep)
{
	WORKER_GUARD(ep_worker(ep));
	int err = rkey ? ep_check(ep) : fail_null("rkey");

	if (err)
		return err;
	if (ep->flags & EP_DIALLING)
		return fail(-ENOTCONN, "the listener has not yet said which worker it is");
	return rkey->owner == ep->flush_key;
}

EXPORT uint64_t ucx1_rkey_address(const struct ucx1_rkey *rkey)
{
	return rkey ? rkey->address : 0;
}

EXPORT uint64_t ucx1_rkey_length(const struct ucx1_rkey *rkey)
{
	return rkey ? rkey->length : 0;
}

EXPORT void ucx1_rkey_free(struct ucx1_rkey *rkey)
{
	free(rkey);
}

int rkey_check(const struct ucx1_rkey *rkey, uint64_t address, uint64_t length, unsigned int access)
{
	if (!rkey)
		return fail_null("rkey");
	if (access & ~rkey->access)
		return fail(-EACCES,
			    "the peer did not register this memory with UCX1_MEM_REMOTE_%s",
			    access == UCX1_MEM_REMOTE_READ  ? "READ" :
			    access == UCX1_MEM_REMOTE_WRITE ? "WRITE" :
							      "ATOMIC");
	if (!range_holds(rkey->address, rkey->length, address, length))
		return fail(-ERANGE,
			    "%" PRIu64 " bytes at %#" PRIx64 " are outside the key's %" PRIu64
			    " at %#" PRIx64,
			    length, address, rkey->length, rkey->address);
	return 0;
}
