// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/process.h"

static struct list guards = { &guards, &guards };
static pthread_mutex_t lock;

/* It is held from a socket's making until fork_guard_add(). */
void fork_guard_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void close_inherited(void)
{
	for (struct list *at = guards.next; at != &guards; at = at->next)
		close(container_of(at, struct fork_guard, entry)->fd);
	list_init(&guards);
	unlock();
}

static __attribute__((constructor)) void prepare_for_fork(void)
{
	pthread_mutex_init(&lock, NULL);
	pthread_atfork(fork_guard_lock, unlock, close_inherited);
}

/* @fd is the result of a call that made a socket under the lock, which this drops. */
int fork_guard_add(struct fork_guard *guard, int fd)
{
	guard->fd = fd;
	if (fd >= 0)
		list_add_last(&guards, &guard->entry);
	unlock();
	return fd;
}

/* A child that is about to exec may hold the socket too, so closing alone would not end it. */
void fork_guard_close(struct fork_guard *guard)
{
	shutdown(guard->fd, SHUT_RDWR);
	fork_guard_lock();
	list_remove(&guard->entry);
	close(guard->fd);
	guard->fd = -1;
	unlock();
}

/* The program's signals are none of the thread's business. A failure sets errno too. */
int thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = err;
	return err;
}

/* Zeros whose size nobody can change, so that no access to them faults. -1 with errno set. */
int shared_file(const char *name, size_t size)
{
	struct rlimit limit;
	int fd;

	/* The kernel would send SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur) {
		errno = EFBIG;
		return -1;
	}
	fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || (!ftruncate(fd, (off_t)size) &&
		       !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)))
		return fd;
	close(fd);
	return -1;
}
