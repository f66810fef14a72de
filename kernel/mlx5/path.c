// SPDX-License-Identifier: GPL-2.0-only
/* A path in the two forms that the adapter takes: in a QP context and in a WQE. */
#include <linux/bitfield.h>
#include <linux/mlx5/qp.h>

#include "mlx5/private.h"

#define VECTOR_HAS_GRH BIT(30)
#define VECTOR_GID_INDEX GENMASK(27, 20)

static_assert(sizeof(struct mlx5_av) == UCX1_VECTOR_SIZE);

void ucx1_mlx5_write_path(const struct rdma_ah_attr *path, void *ads)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(path);

	MLX5_SET(ads, ads, rlid, rdma_ah_get_dlid(path));
	MLX5_SET(ads, ads, sl, rdma_ah_get_sl(path));
	if (!(rdma_ah_get_ah_flags(path) & IB_AH_GRH))
		return;

	MLX5_SET(ads, ads, grh, 1);
	MLX5_SET(ads, ads, src_addr_index, grh->sgid_index);
	MLX5_SET(ads, ads, hop_limit, grh->hop_limit);
	memcpy(MLX5_ADDR_OF(ads, ads, rgid_rip), grh->dgid.raw, sizeof(grh->dgid.raw));
}

void ucx1_mlx5_write_vector(struct ucx1_context *ctx, const struct rdma_ah_attr *path, void *vector)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(path);
	bool global = rdma_ah_get_ah_flags(path) & IB_AH_GRH;
	struct mlx5_av av = {
		.stat_rate_sl = rdma_ah_get_sl(path),
		.rlid = cpu_to_be16(rdma_ah_get_dlid(path)),
	};

	if (global || !MLX5_CAP_GEN(to_mlx5(ctx)->mdev, compact_address_vector))
		av.dqp_dct = cpu_to_be32(MLX5_EXTENDED_UD_AV);
	if (global) {
		av.hop_limit = grh->hop_limit;
		av.grh_gid_fl = cpu_to_be32(VECTOR_HAS_GRH |
					    FIELD_PREP(VECTOR_GID_INDEX, grh->sgid_index));
		memcpy(av.rgid, grh->dgid.raw, sizeof(av.rgid));
	}
	memcpy(vector, &av, sizeof(av));
}
