// SPDX-License-Identifier: GPL-2.0-only
/* A context's shared receive queue: an RMP, or an XRQ that also matches tags. */
#include "mlx5/private.h"

/* mlx5_ifc.h has the opcode, but neither of these layouts. */
struct mlx5_ifc_ucx1_xrqc_bits {
	u8 reserved_at_0[0x7f];
	u8 dc[0x1];
};

struct mlx5_ifc_ucx1_set_dc_params_in_bits {
	u8 opcode[0x10];
	u8 reserved_at_10[0x38];
	u8 xrqn[0x18];
	u8 reserved_at_60[0x23];
	u8 ack_timeout[0x5];
	u8 reserved_at_88[0x5];
	u8 mtu[0x3];
	u8 pkey_index[0x10];
	u8 reserved_at_a0[0xc];
	u8 nak_sl[0x4];
	u8 reserved_at_b0[0x4];
	u8 reverse_sl[0x4];
	u8 reserved_at_b8[0x4];
	u8 sl[0x4];
	u8 dc_access_key[0x40];
	u8 reserved_at_100[0x80];
};

static void set_ring(struct ucx1_mlx5_context *mctx, void *wq)
{
	struct ucx1_context *ctx = mctx->ctx;

	MLX5_SET(wq, wq, wq_type, MLX5_WQ_TYPE_LINKED_LIST);
	MLX5_SET(wq, wq, pd, mctx->pdn);
	MLX5_SET(wq, wq, log_wq_stride, ilog2(UCX1_RECEIVE_STRIDE));
	MLX5_SET(wq, wq, log_wq_sz, ilog2(ctx->params.receive_entries));
	MLX5_SET(wq, wq, log_wq_pg_sz, UCX1_MLX5_LOG_PAGE);
	MLX5_SET64(wq, wq, dbr_addr, ucx1_ring_dma_at(ctx->dbrecs, UCX1_RECEIVE_DBREC));
}

static int create_rmp(struct ucx1_mlx5_context *mctx)
{
	u32 out[MLX5_ST_SZ_DW(create_rmp_out)] = {};
	int err, size = MLX5_ST_SZ_BYTES(create_rmp_in);
	void *in = ucx1_mlx5_ring_command(mctx->ctx->receive, &size);

	if (!in)
		return -ENOMEM;

	MLX5_SET(create_rmp_in, in, opcode, MLX5_CMD_OP_CREATE_RMP);
	MLX5_SET(create_rmp_in, in, ctx.state, MLX5_RMPC_STATE_RDY);
	set_ring(mctx, MLX5_ADDR_OF(create_rmp_in, in, ctx.wq));

	err = ucx1_mlx5_command(mctx->mdev, in, size, out, sizeof(out));
	mctx->receive_queue = MLX5_GET(create_rmp_out, out, rmpn);
	kvfree(in);
	return err;
}

static int destroy_queue(struct ucx1_mlx5_context *mctx)
{
	u16 opcode = mctx->ctx->params.tag_entries ? MLX5_CMD_OP_DESTROY_XRQ :
						     MLX5_CMD_OP_DESTROY_RMP;

	return ucx1_mlx5_give_back(mctx->mdev, opcode, mctx->receive_queue);
}

/* For the DCIs with which the adapter itself fetches the data of a rendezvous. */
static int set_dc_params(struct ucx1_mlx5_context *mctx)
{
	u32 in[MLX5_ST_SZ_DW(ucx1_set_dc_params_in)] = {};
	u32 out[MLX5_ST_SZ_DW(nop_out)] = {};
	struct ucx1_context *ctx = mctx->ctx;
	u8 level = ctx->params.service_level;

	MLX5_SET(ucx1_set_dc_params_in, in, opcode, MLX5_CMD_OP_SET_XRQ_DC_PARAMS_ENTRY);
	MLX5_SET(ucx1_set_dc_params_in, in, xrqn, mctx->receive_queue);
	MLX5_SET(ucx1_set_dc_params_in, in, ack_timeout, ctx->params.ack_timeout);
	MLX5_SET(ucx1_set_dc_params_in, in, mtu, ctx->mtu);
	MLX5_SET(ucx1_set_dc_params_in, in, pkey_index, ctx->pkey_index);
	MLX5_SET(ucx1_set_dc_params_in, in, sl, level);
	MLX5_SET(ucx1_set_dc_params_in, in, reverse_sl, level);
	MLX5_SET(ucx1_set_dc_params_in, in, nak_sl, level);
	MLX5_SET64(ucx1_set_dc_params_in, in, dc_access_key, ctx->dc_key);
	return ucx1_mlx5_command(mctx->mdev, in, sizeof(in), out, sizeof(out));
}

static int create_xrq(struct ucx1_mlx5_context *mctx)
{
	const struct ucx1_ioc_open *params = &mctx->ctx->params;
	u32 out[MLX5_ST_SZ_DW(create_xrq_out)] = {};
	int err, size = MLX5_ST_SZ_BYTES(create_xrq_in);
	void *xrqc, *in = ucx1_mlx5_ring_command(mctx->ctx->receive, &size);
	bool dc = params->flags & UCX1_OPEN_DC;

	if (!in)
		return -ENOMEM;

	MLX5_SET(create_xrq_in, in, opcode, MLX5_CMD_OP_CREATE_XRQ);
	xrqc = MLX5_ADDR_OF(create_xrq_in, in, xrq_context);
	MLX5_SET(xrqc, xrqc, topology, MLX5_XRQC_TOPOLOGY_TAG_MATCHING);
	MLX5_SET(xrqc, xrqc, offload, MLX5_XRQC_OFFLOAD_RNDV);
	MLX5_SET(xrqc, xrqc, tag_matching_topology_context.log_matching_list_sz,
		 ilog2(params->tag_entries));
	MLX5_SET(xrqc, xrqc, cqn, mctx->cq.cqn);
	MLX5_SET(xrqc, xrqc, user_index, UCX1_MAX_QUEUES);
	MLX5_SET(ucx1_xrqc, xrqc, dc, dc);
	set_ring(mctx, MLX5_ADDR_OF(xrqc, xrqc, wq));

	err = ucx1_mlx5_command(mctx->mdev, in, size, out, sizeof(out));
	mctx->receive_queue = MLX5_GET(create_xrq_out, out, xrqn);
	kvfree(in);
	if (err || !dc)
		return err;

	err = set_dc_params(mctx);
	if (err)
		destroy_queue(mctx);
	return err;
}

int ucx1_mlx5_create_receive_queue(struct ucx1_mlx5_context *mctx)
{
	int err = mctx->ctx->params.tag_entries ? create_xrq(mctx) : create_rmp(mctx);

	if (err)
		return err;
	mctx->receive_error.failing = mctx->ctx;
	ucx1_mlx5_expect(mctx->device, &mctx->receive_error, MLX5_EVENT_TYPE_SRQ_CATAS_ERROR,
			 mctx->receive_queue);
	return 0;
}

int ucx1_mlx5_destroy_receive_queue(struct ucx1_mlx5_context *mctx)
{
	ucx1_mlx5_forget(mctx->device, &mctx->receive_error);
	return destroy_queue(mctx);
}
