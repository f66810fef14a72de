// SPDX-License-Identifier: GPL-2.0-only
/*
 * A domain's PD. It is allocated on first use, so that the first context can overlap
 * that command with its own and a worker starts no later for having a domain.
 */
#include "core/object.h"
#include "mlx5/private.h"

struct ucx1_mlx5_domain {
	struct mutex lock; /* the two below */
	bool has_pd;
	u32 pdn;
};

static struct mlx5_core_dev *to_mdev(const struct ucx1_domain *domain)
{
	const struct ucx1_mlx5_device *device = domain->device->engine_state;

	return device->mdev;
}

int ucx1_mlx5_create_domain(struct ucx1_domain *domain)
{
	struct ucx1_mlx5_domain *mdomain;

	mdomain = ucx1_object_alloc(UCX1_OBJECT_ENGINE, sizeof(*mdomain));
	if (!mdomain)
		return -ENOMEM;
	mutex_init(&mdomain->lock);
	domain->engine_state = mdomain;
	return 0;
}

void ucx1_mlx5_destroy_domain(struct ucx1_domain *domain)
{
	struct ucx1_mlx5_domain *mdomain = domain->engine_state;

	if (mdomain->has_pd)
		ucx1_mlx5_give_back(to_mdev(domain), MLX5_CMD_OP_DEALLOC_PD, mdomain->pdn);
	mutex_destroy(&mdomain->lock);
	ucx1_object_free(UCX1_OBJECT_ENGINE, mdomain);
}

static int alloc_pd(struct mlx5_core_dev *mdev, u32 *pdn)
{
	u32 out[MLX5_ST_SZ_DW(alloc_pd_out)] = {};
	u32 in[MLX5_ST_SZ_DW(alloc_pd_in)] = {};
	int err;

	MLX5_SET(alloc_pd_in, in, opcode, MLX5_CMD_OP_ALLOC_PD);
	err = ucx1_mlx5_command(mdev, in, sizeof(in), out, sizeof(out));
	*pdn = MLX5_GET(alloc_pd_out, out, pd);
	return err;
}

int ucx1_mlx5_domain_pdn(struct ucx1_domain *domain, u32 *pdn)
{
	struct ucx1_mlx5_domain *mdomain = domain->engine_state;
	int err = 0;

	mutex_lock(&mdomain->lock);
	if (!mdomain->has_pd)
		err = alloc_pd(to_mdev(domain), &mdomain->pdn);
	mdomain->has_pd = !err;
	*pdn = mdomain->pdn;
	mutex_unlock(&mdomain->lock);
	return err;
}
