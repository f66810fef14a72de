/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's fields are typed big-endian, which glibc's conversions cannot tell sparse. */
#ifndef UCX1_MLX5_QUEUE_BYTEORDER_H
#define UCX1_MLX5_QUEUE_BYTEORDER_H

#include <linux/types.h>

#include "base/compiler.h"

#ifdef __CHECKER__
#define __force __attribute__((force))
#else
#define __force
#endif

#define from_be16(value) __builtin_bswap16((__force uint16_t)(value))
#define from_be32(value) __builtin_bswap32((__force uint32_t)(value))
#define from_be64(value) __builtin_bswap64((__force uint64_t)(value))
#define to_be16(value) ((__force __be16)__builtin_bswap16(value))
#define to_be32(value) ((__force __be32)__builtin_bswap32(value))
#define to_be64(value) ((__force __be64)__builtin_bswap64(value))

#endif
