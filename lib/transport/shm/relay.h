/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Records that wait for room or for an answer. Those are a pair's control records, and the puts,
 * gets and atomics that only the owner of the memory can carry out.
 */
#ifndef UCX1_SHM_RELAY_H
#define UCX1_SHM_RELAY_H

#include "transport/shm/room.h"

void relay_control(struct link *link, uint32_t channel, enum control control, uint32_t argument);
int relay_reserve(struct shm_conn *conn, size_t size);
int relay_post(struct shm_conn *conn, enum relay_kind kind, const struct rma *rma,
	       const struct ucx1_atomic *atomic);
int relay_fail(struct shm_conn *conn, unsigned int failure, struct ucx1_completion *completion);
int relay_follow(struct shm_conn *conn, struct ucx1_completion *completion);
void relay_advance(struct link *link);
void relay_cancel(struct link *link, struct shm_conn *conn);
void relay_end_flushes(struct shm_conn *conn, int status);

static inline bool conn_has_relays(const struct shm_conn *conn)
{
	return conn->relays_begun != conn->relays_ended;
}

#endif
