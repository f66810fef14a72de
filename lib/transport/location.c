// SPDX-License-Identifier: BSD-2-Clause
#include <arpa/inet.h>

#include "transport/location.h"

#define IPV4_OFFSET 12
#define IPV4_PREFIX 3 /* bytes */
#define GID_PREFIX 8

static bool is_ipv4(const struct ucx1_ioc_location *location)
{
	struct in6_addr address;

	memcpy(&address, location->gid, sizeof(address));
	return IN6_IS_ADDR_V4MAPPED(&address);
}

/* Only ports of one kind can talk. Each kind has one string. */
const char *location_kind(const struct ucx1_ioc_location *location)
{
	static const char *const kinds[] = { "InfiniBand", "RoCE over IPv6", "RoCE over IPv4" };

	return kinds[location_is_ethernet(location) ? 1 + is_ipv4(location) : 0];
}

/* A guess at whether two ports of one kind share a subnet, since a GID has no netmask. */
bool location_is_near(const struct ucx1_ioc_location *a, const struct ucx1_ioc_location *b)
{
	return !memcmp(a->gid, b->gid, is_ipv4(a) ? IPV4_OFFSET + IPV4_PREFIX : GID_PREFIX);
}

static const char *format(const struct ucx1_ioc_location *location, char *text)
{
	if (is_ipv4(location))
		return inet_ntop(AF_INET, location->gid + IPV4_OFFSET, text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, location->gid, text, INET6_ADDRSTRLEN);
}

void location_give_no_route(struct ucx1_worker *worker, const struct ucx1_ioc_location *peer)
{
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];

	set_reason("there is no route from %s on %s to the peer at %s; add one, or set device or gid_index",
		   format(&worker->address.out_identity.location, from),
		   worker->device.port.out_device, format(peer, to));
}
