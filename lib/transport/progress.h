/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_TRANSPORT_PROGRESS_H
#define UCX1_TRANSPORT_PROGRESS_H

#include "transport/types.h"

void progress_init(struct ucx1_worker *worker);
void progress_wind_up(struct ucx1_worker *worker, int failure);

#endif
