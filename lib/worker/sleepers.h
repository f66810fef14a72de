/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The threads that sleep in a wait of a multi-threaded worker. One, the watcher, sleeps on the
 * descriptor, and the others each on a semaphore. Any call may end what they wait for, so each
 * call that leaves the worker wakes those who have something to look at.
 */
#ifndef UCX1_WORKER_SLEEPERS_H
#define UCX1_WORKER_SLEEPERS_H

#include <semaphore.h>

#include "base/list.h"

struct ucx1_worker;

struct sleeper {
	struct list entry;
	struct ucx1_worker *worker;
	const int *outstanding; /* above 0 until its wait is over; NULL if any event ends that */
	uint32_t wakes; /* the worker's count when its wait began */
	bool woken;
	sem_t alarm; /* unless it is the watcher */
};

struct sleepers {
	struct list all;
	struct sleeper *watcher; /* or NULL */
};

void sleepers_review(struct ucx1_worker *worker);
void sleepers_pass_watch(struct ucx1_worker *worker);

#endif
