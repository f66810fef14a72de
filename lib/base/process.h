/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library takes of its process: threads, sockets and files of shared memory. */
#ifndef UCX1_BASE_PROCESS_H
#define UCX1_BASE_PROCESS_H

#include <pthread.h>
#include <unistd.h>

#include "base/list.h"

/* A socket that a child of fork() closes, or it would hide its parent's death. */
struct fork_guard {
	struct list entry;
	int fd;
};

void fork_guard_lock(void);
int fork_guard_add(struct fork_guard *guard, int fd);
void fork_guard_close(struct fork_guard *guard);
int thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);
int shared_file(const char *name, size_t size);

static inline void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

#endif
