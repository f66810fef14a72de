/* SPDX-License-Identifier: GPL-2.0-only */
/* Tests that "make check" runs with a small count, and "make check-long" with a large one. */
#ifndef SELFTESTS_LOADS_H
#define SELFTESTS_LOADS_H

#include <stddef.h>

/* Sends far more than the unexpected limit, and receives the last message before the others. */
void receive_last_first(const char *settings, size_t count);
/* Maps and unmaps a buffer that the cache knows, without progress. Memory must stay flat. */
void churn_mappings(size_t count);

/* A line of a file such as /proc/self/status, in its own unit. */
long proc_number(const char *path, const char *name);

#endif
