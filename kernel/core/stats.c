// SPDX-License-Identifier: GPL-2.0-only
#include "core/stats.h"

#define CQE_OWNER_BIT 1

static_assert(sizeof(struct ucx1_ioc_context_stats) <= UCX1_STATS_HEAD);

static loff_t endpoint_offset(u32 index)
{
	return UCX1_STATS_HEAD + (loff_t)index * sizeof(struct ucx1_ioc_endpoint_stats);
}

static loff_t queue_offset(struct ucx1_context *ctx, u32 id)
{
	return endpoint_offset(ctx->params.max_endpoints + 1) +
	       id * sizeof(struct ucx1_ioc_queue_stats);
}

/* On failure the caller destroys it. */
int ucx1_stats_create(struct ucx1_context *ctx)
{
	return ucx1_sparse_create(&ctx->mapping, &ctx->stats,
				  queue_offset(ctx, ctx->params.max_queues));
}

struct ucx1_ioc_context_stats ucx1_stats_context(struct ucx1_context *ctx)
{
	struct ucx1_ioc_context_stats shown;

	ucx1_sparse_read(&ctx->stats, 0, &shown, sizeof(shown));
	shown.endpoints_end = 0;
	return shown;
}

struct ucx1_ioc_endpoint_stats ucx1_stats_endpoint(struct ucx1_context *ctx, u32 index)
{
	struct ucx1_ioc_endpoint_stats shown;

	ucx1_sparse_read(&ctx->stats, endpoint_offset(index), &shown, sizeof(shown));
	shown.flags &= UCX1_STATS_FLAGS;
	shown.reserved = 0;
	return shown;
}

static u32 read_dbrec(struct ucx1_context *ctx, size_t offset)
{
	return be32_to_cpu(READ_ONCE(*(__be32 *)ucx1_ring_at(ctx->dbrecs, offset)));
}

/* For a DCI, 0 unless the endpoint with the handle @borrower has it. */
u32 ucx1_stats_in_flight(struct ucx1_context *ctx, u32 queue_id, u32 borrower)
{
	struct ucx1_ioc_queue_stats shown;

	if (queue_id >= ctx->params.max_queues)
		return 0;
	ucx1_sparse_read(&ctx->stats, queue_offset(ctx, queue_id), &shown, sizeof(shown));
	if (borrower && borrower != shown.borrower)
		return 0;
	/* A doorbell record has the receive counter first. */
	return (u16)(read_dbrec(ctx, UCX1_QUEUE_DBREC(queue_id) + sizeof(__be32)) - shown.tail);
}

u32 ucx1_stats_unread(struct ucx1_context *ctx)
{
	u32 entries = ctx->params.cq_entries, consumed = read_dbrec(ctx, UCX1_CQ_DBREC);
	u32 count, limit = min_t(u32, entries, UCX1_MAX_UNREAD);

	for (count = 0; count < limit; count++) {
		u32 index = consumed + count;
		size_t end = ((index & (entries - 1)) + 1) * ctx->params.cqe_size;
		u8 last = READ_ONCE(*(u8 *)ucx1_ring_at(ctx->cq, end - 1));

		if ((last & CQE_OWNER_BIT) != !!(index & entries))
			break;
	}
	return count;
}
