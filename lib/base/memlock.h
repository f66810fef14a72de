/* SPDX-License-Identifier: BSD-2-Clause */
/* How much memory the process may pin. */
#ifndef UCX1_BASE_MEMLOCK_H
#define UCX1_BASE_MEMLOCK_H

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"

static inline size_t memlock_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) ? 0 : smaller(limit.rlim_cur, SIZE_MAX);
}

static inline bool memlock_is_waived(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

#endif
