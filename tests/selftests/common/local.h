/* SPDX-License-Identifier: GPL-2.0-only */
/* Looking into the shared-memory transport, of which no kernel keeps count. */
#ifndef SELFTESTS_LOCAL_H
#define SELFTESTS_LOCAL_H

#include <ucx1.h>

/* Those that peers have made are included. */
unsigned int local_conns(const struct ucx1_worker *worker);

#endif
