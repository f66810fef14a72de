// SPDX-License-Identifier: BSD-2-Clause
/* A seccomp filter hands each system call to a second thread, which counts it and lets it go on. */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "syscalls.h"

static atomic_int listener = -1;
static atomic_size_t count;

static void pass_call(void)
{
	struct seccomp_notif_resp answer = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	struct seccomp_notif call = { 0 };

	/* ENOENT means that a signal interrupted the caller. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) {
		if (errno != EINTR && errno != ENOENT)
			err(1, "waiting for a system call");
		return;
	}
	count++;
	answer.id = call.id;
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) && errno != ENOENT)
		err(1, "resuming a system call");
}

static void *pass_calls(void *arg)
{
	/* The watched thread cannot wake this one, since that would take a system call. */
	while (listener < 0)
		usleep(100);
	for (;;)
		pass_call();
	return NULL;
}

void syscalls_watch(void)
{
	struct sock_filter notify = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	struct sock_fprog program = { 1, &notify };
	pthread_t thread;

	/* A thread that started later would inherit the filter. */
	if (pthread_create(&thread, NULL, pass_calls, NULL))
		errx(1, "cannot start a thread");
	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				   SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
	if (listener < 0)
		err(1, "cannot install a seccomp filter");
	syscall(SYS_getpid);
	if (count != 1)
		errx(1, "one system call was counted as %zu", (size_t)count);
}

uint64_t syscalls_count(void)
{
	return count;
}
