/* SPDX-License-Identifier: BSD-2-Clause */
/* The reason that goes with an errno. */
#ifndef UCX1_BASE_ERROR_H
#define UCX1_BASE_ERROR_H

#include <errno.h>

#include "base/compiler.h"

COLD void set_reason(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Evaluates to @err. A macro, so that the compiler and the analyser can see that. */
#define fail(err, ...) (set_reason(__VA_ARGS__), (err))

static inline int fail_null(const char *argument)
{
	return fail(-EINVAL, "%s is NULL", argument);
}

static inline int fail_memory(void)
{
	return fail(-ENOMEM, "out of memory");
}

static inline int fail_errno(const char *doing)
{
	int err = -errno;

	return fail(err < 0 ? err : -EIO, "%s: %m", doing);
}

int read_sized(void *to, size_t size, const void *from, const char *name);
int write_sized(void *to, const void *from, size_t size, const char *name);

#endif
