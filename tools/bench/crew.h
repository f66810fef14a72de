/* SPDX-License-Identifier: BSD-2-Clause */
/* The processes of a scenario. Their parent opens no node before it has started them all. */
#ifndef BENCH_CREW_H
#define BENCH_CREW_H

#include <sys/types.h>

#include "bench.h"

struct moment {
	double ms;
	uint64_t commands;
};

struct moment moment_now(void);

/* Runs @work in a child, which then keeps all that it has opened until crew_dismiss(). */
pid_t crew_start(void (*work)(void));
void crew_dismiss(void);

/* Starts the crew's one receiver, and returns when it is ready and at rest. */
pid_t receiver_start(enum node_flags flags);
/* node_greet() to the receiver. */
void receiver_greet(void);
/* Waits for the receiver's next @count messages, and tells when the latest came. */
struct moment receiver_await(unsigned int count);

#endif
