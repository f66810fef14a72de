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

/* A tagged message that is all in one buffer. */
struct arrival {
	const uint8_t *header, *payload;
	size_t length;
	struct connection *connection; /* whose stamp it has, or NULL */
};

/* Gives the next message to a receive with its exact tag, if nothing stands in the way. */
static HOT_INLINE int take_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				   struct arrival arrival, enum protocol protocol)
{
	size_t length = arrival.length;
	struct proto *proto = worker->quick_proto;
	struct ucx1_request *request;
	struct match_node **slot;

	if (unlikely(!list_empty(&proto->wildcards)))
		return progress_run(worker);
	slot = match_slot(&proto->expected, le64toh(word_at(arrival.header)));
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
		copy_short(request->data.buffer, arrival.payload, length);
	else
		memcpy(request->data.buffer, arrival.payload, length);

	if (arrival.connection)
		arrival.connection->expected += STAMP_STEP;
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
					 const uint8_t *bytes, size_t length,
					 struct connection *connection)
{
	const uint8_t *payload = bytes + MESSAGE_HEADER + (connection ? MESSAGE_STAMP : 0);

	if (length > worker->options.segment_size)
		return progress_run(worker);
	return take_message(worker, cqe, (struct arrival) { bytes, payload, length, connection },
			    PROTOCOL_COPIED);
}

static HOT_INLINE int take_after(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				 const uint8_t *bytes, size_t lead, struct connection *connection)
{
	/* Huge, if the message is shorter than what leads it. */
	size_t length = from_be32(cqe->byte_cnt) - lead;

	if (length > UCX1_SHORT_MAX)
		return take_long_message(worker, cqe, bytes, length, connection);
	return take_message(worker, cqe,
			    (struct arrival) { bytes, bytes + lead, length, connection },
			    PROTOCOL_INLINE);
}

static OUT_OF_LINE int take_bytes(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				  const uint8_t *bytes)
{
	return take_after(worker, cqe, bytes, MESSAGE_HEADER, NULL);
}

static OUT_OF_LINE int take_stamped(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
				    const uint8_t *bytes)
{
	uint32_t immediate = from_be32(cqe->imm_inval_pkey), index = handle_index(immediate >> 8);
	uint64_t stamp = le64toh(word_at(bytes + MESSAGE_HEADER));

	if ((uint8_t)immediate != WIRE_TAG || index >= worker->endpoints_end || !stamp ||
	    worker->connections[index].expected != stamp)
		return progress_run(worker);
	return take_after(worker, cqe, bytes, MESSAGE_HEADER + MESSAGE_STAMP,
			  &worker->connections[index]);
}

static OUT_OF_LINE int take_any_message(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
					const uint8_t *bytes)
{
	if (unlikely(cqe->imm_inval_pkey != to_be32(WIRE_TAG)))
		return take_stamped(worker, cqe, bytes);
	if (cqe->byte_cnt != to_be32(MESSAGE_HEADER + sizeof(uint64_t)))
		return take_bytes(worker, cqe, bytes);
	return take_message(worker, cqe,
			    (struct arrival) { bytes, bytes + MESSAGE_HEADER, sizeof(uint64_t),
					       NULL },
			    PROTOCOL_INLINE);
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
