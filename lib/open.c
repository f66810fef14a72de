// SPDX-License-Identifier: BSD-2-Clause
/* A worker is a transport with the request layer on top. */
#include "proto/proto.h"
#include "transport/worker.h"

EXPORT int ucx1_worker_open(const struct ucx1_options *options, struct ucx1_worker **worker_out)
{
	struct ucx1_worker *worker = NULL;
	int err = worker_out ? worker_open(options, &worker) : fail_null("worker");

	if (err)
		return err;
	err = proto_create(worker);
	if (err) {
		proto_destroy(worker);
		worker_release(worker);
		return err;
	}
	*worker_out = worker;
	return 0;
}

EXPORT int ucx1_worker_close(struct ucx1_worker *worker)
{
	int err = worker_check(worker);

	if (err)
		return err;
	if (worker->in_progress)
		return fail(-EDEADLK, "a callback may not close its worker");
	worker_shut(worker);
	proto_destroy(worker);
	worker_release(worker);
	return 0;
}
