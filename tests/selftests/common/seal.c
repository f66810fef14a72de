// SPDX-License-Identifier: GPL-2.0-only
#include <linux/filter.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "fixture.h"
#include "seal.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define COMPARE(value, if_equal, otherwise) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, otherwise)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static void apply(struct sock_filter *filter, size_t size)
{
	struct sock_fprog program = { size / sizeof(*filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		FAIL("cannot install a seccomp filter: %m");
}

void seal(uint32_t action)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		COMPARE(SYS_exit_group, 5, 0),
		COMPARE(SYS_ioctl, 0, 3),
		LOAD(args[1]),
		COMPARE(UCX1_IOC(RING), 0, 1),
		RETURN(device_has(UCX1_CAP_RING_COMMAND) ? SECCOMP_RET_ALLOW : action),
		RETURN(action),
		RETURN(SECCOMP_RET_ALLOW),
	};

	apply(filter, sizeof(filter));
}

void forbid_command(uint32_t number, uint32_t action)
{
	struct sock_filter filter[] = {
		LOAD(nr),	COMPARE(SYS_ioctl, 0, 3),  LOAD(args[1]), COMPARE(number, 0, 1),
		RETURN(action), RETURN(SECCOMP_RET_ALLOW),
	};

	apply(filter, sizeof(filter));
}
