// SPDX-License-Identifier: GPL-2.0-only
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "gids.h"

#define MAX_GIDS 64
#define IPV4_IN_GID 12

struct gid {
	char address[INET6_ADDRSTRLEN];
	int version; /* 0 for an empty entry */
};

static void read_table(const char *device, struct gid *gids)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **at = devices;
	struct ibv_gid_entry entries[MAX_GIDS];
	struct ibv_context *context;
	ssize_t count;

	while (at && *at && strncmp(ibv_get_device_name(*at), device, strcspn(device, ":")) != 0)
		at++;
	context = at && *at ? ibv_open_device(*at) : NULL;
	if (!context)
		FAIL("cannot open %s: %m", device);
	count = ibv_query_gid_table(context, entries, MAX_GIDS, 0);
	ibv_close_device(context);
	ibv_free_device_list(devices);

	memset(gids, 0, MAX_GIDS * sizeof(*gids));
	for (const struct ibv_gid_entry *entry = entries; entry < entries + count; entry++) {
		bool ipv4 = IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)entry->gid.raw);
		struct gid *gid = &gids[entry->gid_index % MAX_GIDS];

		inet_ntop(ipv4 ? AF_INET : AF_INET6, entry->gid.raw + (ipv4 ? IPV4_IN_GID : 0),
			  gid->address, sizeof(gid->address));
		gid->version = entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1;
	}
}

int gid_find(const char *address, int version)
{
	struct gid gids[MAX_GIDS];

	read_table(port_name(), gids);
	for (int index = 0; index < MAX_GIDS; index++) {
		if (gids[index].version == version && !strcmp(gids[index].address, address))
			return index;
	}
	return -1;
}

int gid_await(const char *address)
{
	int index;

	SLEEP_UNTIL((index = gid_find(address, 2)) >= 0);
	return index;
}

const char *node_gid(struct node *node, int *version)
{
	struct ucx1_worker_info info = node_info(node);
	static struct gid gids[MAX_GIDS];

	read_table(info.device, gids);
	if (version)
		*version = gids[info.gid_index % MAX_GIDS].version;
	return gids[info.gid_index % MAX_GIDS].address;
}

void gids_restore(void)
{
	shell("ip -force -batch - >/dev/null 2>&1 <<END || :\n"
	      "link delete extra\n"
	      "route flush dev rdma0 proto boot\n"
	      "neighbour flush dev rdma0 nud all\n"
	      "address flush dev rdma0 scope global\n"
	      "link set rdma0 mtu 4200 up\n"
	      "address add " OWN_IPV4 "/24 dev rdma0\n"
	      "address add " OWN_IPV6 "/64 dev rdma0\n"
	      "END");
	gid_await(OWN_IPV4);
	gid_await(OWN_IPV6);
}
