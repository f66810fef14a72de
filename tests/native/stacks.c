// SPDX-License-Identifier: GPL-2.0-only
/*
 * After fork(), glibc gives a new thread the stack, and so the id, of one of the parent's.
 * ThreadSanitizer takes that for an error, so under it every thread gets a stack of its own.
 */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#define STACK_BYTES (8UL << 20)

typeof(pthread_create) real_create __asm__("__real_pthread_create");
typeof(pthread_create) wrap_create __asm__("__wrap_pthread_create");

int wrap_create(pthread_t *thread, const pthread_attr_t *given, void *(*run)(void *), void *arg)
{
	void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	pthread_attr_t own;

	if (stack == MAP_FAILED)
		return EAGAIN;
	pthread_attr_init(&own);
	pthread_attr_setstack(&own, stack, STACK_BYTES);
	return real_create(thread, given ?: &own, run, arg);
}
