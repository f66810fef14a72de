/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports' places on the fabric, in words. */
#ifndef UCX1_TRANSPORT_LOCATION_H
#define UCX1_TRANSPORT_LOCATION_H

#include "transport/types.h"

const char *location_kind(const struct ucx1_ioc_location *location);
bool location_is_near(const struct ucx1_ioc_location *a, const struct ucx1_ioc_location *b);
void location_give_no_route(struct ucx1_worker *worker, const struct ucx1_ioc_location *peer);

/* As device_explain(), for a command that names a peer. */
static inline int location_explain(struct ucx1_worker *worker, const struct ucx1_ioc_location *peer,
				   int err, const char *doing)
{
	if (err == -EINVAL)
		return fail(err, "the worker address is garbled: it names no port");
	if (err != -ENETUNREACH)
		return device_explain(&worker->device, err, doing, 0);
	location_give_no_route(worker, peer);
	return -EHOSTUNREACH;
}

static inline bool location_is_ethernet(const struct ucx1_ioc_location *location)
{
	return location->flags & UCX1_LOCATION_ETHERNET;
}

#endif
