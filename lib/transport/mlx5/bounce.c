// SPDX-License-Identifier: BSD-2-Clause
#include "transport/mlx5/bounce.h"
#include "transport/mlx5/memory.h"

#define FIRST_GROWTH (32 * 1024UL) /* bytes */

void bounce_pool_init(struct bounce_pool *pool, uint32_t size, uint32_t limit)
{
	waitq_init(&pool->waiters);
	pool->size = size;
	pool->limit = limit;
}

static int grow(struct mlx5_rail *rail, struct bounce_pool *pool)
{
	size_t align = _Alignof(struct bounce);
	size_t stride = sizeof(struct bounce) +
			(pool->size + MESSAGE_STAMP + align - 1) / align * align;
	size_t count = larger(FIRST_GROWTH / stride, 1);
	struct sge memory;
	int err;

	if (pool->count && pool->count < pool->limit)
		count = smaller(pool->count, pool->limit - pool->count);
	if (pool->count && !memory_can_spare(rail, count * stride))
		return -ENOMEM;
	err = memory_allocate(rail, count * stride, "making bounce buffers", &memory);
	/* Under a tight limit, a few buffers are better than none. */
	while (err == -ENOMEM && !pool->count && count > 1) {
		count /= 2;
		err = memory_allocate(rail, count * stride, "making bounce buffers", &memory);
	}
	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		struct bounce *buffer = (void *)((uint8_t *)memory.buffer + i * stride);

		*buffer = (struct bounce) { .next = pool->free, .pool = pool, .key = memory.key };
		pool->free = buffer;
	}
	pool->count += count;
	return 0;
}

OUT_OF_LINE int bounce_provide(struct mlx5_conn *conn, struct bounce_pool *pool)
{
	/* Stopped peers may hold every buffer, so an idle connection can exceed the limit. */
	bool idle = !conn_busy(conn) && !conn_has_parked(conn);

	if (!idle && must_queue(&conn->base, &pool->waiters))
		return conn_refuse(&conn->base, &pool->waiters);
	if (!pool->free && (pool->count < pool->limit || idle)) {
		int err = grow(rail_of(conn), pool);

		if (err && !pool->count)
			return err;
		/* Make do with what there is, instead of asking the kernel on every send. */
		if (err)
			pool->limit = smaller(pool->limit, pool->count);
	}
	return pool->free ? 0 : conn_refuse(&conn->base, &pool->waiters);
}
