// SPDX-License-Identifier: GPL-2.0-only
/*
 * Starting threads so that a sanitizer can cope with fork(). In a child, glibc gives a new thread
 * the stack, and so the id, of one of the parent's, which ThreadSanitizer takes for an error. So
 * every thread gets a stack of its own. And a thread that is still starting holds a lock of
 * AddressSanitizer's, which the child would inherit. So its creator waits until it runs.
 */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#define STACK_BYTES (8UL << 20)

typeof(pthread_create) real_create __asm__("__real_pthread_create");
typeof(pthread_create) wrap_create __asm__("__wrap_pthread_create");

struct start {
	void *(*run)(void *arg);
	void *arg;
	sem_t running;
};

static void *begin(void *given)
{
	struct start *start = given;
	typeof(start->run) run = start->run;
	void *arg = start->arg;

	sem_post(&start->running);
	return run(arg);
}

int wrap_create(pthread_t *thread, const pthread_attr_t *given, void *(*run)(void *), void *arg)
{
	void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct start start = { .run = run, .arg = arg };
	pthread_attr_t own;
	int err;

	if (stack == MAP_FAILED)
		return EAGAIN;
	pthread_attr_init(&own);
	pthread_attr_setstack(&own, stack, STACK_BYTES);
	sem_init(&start.running, 0, 0);
	err = real_create(thread, given ?: &own, begin, &start);
	while (!err && sem_wait(&start.running))
		;
	return err;
}
