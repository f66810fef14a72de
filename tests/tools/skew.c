// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded, makes the module seem to be of the interface version that $MODULE_ABI gives. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <uapi/ucx1_ioctl.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...)
{
	struct ucx1_ioc_version *version;
	va_list args;
	long result;

	va_start(args, request);
	version = va_arg(args, void *);
	va_end(args);
	result = syscall(SYS_ioctl, fd, request, version);
	if (!result && request == UCX1_IOC(VERSION)) {
		version->out_abi_version = strtoul(getenv("MODULE_ABI") ?: "0", NULL, 0);
		version->out_oldest_abi_version = version->out_abi_version;
		memcpy(version->out_release, "7.7.7", sizeof("7.7.7"));
	}
	return (int)result;
}
