/* SPDX-License-Identifier: BSD-2-Clause */
/* What the grid measures. A cell is named TRANSPORT/CONDITION/OPERATION/BYTES. */
#ifndef GRID_CELLS_H
#define GRID_CELLS_H

#include <stdbool.h>
#include <stddef.h>

#define LARGEST_SIZE (1 << 20)
#define MOST_ENDPOINTS 1000

enum operation {
	OP_TAG,
	OP_ACTIVE,
	OP_STREAM,
	OP_PUT,
	OP_GET,
	OP_ADD,
	OP_FETCH_ADD,
	OP_SWAP,
	OP_COMPARE_SWAP,
	OPERATIONS
};

/* How the workers are opened and connected. Neighbouring cells that agree on it share them. */
struct setup {
	const char *transports; /* as in UCX_TLS */
	unsigned int endpoints;
	bool streams, threads, handles, two_rails, roce;
};

/* How the operations are issued. */
struct manner {
	bool masked; /* receives ignore half of the tag */
	bool early; /* messages arrive before their receives */
	bool callbacks;
	bool flush; /* each round ends with one */
};

struct cell {
	char name[64];
	struct setup setup;
	struct manner manner;
	enum operation operation;
	size_t size;
};

/* All cells, in the order that opens the fewest workers. */
const struct cell *cells_list(size_t *count);
bool setups_equal(const struct setup *a, const struct setup *b);

static inline bool is_atomic(enum operation operation)
{
	return operation >= OP_ADD;
}

#endif
