/* SPDX-License-Identifier: BSD-2-Clause */
/* Active messages, in both of UCP's forms. */
#ifndef UCX1_UCP_ACTIVE_H
#define UCX1_UCP_ACTIVE_H

#include "ucp/types.h"

void am_free_all(struct ucp_worker *worker);

#endif
