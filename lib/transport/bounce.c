// SPDX-License-Identifier: BSD-2-Clause
#include "transport/bounce.h"
#include "transport/memory.h"
#include "transport/schedule.h"

#define FIRST_GROWTH (32 * 1024UL) /* bytes */

void bounce_pool_init(struct bounce_pool *pool, uint32_t size, uint32_t limit)
{
	waitq_init(&pool->waiters);
	pool->size = size;
	pool->limit = limit;
}

static int grow(struct ucx1_worker *worker, struct bounce_pool *pool)
{
	size_t align = _Alignof(struct bounce);
	size_t stride = sizeof(struct bounce) +
			(pool->size + MESSAGE_STAMP + align - 1) / align * align;
	size_t count = larger(FIRST_GROWTH / stride, 1);
	struct ucx1_mem *mem;
	int err;

	if (pool->count && pool->count < pool->limit)
		count = smaller(pool->count, pool->limit - pool->count);
	if (pool->count && !memory_can_spare(worker, count * stride))
		return -ENOMEM;
	err = memory_allocate(worker, count * stride, "making bounce buffers", &mem);
	/* Under a tight limit, a few buffers are better than none. */
	while (err == -ENOMEM && !pool->count && count > 1) {
		count /= 2;
		err = memory_allocate(worker, count * stride, "making bounce buffers", &mem);
	}
	if (err)
		return err;

	for (size_t i = 0; i < count; i++) {
		struct bounce *buffer = (void *)(mem->address + i * stride);

		*buffer = (struct bounce) { .next = pool->free,
					    .pool = pool,
					    .key = mem->keys[worker->rail] };
		pool->free = buffer;
	}
	pool->count += count;
	return 0;
}

int bounce_get(struct ucx1_ep *ep, struct bounce_pool *pool, struct bounce **buffer)
{
	/* Stopped peers may hold every buffer, so an idle endpoint can exceed the limit. */
	bool idle = !ep_busy(ep) && !ep_has_parked(ep);

	if (!idle && must_queue(ep, &pool->waiters))
		return ep_refuse(ep, &pool->waiters);
	if (!pool->free && (pool->count < pool->limit || idle)) {
		int err = grow(ep->worker, pool);

		if (err && !pool->count)
			return err;
		/* Make do with what there is, instead of asking the kernel on every send. */
		if (err)
			pool->limit = smaller(pool->limit, pool->count);
	}
	if (!pool->free)
		return ep_refuse(ep, &pool->waiters);

	*buffer = pool->free;
	pool->free = pool->free->next;
	return 0;
}

void bounce_put(struct ucx1_worker *worker, struct bounce *buffer)
{
	buffer->next = buffer->pool->free;
	buffer->pool->free = buffer;
	waitq_wake(worker, &buffer->pool->waiters);
}
