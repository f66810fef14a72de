/* SPDX-License-Identifier: BSD-2-Clause */
/* A protection domain: where keys are valid on one adapter. Rails of many workers share one. */
#ifndef UCX1_TRANSPORT_PD_H
#define UCX1_TRANSPORT_PD_H

#include <pthread.h>

#include "base/list.h"

/* A transport embeds this in its own struct. */
struct pd {
	struct pd_table *table;
	struct list entry;
	void (*close)(struct pd *pd);
	const struct transport *transport;
	uint32_t adapter; /* the transport's name for it */
	uint32_t id; /* by which addresses and remote keys name it: random, and never 0 */
	unsigned int users;
};

struct pd_table {
	pthread_mutex_t lock; /* the list, and the counts of users */
	struct list pds;
};

int pd_obtain(struct pd_table *table, const struct transport *transport, uint32_t adapter,
	      int (*open)(const void *arg, struct pd **pd), const void *arg, struct pd **pd);
void pd_get(struct pd *pd);
void pd_put(struct pd *pd);

#endif
