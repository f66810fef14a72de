/* SPDX-License-Identifier: GPL-2.0-only */
/* Taking system calls away from this process, for good. */
#ifndef SELFTESTS_SEAL_H
#define SELFTESTS_SEAL_H

#include <linux/seccomp.h>
#include <stdint.h>

/* These take a SECCOMP_RET_* for what is forbidden. */

/* All but exit_group(), and UCX1_IOC(RING) on a device that cannot send without it. */
void seal(uint32_t action);
void forbid_command(uint32_t number, uint32_t action);

#endif
