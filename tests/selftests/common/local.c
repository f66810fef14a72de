// SPDX-License-Identifier: GPL-2.0-only
#include "local.h"
#include "transport/shm/types.h"
#include "worker/types.h"

unsigned int local_conns(const struct ucx1_worker *worker)
{
	const struct shm_rail *rail = worker->group.local ? to_rail(worker->group.local) : NULL;
	unsigned int count = 0;

	for (uint32_t i = 0; rail && i < rail->conns_end; i++)
		count += rail->conns[i].base.state != CONN_FREE;
	return count;
}
