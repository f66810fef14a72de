/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A recursive lock for the message path, on which it is taken several times for each message.
 * Uncontended it takes a fifth of the instructions of a recursive pthread mutex. Zeros are free.
 */
#ifndef UCX1_BASE_LOCK_H
#define UCX1_BASE_LOCK_H

#include "base/compiler.h"

enum lock_state {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_CONTENDED, /* a thread may be asleep on it */
};

struct lock {
	uint32_t state; /* enum lock_state */
	uint32_t depth; /* how often its owner has taken it again */
	void *owner;
};

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

#ifdef __CHECKER__
void *__builtin_thread_pointer(void);
#endif

static HOT_INLINE void lock_take(struct lock *lock)
{
	void *self = __builtin_thread_pointer();
	uint32_t state = LOCK_FREE;

	if (unlikely(__atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == self)) {
		lock->depth++;
		return;
	}
	if (unlikely(!__atomic_compare_exchange_n(&lock->state, &state, LOCK_HELD, false,
						  __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)))
		lock_wait(lock);
	__atomic_store_n(&lock->owner, self, __ATOMIC_RELAXED);
}

static HOT_INLINE void lock_release(struct lock *lock)
{
	if (unlikely(lock->depth)) {
		lock->depth--;
		return;
	}
	__atomic_store_n(&lock->owner, NULL, __ATOMIC_RELAXED);
	if (unlikely(__atomic_exchange_n(&lock->state, LOCK_FREE, __ATOMIC_RELEASE) ==
		     LOCK_CONTENDED))
		lock_wake(lock);
}

#endif
