// SPDX-License-Identifier: BSD-2-Clause
/* Posting many puts or gets with one doorbell, and a completion for each few dozen. */
#include "transport/mlx5/ops.h"
#include "transport/mlx5/post.h"

#define GROUP_BLOCKS 32
#define GROUP_BYTES (2U << 20)
#define LONGEST_WQE 2 /* blocks of the ring, with a full address vector */

static HOT_INLINE uint8_t *add_block(uint8_t *at, const struct ucx1_block *block,
				     uint32_t local_key, uint32_t key)
{
	return wqe_add_buffer(wqe_add_remote(at, block->remote, key), block->local, block->length,
			      local_key);
}

/* Posts some blocks from @first on, of which the last has an op. Returns how many. */
static FLATTEN int post_group(struct mlx5_conn *conn, struct run *run, uint32_t first,
			      struct ucx1_completion *completion)
{
	const struct ucx1_block *start = run->blocks + first, *block = start;
	const struct ucx1_block *last = start + smaller(run->count - first, GROUP_BLOCKS) - 1;
	struct wqe_control control = { .opcode = run->writes ? MLX5_OPCODE_RDMA_WRITE :
							       MLX5_OPCODE_RDMA_READ };
	uint32_t local_key = run->local_key, key = run->key;
	struct mlx5_rail *rail = rail_of(conn);
	struct post post;
	size_t bytes = 0, most = GROUP_BYTES;
	struct op *op;
	int count, err = post_begin(conn, &post);

	if (!err && !run->writes)
		err = check_read_budget(conn, &(struct rma) { .length = block->length });
	err = err ?: post_reserve_op(conn, &post, NULL);
	if (err)
		return err;
	if (!run->writes)
		most = smaller(most,
			       rail->options.read_budget -
				       smaller(rail->base.info.reading, rail->options.read_budget));
	for (struct channel *channel = post.channel;
	     channel && block < last && bytes + block[0].length + block[1].length <= most &&
	     (int32_t)(channel->sq.head + LONGEST_WQE - channel->fast_end) < 0;
	     bytes += block++->length) {
		sq_append_plainly(&channel->sq, post.wqe,
				  add_block(post.body, block, local_key, key), control);
		post.wqe = sq_at(&channel->sq, channel->sq.head);
		post.body = post_body(conn, post.wqe);
	}
	bytes += block->length;
	count = (int)(block - start) + 1;
	op = op_take(conn, NULL);
	op->length = bytes;
	op_await(op, run->writes ? OP_PLAIN : OP_GET, completion);
	if (run->writes) {
		rail->base.info.put_zcopy += count;
		conn->base.unconfirmed = true;
	} else {
		rail->base.info.get_zcopy += count;
		rail->base.info.reading += bytes;
	}
	conn->base.stats->remote_operations += count;
	conn->base.stats->bytes += bytes;
	run->bytes += bytes;
	post_end(conn, &post, add_block(post.body, block, local_key, key), control, &op->work);
	return count;
}

int run_post(struct conn *base, struct run *run, struct ucx1_completion *completion)
{
	struct mlx5_rail *rail = to_rail(base->rail);
	uint8_t ring_mode = rail->ring_mode;
	uint32_t done = 0;
	int result;

	rail->ring_mode = RING_BATCH;
	do {
		result = post_group(to_conn(base), run, done, completion);
		done += result < 0 ? 0 : result;
	} while (result > 0 && done < run->count);
	rail->ring_mode = ring_mode;
	if (ring_mode != RING_BATCH)
		channel_ring_batch(&rail->base);
	return done ? (int)done : result;
}
