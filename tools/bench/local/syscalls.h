/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BENCH_LOCAL_SYSCALLS_H
#define BENCH_LOCAL_SYSCALLS_H

#include <stdint.h>

/* Counts the calling thread's system calls from now on, which makes them slow for good. */
void syscalls_watch(void);
uint64_t syscalls_count(void);

#endif
