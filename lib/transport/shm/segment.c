// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "transport/shm/segment.h"

/* -1 unless it is a file whose owner cannot make an access to it fault. */
ssize_t segment_size(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;
	struct stat status;

	if (seals < 0 || seals != (seals & ~(F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) ||
	    !(seals & F_SEAL_SHRINK) || !(seals & F_SEAL_SEAL) ||
	    (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR || fstatfs(fd, &system) ||
	    system.f_type != TMPFS_MAGIC || fstat(fd, &status))
		return -1;
	return status.st_size;
}

/* NULL on failure. A child of fork() has no use for it. */
void *segment_map(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}
