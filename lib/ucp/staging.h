/* SPDX-License-Identifier: BSD-2-Clause */
/* Generic datatypes, on their way between the program's callbacks and libucx1. */
#ifndef UCX1_UCP_STAGING_H
#define UCX1_UCP_STAGING_H

#include "ucp/datatype.h"

/* For a buffer of type UCX1_PACKED. */
extern const struct ucx1_packer staging_packer;

ucs_status_t staging_open(struct buffer *buffer, const ucp_generic_dt_ops_t *ops, void *context,
			  enum direction direction);
ucs_status_t staging_close(struct staging *staging, size_t received);

/* A receive that was truncated has been filled. */
static inline size_t bytes_received(int status, struct ucx1_result result)
{
	return !status || status == -EMSGSIZE ? result.length : 0;
}

#endif
