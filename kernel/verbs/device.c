// SPDX-License-Identifier: GPL-2.0-only
/* Which devices in-kernel verbs can serve, and what they can do. */
#include "verbs/private.h"
#include "verbs/verbs.h"

/*
 * ib_reg_user_mr() passes a driver no udata. These cope with that; irdma and
 * mthca would oops, and hns would register memory other than the process's.
 *
 * No driver of rdmavt (qib, hfi1) may be listed: on a kernel PD it takes remote
 * key 0 for a key to all of the kernel's memory.
 */
static const struct ucx1_verbs_driver drivers[] = {
	{ RDMA_DRIVER_BNXT_RE },
	{ RDMA_DRIVER_MLX4 },
	{ RDMA_DRIVER_MLX5, .refuses_atomics = true },
	{ RDMA_DRIVER_OCRDMA },
	{ RDMA_DRIVER_QEDR },
	{ RDMA_DRIVER_RXE, .omits_last_wqe_event = true, .resets_carelessly = true },
};

static const struct ucx1_verbs_driver *find_driver(const struct ib_device *ibdev)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(drivers); i++) {
		if (drivers[i].id == ibdev->ops.driver_id)
			return &drivers[i];
	}
	return NULL;
}

static const char *attach(struct ucx1_device *device)
{
	const struct ucx1_verbs_driver *driver = find_driver(device->ibdev);
	const struct ib_device_attr *attrs = &device->ibdev->attrs;
	int read_depth = min(attrs->max_qp_rd_atom, attrs->max_qp_init_rd_atom);

	if (!driver || !device->ibdev->ops.reg_user_mr)
		return "its driver is not known to register a process's memory safely for a module";
	if (!attrs->max_srq || !device->ibdev->ops.create_srq)
		return "it has no shared receive queues";
	if (attrs->max_send_sge < UCX1_VERBS_MAX_SGE)
		return "its sends take fewer than 9 buffers";
	if (read_depth < 1)
		return "it cannot read remote memory";

	device->engine_state = (void *)driver;
	device->log_read_depth = min_t(u32, ilog2(read_depth), UCX1_LOG_MAX_READ_DEPTH);
	device->caps = UCX1_CAP_RING_COMMAND;
	if (attrs->atomic_cap != IB_ATOMIC_NONE && !driver->refuses_atomics)
		device->caps |= UCX1_CAP_ATOMIC | UCX1_CAP_MASKED_ATOMIC |
				UCX1_CAP_ATOMIC64_HOST_ORDER;
	return NULL;
}

const struct ucx1_engine ucx1_verbs_engine = {
	.name = "verbs",
	.attach = attach,
	.create_domain = ucx1_verbs_create_domain,
	.destroy_domain = ucx1_verbs_destroy_domain,
	.open = ucx1_verbs_open,
	.close = ucx1_verbs_close,
	.arm = ucx1_verbs_arm,
	.create_key = ucx1_verbs_create_key,
	.destroy_key = ucx1_verbs_destroy_key,
	.create_window = ucx1_verbs_create_window,
	.destroy_window = ucx1_verbs_destroy_window,
	.extra_queue_pages = ucx1_verbs_staging_pages,
	.create_queue = ucx1_verbs_create_queue,
	.connect_queue = ucx1_verbs_connect_queue,
	.stop_queue = ucx1_verbs_stop_queue,
	.reset_queue = ucx1_verbs_reset_key_queue,
	.destroy_queue = ucx1_verbs_destroy_queue,
	.ring = ucx1_verbs_ring,
};
