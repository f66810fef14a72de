// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/lock.h"

static void futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout)
{
	int saved = errno;

	syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
	errno = saved;
}

/* Sleeps while *@word is @value, but may return early. A negative timeout is none. */
void futex_wait(uint32_t *word, uint32_t value, int timeout_ms)
{
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };

	futex(word, FUTEX_WAIT_PRIVATE, value, timeout_ms < 0 ? NULL : &timeout);
}

/* Wakes one sleeper. */
COLD void futex_wake(uint32_t *word)
{
	futex(word, FUTEX_WAKE_PRIVATE, 1, NULL);
}

/* It leaves the lock contended, since others may still be asleep. */
COLD void lock_wait(struct lock *lock)
{
	while (__atomic_exchange_n(&lock->state, LOCK_CONTENDED, __ATOMIC_ACQUIRE) != LOCK_FREE)
		futex_wait(&lock->state, LOCK_CONTENDED, -1);
}
