// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "base/error.h"
#include "proto/match.h"

#define FIRST_BUCKETS 256

static size_t bucket_count(const struct match_table *table)
{
	return table->mask + 1;
}

int match_init(struct match_table *table)
{
	table->mask = FIRST_BUCKETS - 1;
	table->spare = bucket_count(table) / 2;
	table->buckets = calloc(bucket_count(table), sizeof(void *));
	return table->buckets ? 0 : fail_memory();
}

void match_destroy(struct match_table *table)
{
	free(table->buckets);
}

/* Keeps it at most half full. Without memory the chains just get longer. */
COLD void match_grow(struct match_table *table)
{
	struct match_table grown = { .mask = 2 * table->mask + 1,
				     .spare = bucket_count(table) / 2 };

	table->spare = grown.spare;
	grown.buckets = calloc(bucket_count(&grown), sizeof(void *));
	if (!grown.buckets)
		return;

	for (size_t i = 0; i < bucket_count(table); i++) {
		while (table->buckets[i]) {
			struct match_node *node = table->buckets[i];

			table->buckets[i] = node->chain;
			node->chain = NULL;
			*match_slot(&grown, node->tag) = node;
		}
	}
	free(table->buckets);
	*table = grown;
}

void match_drain(struct match_table *table, void (*take)(struct match_node *node))
{
	for (size_t i = 0; table->buckets && i < bucket_count(table); i++) {
		while (table->buckets[i])
			take(table->buckets[i]);
	}
}
