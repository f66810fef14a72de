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

static inline int fail_handle(const char *kind)
{
	return fail(-EBADF, "the %s was closed, or inherited through fork()", kind);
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

/* A struct that starts with its size: ours, and that of its first release. */
struct sized {
	size_t size, oldest;
	const char *name;
};

/* @last is the last field that the struct had when it was first released. */
#define SIZED(type, last, name)                                                                   \
	((struct sized) { sizeof(type), offsetof(type, last) + sizeof(typeof(((type *)0)->last)), \
			  name })

int read_sized(void *to, const void *from, struct sized type);
int write_sized(void *to, const void *from, struct sized type);

#endif
