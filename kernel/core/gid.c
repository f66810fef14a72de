// SPDX-License-Identifier: GPL-2.0-only
#include <linux/in.h>
#include <net/ip6_route.h>
#include <net/ip_fib.h>
#include <rdma/ib_addr.h>

#include "core/gid.h"

static const struct in6_addr *to_ip(const struct ib_gid_attr *gid)
{
	return (const struct in6_addr *)&gid->gid;
}

static u32 table_length(struct ucx1_port *port)
{
	return port->device->ibdev->port_data[port->number].immutable.gid_tbl_len;
}

static const struct ib_gid_attr *get_entry(struct ucx1_port *port, u32 index)
{
	return rdma_get_gid_attr(port->device->ibdev, port->number, index);
}

/* An InfiniBand port goes on sending from an entry that has changed. */
bool ucx1_gid_is_deleted(const struct ib_gid_attr *gid)
{
	return ucx1_gid_is_ethernet(gid) && !rcu_access_pointer(gid->ndev);
}

/* False too once the entry has been deleted. */
static bool is_in_namespace(const struct ib_gid_attr *gid, struct net *net)
{
	struct net_device *ndev;
	bool inside;

	rcu_read_lock();
	ndev = rdma_read_gid_attr_ndev_rcu(gid);
	inside = !IS_ERR(ndev) && net_eq(dev_net(ndev), net);
	rcu_read_unlock();
	return inside;
}

/* Whether it is still in the table, and one that a process in @net may send from. */
bool ucx1_gid_is_usable(const struct ib_gid_attr *gid, struct net *net)
{
	union ib_gid now;

	if (ucx1_gid_is_ethernet(gid))
		return gid->gid_type == IB_GID_TYPE_ROCE_UDP_ENCAP && is_in_namespace(gid, net);
	/* On InfiniBand, entries are replaced even if they have not changed. */
	return !rdma_query_gid(gid->device, gid->port_num, gid->index, &now) &&
	       !memcmp(&now, &gid->gid, sizeof(now));
}

/* ip_route_output_key() would not do: given an interface, it takes any address for a neighbour. */
static bool has_ipv4_route(struct net_device *ndev, __be32 from, __be32 to)
{
	struct flowi4 flow = {
		.flowi4_oif = ndev->ifindex,
		.flowi4_iif = LOOPBACK_IFINDEX,
		.saddr = from,
		.daddr = to,
	};
	struct fib_result result;

	return !fib_lookup(dev_net(ndev), &flow, &result, 0);
}

static bool has_ipv6_route(struct net_device *ndev, const struct in6_addr *from,
			   const struct in6_addr *to)
{
	struct rt6_info *route = NULL;

	if (IS_REACHABLE(CONFIG_IPV6) && ipv6_mod_enabled())
		route = rt6_lookup(dev_net(ndev), to, from, ndev->ifindex, NULL, true);
	if (route)
		ip6_rt_put(route);
	return route;
}

/* For an Ethernet entry and a GID of its address family. Sends nothing. */
bool ucx1_gid_has_route(const struct ib_gid_attr *gid, const void *to)
{
	const struct in6_addr *from = to_ip(gid);
	struct net_device *ndev;
	struct in6_addr address;
	bool found;

	memcpy(&address, to, sizeof(address));
	rcu_read_lock();
	ndev = rdma_read_gid_attr_ndev_rcu(gid);
	if (IS_ERR(ndev))
		found = false;
	else if (ipv6_addr_v4mapped(from))
		found = has_ipv4_route(ndev, from->s6_addr32[3], address.s6_addr32[3]);
	else
		found = has_ipv6_route(ndev, from, &address);
	rcu_read_unlock();
	return found;
}

enum ucx1_ioc_reach ucx1_gid_reach(const struct ib_gid_attr *gid)
{
	const struct in6_addr *ip = to_ip(gid);

	if (!ucx1_gid_is_ethernet(gid))
		return UCX1_REACH_FABRIC;
	if (ipv6_addr_v4mapped(ip) ? ipv4_is_linklocal_169(ip->s6_addr32[3]) :
				     ipv6_addr_type(ip) & IPV6_ADDR_LINKLOCAL)
		return UCX1_REACH_LINK;
	/* Only a default route matches the address of all zeros. */
	return ucx1_gid_has_route(gid, &in6addr_any) ? UCX1_REACH_ANYWHERE : UCX1_REACH_SUBNET;
}

