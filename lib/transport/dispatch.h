/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transports that there are, and the calls that come with every message. These test for
 * the usual transports and call them by name, as the kernel's INDIRECT_CALL does, so that
 * link-time optimization can inline them.
 */
#ifndef UCX1_TRANSPORT_DISPATCH_H
#define UCX1_TRANSPORT_DISPATCH_H

#include "transport/mlx5/mlx5.h"
#include "transport/shm/shm.h"

/* In the order in which a worker opens them. */
static const struct transport *const transports[] = { &mlx5_transport, &shm_transport };

#define DISPATCH(conn, op, ...)                                                      \
	((conn)->rail->transport == &mlx5_transport ? mlx5_##op(conn, __VA_ARGS__) : \
						      shm_##op(conn, __VA_ARGS__))

#define conn_send(conn, message) DISPATCH(conn, send, message)
#define conn_put(conn, rma) DISPATCH(conn, put, rma)
#define conn_get(conn, rma) DISPATCH(conn, get, rma)
#define conn_atomic(conn, operation, rma) DISPATCH(conn, atomic, operation, rma)

/* What the next message of a protocol may carry: max_message, or for the moment more. */
static HOT_INLINE uint32_t conn_longest(const struct conn *conn)
{
	return conn->rail->transport == &mlx5_transport ? conn->max_message : shm_longest(conn);
}

static HOT_INLINE int rail_poll(struct rail *rail)
{
	return rail->transport == &mlx5_transport ? mlx5_poll(rail) : shm_poll(rail);
}

static inline bool conn_holds(const struct conn *conn, enum conn_holding what)
{
	return conn->rail->transport->holds(conn, what);
}

#endif
