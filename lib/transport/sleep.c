// SPDX-License-Identifier: BSD-2-Clause
/* Sleeping until progress has something to do. */
#include <poll.h>
#include <time.h>

#include "transport/types.h"

/* A reply is often this near, and a sleep costs an interrupt and two system calls. */
#define POLLS_BEFORE_SLEEP 64

EXPORT int ucx1_worker_fd(struct ucx1_worker *worker)
{
	return worker_check(worker) ?: worker->device.fd;
}

EXPORT int ucx1_worker_wake(struct ucx1_worker *worker)
{
	int err = worker_check(worker);

	if (err)
		return err;
	err = device_plain_command(&worker->device, UCX1_IOC(WAKE));
	return err ? device_explain(&worker->device, err, "waking the worker", 0) : 0;
}

static int64_t now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static int sleep_for(struct ucx1_worker *worker, int timeout_ms)
{
	struct pollfd descriptor = { .fd = worker->device.fd, .events = POLLIN };
	int err = ucx1_worker_arm(worker);

	/* A lost device is progress's to report, once it has ended the work. */
	if (err)
		return err == -EBUSY || err == -ENODEV ? 0 : err;
	return poll(&descriptor, 1, timeout_ms) < 0 && errno != EINTR ? fail_errno("poll") : 0;
}

EXPORT int ucx1_worker_wait(struct ucx1_worker *worker, struct ucx1_completion *completion,
			    int timeout_ms)
{
	int64_t deadline = timeout_ms < 0 ? 0 : now_ms() + timeout_ms;
	int result = worker_check(worker);

	if (!result && worker->in_progress)
		return fail(-EDEADLK, "a callback may not wait");

	for (unsigned int polls = 1; result >= 0 && (!completion || completion->count); polls++) {
		int64_t left = -1;

		result = ucx1_worker_progress(worker);
		if (result > 0 && !completion)
			return 0;
		if (result < 0 || (completion && !completion->count) || polls % POLLS_BEFORE_SLEEP)
			continue;

		if (timeout_ms >= 0) {
			left = deadline - now_ms();
			if (left <= 0)
				return fail(-ETIME, "nothing came within %d ms", timeout_ms);
		}
		if (!result)
			result = sleep_for(worker, (int)left);
	}

	if (!completion || completion->count || worker_check(worker))
		return result;
	if (completion->status)
		return fail(completion->status, "an operation failed: %s; ucx1_ep_query() has the reason",
			    strerrordesc_np(-completion->status));
	return 0;
}
