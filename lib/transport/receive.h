/* SPDX-License-Identifier: BSD-2-Clause */
/* Receive buffers, and what arrives in them. */
#ifndef UCX1_TRANSPORT_RECEIVE_H
#define UCX1_TRANSPORT_RECEIVE_H

#include "transport/message.h"

#define RECEIVE_NONSENSE UINT8_MAX /* an id that has no handler */

int receive_init(struct ucx1_worker *worker);
void receive_grow(struct ucx1_worker *worker);
struct ucx1_ep *receive_find_endpoint(struct ucx1_worker *worker, uint32_t handle);
bool receive_check_stamp(struct ucx1_worker *worker, uint32_t handle, uint8_t id,
			 struct ucx1_message *message);
bool receive_has_unread(const struct ucx1_ep *ep);
COLD bool receive_again_later(struct ucx1_worker *root);
COLD void receive_put_back(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe);
void receive_count_drop(struct ucx1_worker *worker, enum ucx1_ioc_id_space space, uint16_t id);
void receive_control(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe, uint8_t id,
		     const struct ucx1_message *message);

uint32_t receive_open_frame(const struct mlx5_cqe64 *cqe, const struct ibv_tmh *frame,
			    struct framed_message *message);
void receive_framed(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe);

/* Of the buffer that a completion has taken. */
static HOT_INLINE uint16_t receive_index(const struct ucx1_worker *worker,
					 const struct mlx5_cqe64 *cqe)
{
	return from_be16(cqe->wqe_counter) & worker->srq.mask;
}

static HOT_INLINE void receive_dispatch(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
					uint32_t immediate, struct ucx1_message *message)
{
	uint8_t id = immediate;

	if (immediate >> 8 && !receive_check_stamp(worker, immediate >> 8, id, message)) {
		worker->shown->dropped++;
	} else if (unlikely(!worker->handlers[id].run)) {
		receive_control(worker, cqe, id, message);
	} else {
		worker->shown->received++;
		worker->handlers[id].run(worker->handlers[id].arg, message);
	}
}

static HOT_INLINE void receive_deliver(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				       const uint8_t *data, size_t length)
{
	struct ucx1_message message = {
		.data = data + MESSAGE_HEADER,
		.length = length - MESSAGE_HEADER,
	};

	memcpy(&message.header, data, MESSAGE_HEADER);
	message.header = le64toh(message.header);
	receive_dispatch(worker, cqe, from_be32(cqe->imm_inval_pkey), &message);
}

/* For every completion that took a receive buffer, good or bad. False if it was put back. */
static HOT_INLINE bool receive_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe)
{
	uint16_t index = receive_index(worker, cqe);
	size_t length = from_be32(cqe->byte_cnt);

	if (likely(cqe_opcode(cqe) == MLX5_CQE_RESP_SEND_IMM && length >= MESSAGE_HEADER))
		receive_deliver(worker, cqe,
				cqe_inline_data(cqe) ?: srq_buffer(&worker->srq, index), length);
	else
		worker->shown->dropped++;
	if (unlikely(worker->root->put_back)) {
		receive_put_back(worker, cqe);
		return false;
	}
	srq_give_back(&worker->srq, index);
	worker->burst++;
	return true;
}

#endif
