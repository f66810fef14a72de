/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending from memory on the adapter, which saves it a fetch over the bus. */
#ifndef UCX1_TRANSPORT_DEVICE_MEMORY_H
#define UCX1_TRANSPORT_DEVICE_MEMORY_H

#include "transport/post.h"

void device_memory_init(struct ucx1_worker *worker);
void device_memory_release(struct ucx1_worker *worker);
uint8_t *device_memory_add(struct ucx1_worker *worker, struct post *post, const void *data,
			   size_t length);

#endif
