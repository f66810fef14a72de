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

/* Without memory it stays as it is, and its chains just get longer. */
static void resize(struct match_table *table, size_t buckets)
{
	struct match_table resized = { .mask = buckets - 1, .spare = buckets / 2 };

	resized.buckets = calloc(buckets, sizeof(void *));
	if (!resized.buckets) {
		table->spare += bucket_count(table) / 2;
		return;
	}
	for (size_t i = 0; i < bucket_count(table); i++) {
		while (table->buckets[i]) {
			struct match_node *node = table->buckets[i];

			table->buckets[i] = node->chain;
			node->chain = NULL;
			*match_slot(&resized, node->tag) = node;
			resized.spare -= resized.spare > 1;
		}
	}
	free(table->buckets);
	*table = resized;
}

/* Keeps it at most half full. */
COLD void match_grow(struct match_table *table)
{
	resize(table, 2 * bucket_count(table));
}

/* Leaves it at least an eighth full. */
void match_shrink(struct match_table *table)
{
	size_t half = bucket_count(table) / 2, tags = half - smaller(table->spare, half);
	size_t buckets = FIRST_BUCKETS;

	while (buckets < 4 * tags)
		buckets *= 2;
	if (buckets < bucket_count(table))
		resize(table, buckets);
}

void match_drain(struct match_table *table, void (*take)(struct match_node *node))
{
	for (size_t i = 0; table->buckets && i < bucket_count(table); i++) {
		while (table->buckets[i])
			take(table->buckets[i]);
	}
}
