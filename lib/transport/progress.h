/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_TRANSPORT_PROGRESS_H
#define UCX1_TRANSPORT_PROGRESS_H

#include "transport/types.h"

void progress_init(struct ucx1_worker *worker);
void progress_wind_up(struct ucx1_worker *worker, int failure);
int progress_run(struct ucx1_worker *worker);
int progress_go_on(struct ucx1_worker *worker);
int progress_take_send(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe);

static HOT_INLINE bool worker_is_quiet(const struct ucx1_worker *worker)
{
	return __atomic_load_n(worker->events, __ATOMIC_RELAXED) == worker->quiet_at;
}

/* Ends a progress call that has taken one completion, on a worker that is still quiet. */
static HOT_INLINE int progress_after_one(struct ucx1_worker *worker)
{
	if (unlikely(cq_ready(&worker->cq)))
		return progress_go_on(worker);
	worker->burst = 0;
	return 1;
}

/* Likewise after a callback, which may have left more to do. */
static HOT_INLINE int progress_after_callback(struct ucx1_worker *worker)
{
	worker->in_progress = false;
	worker->refused = NULL;
	return worker_is_quiet(worker) ? progress_after_one(worker) : progress_go_on(worker);
}

#endif
