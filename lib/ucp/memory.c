// SPDX-License-Identifier: BSD-2-Clause
#include <sys/mman.h>
#include <unistd.h>

#include "ucp/frame.h"
#include "ucp/memory.h"
#include "ucp/worker.h"

#define ANY_USE                                                       \
	(UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE | \
	 UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE)

struct registration {
	struct registration *next;
	const struct ucp_worker *worker;
	struct ucx1_mem *mem;
};

struct ucp_mem {
	struct list entry;
	struct registration *registrations;
	uint8_t *address;
	size_t length;
	unsigned int access;
	bool allocated;
};

static struct registration **find(struct ucp_mem *region, const struct ucp_worker *worker)
{
	struct registration **link = &region->registrations;

	while (*link && (*link)->worker != worker)
		link = &(*link)->next;
	return link;
}

static ucs_status_t register_with(struct ucp_mem *region, const struct ucp_worker *worker)
{
	const struct ucp_context *context = worker->context;
	bool alone = !context->shared && !worker->shared &&
		     context->workers.next == context->workers.prev;
	struct registration **link = find(region, worker), *new;
	ucs_status_t status;

	if (*link)
		return UCS_OK;
	new = calloc(1, sizeof(*new));
	if (!new)
		return refuse_memory();
	new->worker = worker;
	status = checked(ucx1_mem_register(worker->inner, region->address, region->length,
					   region->access | (alone ? 0 : UCX1_MEM_ANY_THREAD),
					   &new->mem),
			 "mapping memory");
	if (status)
		free(new);
	else
		*link = new;
	return status;
}

/* With the first worker, or with all. The caller holds the context's lock. */
static ucs_status_t register_region(struct ucp_context *context, struct ucp_mem *region, bool all)
{
	ucs_status_t status = UCS_OK;

	if (!region->length)
		return UCS_OK;
	if (list_empty(&context->workers))
		status = checked(add_spare_worker(context), "mapping memory");
	for (struct list *at = context->workers.next; !status && at != &context->workers;
	     at = all ? at->next : &context->workers)
		status = register_with(region, container_of(at, struct ucp_worker, entry));
	return status;
}

/* NULL if the worker has yet to be given it. */
struct ucx1_mem *region_for_worker(struct ucp_mem *region, const struct ucp_worker *worker)
{
	const struct registration *registration;
	struct ucx1_mem *mem;

	pthread_mutex_lock(&worker->context->lock);
	registration = *find(region, worker);
	mem = registration ? registration->mem : NULL;
	pthread_mutex_unlock(&worker->context->lock);
	return mem;
}

/* The worker is about to take its keys with it. The caller holds the context's lock. */
void regions_forget_worker(const struct ucp_worker *worker)
{
	struct list *head = &worker->context->regions;

	for (struct list *at = head->next; at != head; at = at->next) {
		struct registration **link = find(container_of(at, struct ucp_mem, entry), worker);
		struct registration *registration = *link;

		if (registration)
			*link = registration->next;
		free(registration);
	}
}

static ucs_status_t allocate(struct ucp_mem *region, bool fixed)
{
	size_t page = getpagesize();
	void *memory;

	if (fixed && (!region->address || (uintptr_t)region->address % page))
		return refuse(UCS_ERR_INVALID_PARAM, "a fixed address must be that of a page");
	if (!region->length)
		return UCS_OK;

	region->length = (smaller(region->length, SIZE_MAX / 2) + page - 1) & -page;
	memory = mmap(region->address, region->length, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | (fixed ? MAP_FIXED : 0), -1, 0);
	if (memory == MAP_FAILED)
		return refuse(UCS_ERR_NO_MEMORY, "allocating %zu bytes: %m", region->length);
	region->address = memory;
	region->allocated = true;
	return UCS_OK;
}

static ucs_status_t describe(struct ucp_mem *region, const ucp_mem_map_params_t *params)
{
	unsigned int flags = GIVEN(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, flags, 0);
	unsigned int uses = GIVEN(params, UCP_MEM_MAP_PARAM_FIELD_PROT, prot, ANY_USE);
	ucs_memory_type_t type = GIVEN(params, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE, memory_type,
				       UCS_MEMORY_TYPE_HOST);

	if (!(params->field_mask & UCP_MEM_MAP_PARAM_FIELD_LENGTH))
		return refuse(UCS_ERR_INVALID_PARAM, "memory to map needs a length");
	if (type != UCS_MEMORY_TYPE_HOST && type != UCS_MEMORY_TYPE_UNKNOWN)
		return refuse(UCS_ERR_UNSUPPORTED, "ucx1 takes only host memory");

	region->address = GIVEN(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, address, NULL);
	region->length = params->length;
	region->access = (uses & UCP_MEM_MAP_PROT_LOCAL_WRITE ? UCX1_MEM_LOCAL_WRITE : 0) |
			 (uses & UCP_MEM_MAP_PROT_REMOTE_READ ? UCX1_MEM_REMOTE_READ : 0);
	if (uses & UCP_MEM_MAP_PROT_REMOTE_WRITE)
		region->access |= UCX1_MEM_REMOTE_WRITE | UCX1_MEM_REMOTE_ATOMIC;

	if (flags & UCP_MEM_MAP_ALLOCATE)
		return allocate(region, flags & UCP_MEM_MAP_FIXED);
	if ((flags & UCP_MEM_MAP_FIXED) || (!region->address && region->length))
		return refuse(UCS_ERR_INVALID_PARAM,
			      "a fixed address, or none, needs UCP_MEM_MAP_ALLOCATE");
	return UCS_OK;
}

