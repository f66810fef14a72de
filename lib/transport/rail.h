/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_TRANSPORT_RAIL_H
#define UCX1_TRANSPORT_RAIL_H

#include "transport/types.h"

int rail_open(struct ucx1_worker *root, const struct ucx1_ioc_query_port *port,
	      const struct ucx1_options *options, struct ucx1_worker **result);
int rail_choose_doorbell(struct ucx1_worker *worker);
void rail_release(struct ucx1_worker *worker);

#endif
