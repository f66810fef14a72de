// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "base/blob.h"
#include "base/error.h"

#define FNV_BASIS 2166136261U
#define FNV_PRIME 16777619U

static uint32_t checksum(const void *blob, size_t length)
{
	const size_t skip = offsetof(struct blob_header, checksum);
	const uint8_t *bytes = blob;
	uint32_t sum = FNV_BASIS;

	for (size_t i = 0; i < length; i++)
		sum = (sum ^ (i >= skip && i < skip + sizeof(sum) ? 0 : bytes[i])) * FNV_PRIME;
	return htobe32(sum);
}

void blob_seal(const struct blob_type *type, void *blob)
{
	struct blob_header *header = blob;

	header->kind = type->kind;
	header->version = type->version;
	header->length = htobe16(type->length);
	header->checksum = checksum(blob, type->length);
}

/* Returns the length. */
int blob_export(const struct blob_type *type, void *blob, void *buffer, size_t size)
{
	if (!buffer)
		return fail_null("buffer");
	if (size < type->length)
		return fail(-ENOSPC, "the %s needs a buffer of %u bytes, not %zu", type->name,
			    type->length, size);
	blob_seal(type, blob);
	memcpy(buffer, blob, type->length);
	return type->length;
}

/* Bytes after the blob's own length are ignored. */
int blob_import(const struct blob_type *type, void *blob, const void *buffer, size_t length)
{
	struct blob_header header = {};
	size_t expected;

	if (!buffer)
		return fail_null(type->name);
	if (length >= sizeof(header))
		memcpy(&header, buffer, sizeof(header));

	if (length >= sizeof(header) && header.kind != type->kind)
		return fail(-EINVAL, "this is no %s, or it is garbled; pass what %s wrote",
			    type->name, type->maker);
	if (length < sizeof(header) || length < be16toh(header.length))
		return fail(-EINVAL,
			    "the %s is truncated or garbled at %zu bytes; pass all that %s wrote",
			    type->name, length, type->maker);
	if (be16toh(header.length) < sizeof(header) ||
	    header.checksum != checksum(buffer, be16toh(header.length)))
		return fail(-EINVAL, "the %s is garbled; pass what %s wrote, unchanged", type->name,
			    type->maker);
	expected = header.version == 1 && type->first_length ? type->first_length : 0;
	if (header.version == type->version)
		expected = type->length;
	if (be16toh(header.length) != expected)
		return fail(-EPROTONOSUPPORT,
			    "the %s has format %u, not %u; use one release on both sides",
			    type->name, header.version, type->version);

	memset(blob, 0, type->length);
	memcpy(blob, buffer, expected);
	/* A peer that shares the buffer may have changed what was checked. */
	memcpy(blob, &header, sizeof(header));
	return 0;
}
