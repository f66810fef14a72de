// SPDX-License-Identifier: BSD-2-Clause
#include <sys/mman.h>

#include "queue/word.h"
#include "transport/bounce.h"
#include "transport/device-memory.h"

#define ALIGNMENT _Alignof(struct bounce)

void device_memory_init(struct ucx1_worker *worker)
{
	/* Without write-combining, each word would cross the bus by itself. */
	const uint32_t needed = UCX1_CAP_DEVICE_MEMORY | UCX1_CAP_WRITE_COMBINING;
	bool usable = (worker->device.port.out_caps & needed) == needed;

	bounce_pool_init(&worker->device_memory.pool,
			 usable ? worker->options.device_segment_size : 0,
			 worker->options.device_segments);
}

void device_memory_release(struct ucx1_worker *worker)
{
	struct device_memory *memory = &worker->device_memory;

	if (memory->start)
		munmap(memory->start, memory->area.length);
	free(memory->segments);
}

/* An adapter has little of it, so a worker takes its share only when it has a use. */
static COLD void take_share(struct ucx1_worker *worker)
{
	struct device_memory *memory = &worker->device_memory;
	struct bounce_pool *pool = &memory->pool;
	uint32_t stride = (pool->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	uint32_t count = smaller(pool->limit, UCX1_MAX_DEVICE_MEMORY / stride);
	struct ucx1_ioc_device_memory cmd = { .length = count * stride };

	memory->segments = aligned_alloc(ALIGNMENT, count * sizeof(struct bounce));
	if (memory->segments &&
	    !device_command(&worker->device, UCX1_IOC(DEVICE_MEMORY), &cmd, sizeof(cmd)))
		memory->start = device_map(&worker->device, &cmd.out_area, PROT_READ | PROT_WRITE);
	if (!memory->start) {
		pool->size = 0;
		return;
	}

	memory->area = cmd.out_area;
	for (uint32_t i = 0; i < count; i++) {
		memory->segments[i] = (struct bounce) {
			.pool = pool,
			.key = cmd.out_key,
			.offset = i * stride,
		};
		bounce_put(worker, &memory->segments[i]);
	}
}

static HOT_INLINE void copy_block(uint8_t *to, const uint8_t *from)
{
	struct segment block[WQE_BLOCK / WQE_SEGMENT];

	if (!WORD_PATH) {
		plain_copy_block(to, from);
		return;
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < ARRAY_SIZE(block); i++)
		block[i] = segment_load(from + i * WQE_SEGMENT);
	word_store(to, block, ARRAY_SIZE(block));
}

/* The adapter takes only aligned words, which memcpy() does not promise. */
static void copy_in(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t whole = length - length % WQE_BLOCK;
	uint8_t last[WQE_BLOCK] = {};

	for (size_t at = 0; at < whole; at += WQE_BLOCK)
		copy_block(to + at, from + at);
	if (whole < length) {
		copy_short(last, from + whole, length - whole);
		copy_block(to + whole, last);
	}
	flush_doorbell();
}

/*
 * Gives the post a segment with @data in it, in place of its bounce buffer, and
 * returns the end of its body. NULL if none is free, or the length does not suit.
 */
uint8_t *device_memory_add(struct ucx1_worker *worker, struct post *post, const void *data,
			   size_t length)
{
	struct device_memory *memory = &worker->device_memory;
	struct bounce *segment;

	if (length <= UCX1_SHORT_MAX || length > memory->pool.size)
		return NULL;
	if (unlikely(!memory->start))
		take_share(worker);
	segment = memory->pool.free;
	if (!segment)
		return NULL;

	memory->pool.free = segment->next;
	copy_in(memory->start + segment->offset, data, length);
	bounce_put(worker, post->op->buffer);
	post->op->buffer = segment;
	worker->info.device_memory_sends++;
	return wqe_add_buffer(post->body, (void *)(uintptr_t)segment->offset, length, segment->key);
}
