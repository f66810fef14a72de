/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker's TCP sockets. A thread sleeps on them and only wakes the worker,
 * so progress makes no system call for sockets on which nothing happens.
 */
#ifndef UCX1_CONNECT_POLLER_H
#define UCX1_CONNECT_POLLER_H

#include "base/process.h"
#include "worker/types.h"

struct watch;

struct watch_type {
	void (*ready)(struct watch *watch);
	void (*destroy)(struct watch *watch); /* when the worker, or @ep, goes */
};

struct watch {
	const struct watch_type *type;
	struct ucx1_worker *worker;
	struct ucx1_ep *ep; /* that waits for this socket, if any */
	struct list entry;
	struct timer deadline;
	struct fork_guard socket;
};

int watch_check_address(const struct sockaddr *address, socklen_t length);
int watch_open(struct watch *watch, struct ucx1_worker *worker, const struct watch_type *type,
	       int family);
int watch_accept(struct watch *watch, const struct watch *listener, const struct watch_type *type,
		 struct sockaddr *from, socklen_t *length);
int watch_take_over(struct watch *watch, struct ucx1_worker *worker, const struct watch_type *type,
		    struct watch *from);
void watch_tie(struct watch *watch, struct ucx1_ep *ep);
void watch_start_deadline(struct watch *watch, void (*expired)(struct timer *timer),
			  uint64_t since);
void watch_fail_endpoint(struct timer *timer);
int watch_for(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch);
int watch_read(struct watch *watch, void *buffer, size_t size, size_t *done);

#endif
