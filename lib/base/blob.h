/* SPDX-License-Identifier: BSD-2-Clause */
/* The frame of everything that users carry between processes: kind, version, checksum. */
#ifndef UCX1_BASE_BLOB_H
#define UCX1_BASE_BLOB_H

#include <endian.h>

#include "base/compiler.h"

/* All numbers in a blob are big-endian. */
struct blob_header {
	uint8_t kind;
	uint8_t version;
	uint16_t length; /* with this header */
	uint32_t checksum; /* FNV-1a of the whole, with this field as 0 */
};

struct blob_type {
	const char *name;
	const char *maker; /* the function whose output this is */
	uint8_t kind;
	uint8_t version;
	uint16_t length;
	uint16_t first_length; /* of version 1, if that still opens; the fields after it read 0 */
};

/* @blob starts with a struct blob_header. */
void blob_seal(const struct blob_type *type, void *blob);
int blob_export(const struct blob_type *type, void *blob, void *buffer, size_t size);
int blob_import(const struct blob_type *type, void *blob, const void *buffer, size_t length);

#endif
