// SPDX-License-Identifier: GPL-2.0-only
#include <rdma/ib_cache.h>

#include "core/port.h"

#define GID_INDEX 0
#define HOP_LIMIT 255
#define PKEY_PARTITION 0x7fff
#define PKEY_FULL_MEMBER 0x8000

struct ucx1_port_state ucx1_port_state(struct ucx1_port *port)
{
	struct ucx1_port_state state;

	spin_lock(&port->lock);
	state = port->state;
	spin_unlock(&port->lock);
	return state;
}

/* A port that cannot be queried counts as down. */
int ucx1_port_refresh(struct ucx1_port *port)
{
	struct ucx1_port_state state = ucx1_port_state(port);
	struct ib_device *ibdev = port->device->ibdev;
	struct ib_port_attr attr;
	union ib_gid gid;
	int err = -ENODEV;

	if (!READ_ONCE(port->fatal))
		err = ib_query_port(ibdev, port->number, &attr);
	state.active = !err && attr.state == IB_PORT_ACTIVE &&
		       !rdma_query_gid(ibdev, port->number, GID_INDEX, &gid);
	if (state.active) {
		state.mtu = attr.active_mtu;
		state.location.lid = attr.lid;
		state.location.flags = rdma_is_grh_required(ibdev, port->number) ?
					       UCX1_LOCATION_GLOBAL :
					       0;
		memcpy(state.location.gid, gid.raw, sizeof(gid.raw));
	}

	spin_lock(&port->lock);
	port->state = state;
	spin_unlock(&port->lock);
	return err;
}

/* Updates @pkey to the table's entry, which says whether membership is full. */
int ucx1_port_find_pkey(struct ucx1_port *port, u16 *pkey, u16 *index)
{
	struct ib_device *ibdev = port->device->ibdev;

	*index = 0;
	if (*pkey && ib_find_cached_pkey(ibdev, port->number, *pkey | PKEY_FULL_MEMBER, index))
		return -ENOKEY;
	if (ib_get_cached_pkey(ibdev, port->number, *index, pkey) || !(*pkey & PKEY_PARTITION))
		return -ENOKEY;
	return 0;
}

/* The path holds no references. Its service level is 0. */
int ucx1_port_path(struct ucx1_port *port, const struct ucx1_ioc_location *to, bool global,
		   struct rdma_ah_attr *path)
{
	struct ucx1_ioc_location from = ucx1_port_state(port).location;
	union ib_gid gid;

	if (!to->lid || to->lid >= be16_to_cpu(IB_MULTICAST_LID_BASE) ||
	    (to->flags & ~UCX1_LOCATION_GLOBAL))
		return -EINVAL;

	memset(path, 0, sizeof(*path));
	path->type = rdma_ah_find_type(port->device->ibdev, port->number);
	rdma_ah_set_port_num(path, port->number);
	rdma_ah_set_dlid(path, to->lid);

	memcpy(gid.raw, to->gid, sizeof(gid.raw));
	if (global || ((from.flags | to->flags) & UCX1_LOCATION_GLOBAL) ||
	    memcmp(from.gid, to->gid, sizeof(gid.global.subnet_prefix)))
		rdma_ah_set_grh(path, &gid, 0, GID_INDEX, HOP_LIMIT, 0);
	return 0;
}
