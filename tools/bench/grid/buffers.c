// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <sys/mman.h>

#include "buffers.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct buffers *local_buffers, *remote_buffers;

static struct buffers *create(void)
{
	struct buffers *buffers = mmap(NULL, sizeof(*buffers), PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (buffers == MAP_FAILED)
		err(1, "mapping the buffers");
	for (int buffer = 0; buffer < IN_FLIGHT; buffer++) {
		uint64_t *words = (uint64_t *)buffers->sources[buffer];

		for (size_t i = 0; i < BUFFER_SIZE / sizeof(*words); i++)
			words[i] = (i + 1) * GOLDEN_RATIO ^ buffer * EACH_BYTE;
	}
	return buffers;
}

void buffers_create(void)
{
	local_buffers = create();
	remote_buffers = create();
}
