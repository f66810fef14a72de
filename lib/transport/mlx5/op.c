// SPDX-License-Identifier: BSD-2-Clause
#include "transport/mlx5/op.h"

static void store_swapped(const struct op *op)
{
	uint64_t value;

	memcpy(&value, op->buffer->data, sizeof(value));
	value = be64toh(value) >> 8 * (sizeof(value) - op->length);
	memcpy(op->result, &value, op->length == sizeof(value) ? sizeof(value) : sizeof(uint32_t));
}

int op_end(struct ucx1_pending *item, int status)
{
	struct op *op = container_of(item, struct op, work.item);
	struct ucx1_completion *completion = op->completion;
	struct conn *conn = op->work.conn;
	struct mlx5_rail *rail = to_rail(conn->rail);

	if (op->kind == OP_GET) {
		rail->base.info.reading -= op->length;
		waitq_wake(&rail->base, &rail->read_waiters);
	}
	if (op->buffer && likely(!status)) {
		if (op->kind == OP_ATOMIC_SWAPPED)
			store_swapped(op);
		else
			copy_bytes(op->result, op->buffer->data, op->length);
	}
	op_free(rail, op);
	completion_end(completion, status, conn->failure);
	return 0;
}
