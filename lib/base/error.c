// SPDX-License-Identifier: BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <ucx1.h>

#include "base/error.h"

#define MAX_STRUCT_SIZE 4096

static __thread char reason[384];

EXPORT const char *ucx1_last_error(void)
{
	return reason;
}

/* An argument may be the previous reason. */
void set_reason(const char *format, ...)
{
	char text[sizeof(reason)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(reason, text, sizeof(reason));
}

static int check_size(const void *theirs, struct sized type, uint32_t *size)
{
	if (!theirs)
		return fail_null(type.name);
	memcpy(size, theirs, sizeof(*size));
	if (*size < type.oldest || *size > MAX_STRUCT_SIZE)
		return fail(-EINVAL, "the size field of %s is %u; set it to sizeof", type.name,
			    *size);
	return 0;
}

/* Takes a caller's struct, which may come from another header. Fields that it lacks stay. */
int read_sized(void *to, const void *from, struct sized type)
{
	uint32_t theirs;
	int err = check_size(from, type, &theirs);

	if (err)
		return err;
	for (size_t i = type.size; i < theirs; i++) {
		if (((const uint8_t *)from)[i])
			return fail(-E2BIG, "%s sets a field that this libucx1 lacks", type.name);
	}
	memcpy(to, from, smaller(type.size, theirs));
	return 0;
}

/* Fills in a caller's struct. Fields from a newer header read 0. */
int write_sized(void *to, const void *from, struct sized type)
{
	uint32_t theirs;
	int err = check_size(to, type, &theirs);

	if (err)
		return err;
	memset(to, 0, theirs);
	memcpy(to, from, smaller(type.size, theirs));
	memcpy(to, &theirs, sizeof(theirs));
	return 0;
}