/* The family comes before a default route, so that hosts of one subnet choose alike. */
static unsigned int merit(const struct ib_gid_attr *gid)
{
	enum ucx1_ioc_reach reach = ucx1_gid_reach(gid);

	return (reach > UCX1_REACH_LINK) << 2 | ipv6_addr_v4mapped(to_ip(gid)) << 1 |
	       (reach == UCX1_REACH_ANYWHERE);
}

static const struct ib_gid_attr *get_usable(struct ucx1_port *port, struct net *net, u32 index)
{
	const struct ib_gid_attr *gid = index < table_length(port) ? get_entry(port, index) : NULL;

	if (IS_ERR_OR_NULL(gid))
		return NULL;
	if (ucx1_gid_is_usable(gid, net))
		return gid;
	rdma_put_gid_attr(gid);
	return NULL;
}

/* The entry at @index, or for UCX1_ANY_GID the best. NULL if there is none that @net may use. */
const struct ib_gid_attr *ucx1_gid_choose(struct ucx1_port *port, struct net *net, u32 index)
{
	const struct ib_gid_attr *gid, *best = NULL;

	if (index != UCX1_ANY_GID)
		return get_usable(port, net, index);
	if (!ucx1_port_is_ethernet(port))
		return get_usable(port, net, 0);

	for (index = 0; index < table_length(port); index++) {
		gid = get_usable(port, net, index);
		if (gid && (!best || merit(gid) > merit(best)))
			swap(gid, best);
		if (gid)
			rdma_put_gid_attr(gid);
	}
	return best;
}

static bool is_on_vlan(const struct ib_gid_attr *gid, u16 vlan)
{
	u16 own;

	return !rdma_read_gid_l2_fields(gid, &own, NULL) && own == vlan;
}

/* The entry that a packet was sent to, or NULL. VLANs of one port share its link-local address. */
const struct ib_gid_attr *ucx1_gid_find(struct ucx1_port *port, const union ib_gid *value, u16 vlan)
{
	enum ib_gid_type type = ucx1_port_is_ethernet(port) ? IB_GID_TYPE_ROCE_UDP_ENCAP :
							      IB_GID_TYPE_IB;
	const struct ib_gid_attr *gid;
	u32 index;

	gid = rdma_find_gid_by_port(port->device->ibdev, value, type, port->number, NULL);
	if (IS_ERR(gid))
		return NULL;

	for (index = gid->index; index < table_length(port); gid = get_entry(port, ++index)) {
		if (IS_ERR(gid))
			continue;
		if (gid->gid_type == type && !memcmp(&gid->gid, value, sizeof(*value)) &&
		    (type == IB_GID_TYPE_IB || is_on_vlan(gid, vlan)))
			return gid;
		rdma_put_gid_attr(gid);
	}
	return NULL;
}

/* An Ethernet port is hidden from a namespace if all its addresses belong to others. */
bool ucx1_gid_port_is_visible(struct ucx1_port *port, struct net *net)
{
	bool any = false, own = false;
	u32 index;

	for (index = 0; ucx1_port_is_ethernet(port) && !own && index < table_length(port);
	     index++) {
		const struct ib_gid_attr *gid = get_entry(port, index);

		if (IS_ERR(gid))
			continue;
		any = true;
		own = is_in_namespace(gid, net);
		rdma_put_gid_attr(gid);
	}
	return own || !any;
}

/* An interface's MTU changes without an RDMA event, and a VLAN has its own. */
enum ib_mtu ucx1_gid_mtu(const struct ib_gid_attr *gid, enum ib_mtu most)
{
	struct net_device *ndev;

	if (!ucx1_gid_is_ethernet(gid))
		return most;

	rcu_read_lock();
	ndev = rdma_read_gid_attr_ndev_rcu(gid);
	if (!IS_ERR(ndev))
		most = clamp_t(u32, iboe_get_mtu(READ_ONCE(ndev->mtu)), IB_MTU_256, most);
	rcu_read_unlock();
	return most;
}

struct ucx1_ioc_location ucx1_gid_location(const struct ib_gid_attr *gid, u16 lid)
{
	struct ucx1_ioc_location location = {};

	memcpy(location.gid, gid->gid.raw, sizeof(location.gid));
	if (ucx1_gid_is_ethernet(gid)) {
		location.flags = UCX1_LOCATION_ETHERNET;
		return location;
	}
	location.lid = lid;
	/* A packet without a route header is for the first entry. */
	if (gid->index || rdma_is_grh_required(gid->device, gid->port_num))
		location.flags = UCX1_LOCATION_GLOBAL;
	return location;
}
