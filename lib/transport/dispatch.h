/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transports that there are, and the calls that come with every message. These test for
 * the usual transport and call it by name, as the kernel's INDIRECT_CALL does, so that
 * link-time optimization can inline it.
 */
#ifndef UCX1_TRANSPORT_DISPATCH_H
#define UCX1_TRANSPORT_DISPATCH_H

#include "transport/mlx5/mlx5.h"

/* In the order in which a worker opens them. */
static const struct transport *const transports[] = { &mlx5_transport };

/* The call through the table gets a copy, which lets the original stay in registers. */
#define DISPATCH(conn, op, argument)                          \
	(likely((conn)->rail->transport == &mlx5_transport) ? \
		 mlx5_##op(conn, argument) :                  \
		 (conn)->rail->transport->op(conn, (typeof(*(argument))[]) { *(argument) }))

#define conn_send(conn, message) DISPATCH(conn, send, message)
#define conn_put(conn, rma) DISPATCH(conn, put, rma)
#define conn_get(conn, rma) DISPATCH(conn, get, rma)

static HOT_INLINE int rail_poll(struct rail *rail)
{
	return likely(rail->transport == &mlx5_transport) ? mlx5_poll(rail) :
							    rail->transport->poll(rail);
}

static inline bool conn_holds(const struct conn *conn, enum conn_holding what)
{
	return conn->rail->transport->holds(conn, what);
}

#endif
