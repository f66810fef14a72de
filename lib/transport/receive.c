// SPDX-License-Identifier: BSD-2-Clause
#include "transport/credit.h"
#include "transport/endpoint.h"
#include "transport/memory.h"
#include "transport/message.h"
#include "transport/receive.h"

#define CACHE_LINE 64
#define LATER_RAIL_BUFFERS 4 /* most never get a message */

_Static_assert(sizeof(struct srq_entry) == UCX1_RECEIVE_STRIDE, "the kernel's stride");

static size_t buffer_stride(const struct ucx1_worker *worker)
{
	return (worker->options.segment_size + MESSAGE_STAMP + CACHE_LINE - 1) / CACHE_LINE *
	       CACHE_LINE;
}

/* With @extra bytes after the buffers. */
static int add_buffers(struct ucx1_worker *worker, size_t count, size_t extra,
		       struct ucx1_mem **mem)
{
	size_t stride = buffer_stride(worker);
	int err = memory_allocate(worker, count * stride + extra, "making receive buffers", mem);

	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		srq_add(&worker->srq, (*mem)->address + i * stride,
			worker->options.segment_size + MESSAGE_STAMP, (*mem)->keys[worker->rail]);
	srq_publish(&worker->srq);
	return 0;
}

int receive_init(struct ucx1_worker *worker)
{
	const struct device *device = &worker->device;
	size_t first = worker->rail ? LATER_RAIL_BUFFERS : FIRST_RECEIVE_BUFFERS;
	struct ucx1_mem *mem;
	int err;

	worker->srq.ring = (void *)device->receive;
	worker->srq.record = (void *)(device->records + device->context.out_receive_record);
	worker->srq.mask = worker->options.receive_buffers - 1;
	worker->receive_limit = worker->options.receive_buffers;

	/* The scratch line shares their key, which saves a firmware command. */
	err = add_buffers(worker, smaller(worker->receive_limit, first), CACHE_LINE, &mem);
	if (err)
		return err;
	worker->scratch = mem->address + mem->length - CACHE_LINE;
	worker->scratch_key = mem->keys[worker->rail];
	return 0;
}

/* Doubles the buffers, or gives up growing. */
void receive_grow(struct ucx1_worker *worker)
{
	size_t count = worker->srq.size;
	struct ucx1_mem *mem;

	worker->burst = 0;
	if (!memory_can_spare(worker, count * buffer_stride(worker)) ||
	    add_buffers(worker, count, 0, &mem))
		worker->receive_limit = count;
}

/* The kernel announces an endpoint before it lets the peer name it. */
static void catch_up(struct ucx1_worker *worker)
{
	if (__atomic_load_n(worker->events, __ATOMIC_ACQUIRE) != worker->events_seen)
		ep_read_events(worker);
}

/* For a message without a stamp. NULL if its endpoint takes no more. */
struct ucx1_ep *receive_find_endpoint(struct ucx1_worker *worker, uint32_t handle)
{
	struct ucx1_ep *ep = ep_find(worker, handle);

	if (!ep || !ep_connection(ep)->expected) {
		catch_up(worker);
		ep = ep_find(worker, handle);
	}
	return ep && ep_connection(ep)->expected ? ep : NULL;
}

/* False if the message is for an endpoint that is gone, or does not follow the last one. */
bool receive_check_stamp(struct ucx1_worker *worker, uint32_t handle, uint8_t id,
			 struct ucx1_message *message)
{
	struct ucx1_ep *ep = receive_find_endpoint(worker, handle);
	struct connection *connection;
	uint64_t stamp;

	/* The adapter would deliver it whatever has become of its endpoint. */
	if (!message_takes_stamp(id)) {
		message->ep = ep;
		return true;
	}
	if (!ep || message->length < MESSAGE_STAMP)
		return false;

	connection = ep_connection(ep);
	memcpy(&stamp, message->data, sizeof(stamp));
	if (unlikely(le64toh(stamp) != connection->expected)) {
		if (!((le64toh(stamp) ^ connection->expected) % STAMP_STEP))
			ep_reject(ep, FAILURE_PROTOCOL);
		return false;
	}
	connection->expected += STAMP_STEP;
	message->data = (const uint8_t *)message->data + MESSAGE_STAMP;
	message->length -= MESSAGE_STAMP;

	/* The program sees only endpoints that it has made, and not closed. */
	if (id >= UCX1_AM_IDS ||
	    (ep->stage != STAGE_UNCLAIMED && !(ep->flags & (EP_BORROWED | EP_CLOSING))))
		message->ep = ep;
	return true;
}

