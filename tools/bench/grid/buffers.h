/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that operations read and write: a buffer for each one in flight. */
#ifndef GRID_BUFFERS_H
#define GRID_BUFFERS_H

#include <stdint.h>

#include "cells.h"

#define IN_FLIGHT 16
/* The gap keeps a registration cache from joining neighbours. */
#define BUFFER_SIZE (LARGEST_SIZE + 8192)

struct buffers {
	/* No two of these have the same byte at any offset. */
	uint8_t sources[IN_FLIGHT][BUFFER_SIZE];
	uint8_t sinks[IN_FLIGHT][BUFFER_SIZE];
};

/* Messages go from and to the local ones. The receiver exposes the remote ones with a key. */
extern struct buffers *local_buffers, *remote_buffers;

void buffers_create(void);

#endif
