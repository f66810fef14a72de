/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SHIM_LINUX_CRC32_H
#define SHIM_LINUX_CRC32_H

#include <linux/types.h>
#include <zlib.h>

/* zlib inverts the value on the way in and out; the kernel leaves that to its caller. */
static inline u32 crc32_le(u32 crc, const u8 *bytes, size_t length)
{
	return ~(u32)crc32(~crc, bytes, length);
}

#endif
