// SPDX-License-Identifier: BSD-2-Clause
/*
 * The entry to progress. It deals by itself with the two completions that
 * latency depends on, and leaves all else to the transport.
 */
#include "proto/request.h"
#include "queue/word.h"
#include "transport/endpoint.h"
#include "transport/progress.h"
#include "transport/receive.h"

/* An entry's last byte, with the owner bit clear. */
#define SENT (MLX5_CQE_REQ << 4)
#define MESSAGE_IN_BUFFER (MLX5_CQE_RESP_SEND_IMM << 4)
#define MESSAGE_BEFORE_ENTRY (MESSAGE_IN_BUFFER | MLX5_INLINE_SCATTER_64)
#define MESSAGE_IN_ENTRY (MESSAGE_IN_BUFFER | MLX5_INLINE_SCATTER_32)

static OUT_OF_LINE int call_back_now(struct ucx1_worker *worker, struct ucx1_request *request)
{
	worker->in_progress = true;
	worker->refused = NULL;
	request_call_back(request, 0);
	return progress_after_callback(worker);
}

static HOT_INLINE bool is_tagged_and_wanted(const struct ucx1_worker *worker,
					    const struct mlx5_cqe64 *cqe)
{
	uint32_t immediate;
	struct ucx1_ep *ep;

	if (likely(cqe->imm_inval_pkey == to_be32(WIRE_TAG)))
		return true;
	immediate = from_be32(cqe->imm_inval_pkey);
	ep = (uint8_t)immediate == WIRE_TAG ? ep_find(worker, immediate >> 8) : NULL;
	return ep && !(ep->flags & EP_CLOSING);
}

/* Gives the next message to a receive with its exact tag, if nothing stands in the way. */
static HOT_INLINE int take_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				   const uint8_t *bytes, size_t length, enum protocol protocol)
{
	struct proto *proto = worker->quick_proto;
	struct ucx1_request *request;
	struct match_node **slot;

	if (unlikely(!is_tagged_and_wanted(worker, cqe) || !list_empty(&proto->wildcards)))
		return progress_run(worker);
	slot = match_slot(&proto->expected, le64toh(word_at(bytes)));
	if (unlikely(!*slot))
		return progress_run(worker);
	request = container_of(*slot, struct ucx1_request, match);
	if (unlikely(request->data.type != UCX1_CONTIGUOUS || length > request->data.length))
		return progress_run(worker);

	match_remove_oldest(&proto->expected, slot);
	request->flags ^= REQUEST_POSTED | REQUEST_ENDING;
	request->protocol = protocol;
	request->message_length = length;
	request->offset = length;
	if (protocol == PROTOCOL_INLINE)
		copy_short(request->data.buffer, bytes + MESSAGE_HEADER, length);
	else
		memcpy(request->data.buffer, bytes + MESSAGE_HEADER, length);

	worker->shown->received++;
	srq_give_back(&worker->srq, receive_index(worker, cqe));
	cq_advance(&worker->cq);
	cq_publish(&worker->cq);
	srq_publish(&worker->srq);

	if (request->done)
		return call_back_now(worker, request);
	request->status = 0;
	if (unlikely(request->flags & REQUEST_RELEASED))
		request_free(request);
	return progress_after_one(worker);
}

/* Apart, because its call to memcpy() needs a stack frame. */
static OUT_OF_LINE int take_long_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
					 const uint8_t *bytes, size_t length)
{
	if (length > worker->options.segment_size)
		return progress_run(worker);
	return take_message(worker, cqe, bytes, length, PROTOCOL_COPIED);
}

static OUT_OF_LINE int take_bytes(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				  const uint8_t *bytes)
{
	/* Huge, if the message is shorter than a header. */
	size_t length = from_be32(cqe->byte_cnt) - MESSAGE_HEADER;

	if (length > UCX1_SHORT_MAX)
		return take_long_message(worker, cqe, bytes, length);
	return take_message(worker, cqe, bytes, length, PROTOCOL_INLINE);
}

static OUT_OF_LINE int take_any_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
					const uint8_t *bytes)
{
	if (cqe->byte_cnt != to_be32(MESSAGE_HEADER + sizeof(uint64_t)))
		return take_bytes(worker, cqe, bytes);
	return take_message(worker, cqe, bytes, sizeof(uint64_t), PROTOCOL_INLINE);
}

static OUT_OF_LINE int progress_in_full(struct ucx1_worker *worker)
{
	return worker_check(worker) ?: progress_run(worker);
}

EXPORT int ucx1_worker_progress(struct ucx1_worker *worker)
{
	const struct mlx5_cqe64 *cqe;
	uint8_t kind;

	if (unlikely(!worker || !worker->quick_proto || worker->next_rail ||
		     !worker_is_quiet(worker)))
		return progress_in_full(worker);
	cqe = worker->cq.next;
	kind = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED) ^ worker->cq.lap;
	if (likely(kind & MLX5_CQE_OWNER_MASK))
		return 0;

	barrier_after_owner();
	if (unlikely(worker->in_progress))
		return progress_run(worker);
	if (likely(kind == MESSAGE_BEFORE_ENTRY))
		return take_any_message(worker, cqe, (const uint8_t *)(cqe - 1));
	if (likely(kind == SENT))
		return progress_take_send(worker, cqe);
	if (kind == MESSAGE_IN_ENTRY)
		return take_any_message(worker, cqe, (const uint8_t *)cqe);
	if (kind == MESSAGE_IN_BUFFER)
		return take_any_message(worker, cqe,
					srq_buffer(&worker->srq, receive_index(worker, cqe)));
	return progress_run(worker);
}