/* Whether a message that names the endpoint may be waiting in the CQ. */
bool receive_has_unread(const struct ucx1_ep *ep)
{
	const struct ucx1_worker *worker = ep->worker;
	struct cq ahead = worker->cq;
	struct mlx5_cqe64 *cqe;

	if (!(ep_connection(ep)->kernel_flags & UCX1_ENDPOINT_NAMED) &&
	    __atomic_load_n(worker->events, __ATOMIC_ACQUIRE) == worker->events_seen)
		return false;
	for (uint32_t i = 0; i < ahead.entries && (cqe = cq_take(&ahead)); i++) {
		if (worker_frames(worker) || (cqe_opcode(cqe) == MLX5_CQE_RESP_SEND_IMM &&
					      from_be32(cqe->imm_inval_pkey) >> 8 == ep->handle))
			return true;
	}
	return false;
}

/*
 * For a handler that has no memory for its message, and has changed nothing. True if the
 * message will be offered again. The adapter's count of framed ones rules that out.
 */
bool receive_again_later(struct ucx1_worker *root)
{
	root->put_back = !worker_frames(root);
	return root->put_back;
}

/* Leaves the message that has just been taken in the CQ, as if it had not been looked at. */
void receive_put_back(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe)
{
	uint32_t handle = from_be32(cqe->imm_inval_pkey) >> 8;

	if (handle)
		worker->connections[handle_index(handle)].expected -= STAMP_STEP;
	worker->shown->received--;
	cq_put_back(&worker->cq);
	worker->root->put_back = false;
	worker->root->starved = true;
}

/* Counts an active message that nobody has received. The last entry takes all further ids. */
void receive_count_drop(struct ucx1_worker *worker, enum ucx1_ioc_id_space space, uint16_t id)
{
	struct ucx1_ioc_drops *entry = worker->shown->drops;
	struct ucx1_ioc_drops *last = entry + UCX1_DISPLAY_DROPS - 1;

	while (entry < last && entry->count && (entry->id != id || entry->space != space))
		entry++;
	entry->id = entry < last ? id : 0;
	entry->space = entry < last ? space : UCX1_IDS_OTHERS;
	entry->count += entry->count < UINT32_MAX;
	worker->shown->dropped++;
}

/* For a message whose id has no handler. */
void receive_control(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe, uint8_t id,
		     const struct ucx1_message *message)
{
	if (id == MESSAGE_CREDIT_REQUEST)
		grant_receive_request(worker, cqe, message);
	else if (id == MESSAGE_GRANT)
		credit_receive_grant(worker, message->header);
	else if (id < UCX1_AM_IDS)
		receive_count_drop(worker, UCX1_IDS_HANDLER, id);
	else
		worker->shown->dropped++;
}

/* Fills in what the frame says, and returns the immediate data if the two agree. */
uint32_t receive_open_frame(const struct mlx5_cqe64 *cqe, const struct ibv_tmh *frame,
			    struct framed_message *message)
{
	uint32_t immediate = frame->opcode == IBV_TMH_FIN ? MESSAGE_FINISHED : MESSAGE_RENDEZVOUS;

	if (cqe_opcode(cqe) == MLX5_CQE_RESP_SEND_IMM)
		immediate = from_be32(cqe->imm_inval_pkey);
	message->id = immediate;
	message->context = from_be32(frame->app_ctx);
	message->shown.header = from_be64(frame->tag);
	return message_operation(message->id) == frame->opcode ? immediate : RECEIVE_NONSENSE;
}

/* As receive_message(), for a worker that frames. */
void receive_framed(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe)
{
	uint16_t index = receive_index(worker, cqe);
	const uint8_t *data = cqe_inline_data(cqe) ?: srq_buffer(&worker->srq, index);
	bool good = cqe_opcode(cqe) == MLX5_CQE_RESP_SEND ||
		    cqe_opcode(cqe) == MLX5_CQE_RESP_SEND_IMM;
	size_t length = from_be32(cqe->byte_cnt);
	struct ibv_tmh frame;

	if (good && length >= sizeof(frame)) {
		struct framed_message message = {
			.shown = { .data = data + sizeof(frame), .length = length - sizeof(frame) },
		};

		memcpy(&frame, data, sizeof(frame));
		receive_dispatch(worker, cqe, receive_open_frame(cqe, &frame, &message),
				 &message.shown);
	} else {
		worker->shown->dropped++;
	}
	srq_give_back(&worker->srq, index);
	worker->burst++;
}
