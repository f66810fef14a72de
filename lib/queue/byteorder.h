/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's fields are typed big-endian, which glibc's conversions cannot tell sparse. */
#ifndef UCX1_QUEUE_BYTEORDER_H
#define UCX1_QUEUE_BYTEORDER_H

#include <endian.h>
#include <linux/types.h>

#include "base/compiler.h"

#ifdef __CHECKER__
#define __force __attribute__((force))
#else
#define __force
#endif

static HOT_INLINE uint16_t from_be16(__be16 value)
{
	return be16toh((__force uint16_t)value);
}

static HOT_INLINE uint32_t from_be32(__be32 value)
{
	return be32toh((__force uint32_t)value);
}

static HOT_INLINE uint64_t from_be64(__be64 value)
{
	return be64toh((__force uint64_t)value);
}

static HOT_INLINE __be16 to_be16(uint16_t value)
{
	return (__force __be16)htobe16(value);
}

static HOT_INLINE __be32 to_be32(uint32_t value)
{
	return (__force __be32)htobe32(value);
}

static HOT_INLINE __be64 to_be64(uint64_t value)
{
	return (__force __be64)htobe64(value);
}

#endif