static void free_region(struct ucp_mem *region)
{
	while (region->registrations) {
		struct registration *registration = region->registrations;

		region->registrations = registration->next;
		checked(ucx1_mem_deregister(registration->mem), "unmapping memory");
		free(registration);
	}
	if (region->allocated)
		munmap(region->address, region->length);
	list_remove(&region->entry);
	free(region);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
			 ucp_mem_h *result)
{
	struct ucp_mem *region = calloc(1, sizeof(*region));
	ucs_status_t status;

	if (!region)
		return refuse_memory();
	list_init(&region->entry);

	pthread_mutex_lock(&context->lock);
	status = describe(region, params) ?: register_region(context, region, false);
	if (status) {
		free_region(region);
	} else {
		list_move_last(&context->regions, &region->entry);
		*result = region;
	}
	pthread_mutex_unlock(&context->lock);
	return status;
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h region)
{
	pthread_mutex_lock(&context->lock);
	free_region(region);
	pthread_mutex_unlock(&context->lock);
	return UCS_OK;
}

void regions_unmap_all(struct ucp_context *context)
{
	for (struct list *at = context->regions.next; at != &context->regions;) {
		struct ucp_mem *region = container_of(at, struct ucp_mem, entry);

		at = at->next;
		free_region(region);
	}
}

ucs_status_t ucp_mem_query(struct ucp_mem *const region, ucp_mem_attr_t *attr)
{
	if (attr->field_mask & UCP_MEM_ATTR_FIELD_ADDRESS)
		attr->address = region->address;
	if (attr->field_mask & UCP_MEM_ATTR_FIELD_LENGTH)
		attr->length = region->length;
	if (attr->field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE)
		attr->mem_type = UCS_MEMORY_TYPE_HOST;
	return UCS_OK;
}

/* Mapped memory is pinned already, which is all that any advice asks for. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h region,
			    ucp_mem_advise_params_t *params)
{
	const uint64_t needed = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
				UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
				UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;

	(void)context;
	if ((~params->field_mask & needed) || params->length > region->length ||
	    (uintptr_t)params->address - (uintptr_t)region->address >
		    region->length - params->length)
		return refuse(UCS_ERR_INVALID_PARAM, "advice needs a range within its mapping");
	return UCS_OK;
}

void ucp_mem_print_info(const char *size, ucp_context_h context, FILE *stream)
{
	fprintf(stream, "# ucx1 maps %s as anonymous host memory, registered on %s\n", size,
		context->port.device);
}

/* A key for each worker, because a peer may come through any of them. */
static ucs_status_t pack_keys(const struct ucp_mem *region, void **result, size_t *size)
{
	size_t room = sizeof(struct frame);
	uint8_t *packed;

	for (const struct registration *each = region->registrations; each; each = each->next)
		room += sizeof(struct frame) + UCX1_RKEY_MAX;
	packed = malloc(room);
	if (!packed)
		return refuse_memory();

	*size = 0;
	for (const struct registration *each = region->registrations; each; each = each->next) {
		struct frame *frame = (struct frame *)(packed + *size);
		int length = ucx1_rkey_pack(each->mem, frame->bytes, UCX1_RKEY_MAX);

		if (length < 0) {
			free(packed);
			return checked(length, "packing a key");
		}
		*size += frame_seal(frame, FRAME_KEY, length);
	}
	*size += frame_seal((struct frame *)(packed + *size), FRAME_END, 0);
	*result = packed;
	return UCS_OK;
}

ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h region, void **packed, size_t *size)
{
	ucs_status_t status;

	pthread_mutex_lock(&context->lock);
	status = register_region(context, region, true) ?: pack_keys(region, packed, size);
	pthread_mutex_unlock(&context->lock);
	return status;
}

void ucp_rkey_buffer_release(void *packed)
{
	free(packed);
}
