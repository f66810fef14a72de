/* SPDX-License-Identifier: BSD-2-Clause */
/* Mapping files of shared memory, which a peer may have made. */
#ifndef UCX1_SHM_SEGMENT_H
#define UCX1_SHM_SEGMENT_H

#include <stddef.h>
#include <sys/types.h>

ssize_t segment_size(int fd);
void *segment_map(int fd, size_t size);

#endif
