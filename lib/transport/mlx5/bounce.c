// SPDX-License-Identifier: BSD-2-Clause
#include "transport/mlx5/bounce.h"
#include "transport/mlx5/memory.h"

#define SMALLEST_GROWTH (32 * 1024UL) /* bytes */

void bounce_pool_init(struct bounce_pool *pool, uint32_t size, uint32_t limit)
{
	waitq_init(&pool->waiters);
	pool->size = size;
	pool->limit = limit;
}

size_t bounce_stride(const struct bounce_pool *pool)
{
	size_t align = _Alignof(struct bounce);

	return sizeof(struct bounce) + (pool->size + MESSAGE_STAMP + align - 1) / align * align;
}

static void add(struct bounce_pool *pool, struct sge memory)
{
	for (size_t at = 0; at < memory.length; at += bounce_stride(pool)) {
		struct bounce *buffer = (void *)((uint8_t *)memory.buffer + at);

		*buffer = (struct bounce) { .next = pool->free, .pool = pool, .key = memory.key };
		pool->free = buffer;
		pool->count++;
	}
}

/* Gives it the buffers that it keeps for good, so that no operation ever fails for want of one. */
void bounce_pool_start(struct bounce_pool *pool, struct sge memory)
{
	add(pool, memory);
	pool->first = memory;
}

/* Goes back to those if no buffer is in use. False if one is. */
bool bounce_pool_trim(struct bounce_pool *pool)
{
	uint32_t count = 0;

	for (const struct bounce *buffer = pool->free; buffer; buffer = buffer->next)
		count++;
	if (count < pool->count)
		return !pool->mappings;
	memory_release(&pool->mappings);
	pool->free = NULL;
	pool->count = 0;
	pool->refused = false;
	add(pool, pool->first);
	return true;
}

static void grow(struct mlx5_rail *rail, struct bounce_pool *pool)
{
	size_t count = larger(SMALLEST_GROWTH / bounce_stride(pool), 1);
	struct sge memory;

	if (pool->count < pool->limit)
		count = smaller(larger(pool->count, count), pool->limit - pool->count);
	memory.length = count * bounce_stride(pool);
	pool->refused = !memory_grow(rail, &pool->mappings, &memory);
	if (!pool->refused)
		add(pool, memory);
}

OUT_OF_LINE int bounce_provide(struct mlx5_conn *conn, struct bounce_pool *pool)
{
	/* Stopped peers may hold every buffer, so an idle connection can exceed the limit. */
	bool idle = !conn_busy(conn) && !conn_has_parked(conn);

	if (!idle && must_queue(&conn->base, &pool->waiters))
		return conn_refuse(&conn->base, &pool->waiters);
	if (!pool->free && (idle || (pool->count < pool->limit && !pool->refused)))
		grow(rail_of(conn), pool);
	return pool->free ? 0 : conn_refuse(&conn->base, &pool->waiters);
}
