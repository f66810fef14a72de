// SPDX-License-Identifier: BSD-2-Clause
/* Remote keys, and puts, gets and atomics through them. */
#include "ucp/frame.h"
#include "ucp/memory.h"
#include "ucp/submission.h"

struct ucp_rkey {
	struct ucx1_rkey *inner; /* NULL for a mapping of no bytes */
	void *pointer; /* to its first byte, if this process has it mapped */
};

static struct ucx1_remote remote_at(uint64_t address, ucp_rkey_h rkey)
{
	return (struct ucx1_remote) { address, rkey ? rkey->inner : NULL };
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
	if (rkey)
		ucx1_rkey_free(rkey->inner);
	free(rkey);
}

static ucs_status_t unpack(struct ucp_ep *ep, const struct frame *frame, struct ucp_rkey *rkey)
{
	int fits = ucx1_rkey_unpack(frame->bytes, frame_length(frame), &rkey->inner) ?:
			   ucx1_rkey_fits(rkey->inner, ep->inner);

	if (!fits)
		return refuse(UCS_ERR_UNREACHABLE, "the key is not of the endpoint's peer");
	if (fits < 0 && fits != -ENOTCONN)
		return checked(fits, "unpacking a key");
	ucx1_rkey_pointer(rkey->inner, ep->inner, &rkey->pointer);
	return UCS_OK;
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *packed, ucp_rkey_h *result)
{
	TAKE_TURN(ep->worker);
	const struct frame *frame = packed;
	struct ucp_rkey *rkey;
	ucs_status_t status;

	if (!frame_is(frame, FRAME_KEY) && !frame_is(frame, FRAME_EMPTY_KEY))
		return refuse_foreign("remote key");
	rkey = calloc(1, sizeof(*rkey));
	if (!rkey)
		return refuse_memory();
	status = frame_is(frame, FRAME_KEY) ? unpack(ep, frame, rkey) : UCS_OK;
	if (status)
		ucp_rkey_destroy(rkey);
	else
		*result = rkey;
	return status;
}

ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t address, void **pointer)
{
	uint64_t offset = address - ucx1_rkey_address(rkey->inner);

	if (!rkey->pointer)
		return UCS_ERR_UNREACHABLE;
	if (offset >= ucx1_rkey_length(rkey->inner))
		return UCS_ERR_INVALID_ADDR;
	*pointer = (uint8_t *)rkey->pointer + offset;
	return UCS_OK;
}

/* A copy is cheaper than a request up to here, so a shorter put makes no use of its handle. */
#define LONGEST_COPIED_PUT 1024

static HOT_INLINE struct ucx1_mem *handle_of(const ucp_request_param_t *param)
{
	return (param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMH) && param->memh ?
		       region_mem(param->memh) :
		       NULL;
}

static OUT_OF_LINE ucs_status_ptr_t transfer(struct ucp_ep *ep, const void *start, size_t count,
					     struct ucx1_remote remote,
					     const ucp_request_param_t *param,
					     enum direction direction)
{
	bool generic = datatype_class(datatype_of(param)) == UCP_DATATYPE_GENERIC;
	struct submission work;
	struct buffer *buffer = &work.buffer;
	ucs_status_t status;

	if (generic)
		return UCS_STATUS_PTR(refuse(UCS_ERR_UNSUPPORTED,
					     "a put or get cannot be generic"));
	status = submission_begin_send(&work, ep, start, count, param);
	if (status)
		return submission_refuse(&work, status);
	if (!buffer->length)
		return submission_end(&work, 0);

	if (buffer->type == UCX1_CONTIGUOUS && buffer->length > UCX1_SHORT_MAX)
		work.options.mem = handle_of(param);
	if (direction == SENDING)
		return submission_end(&work, ucx1_put(ep->inner, buffer->start, buffer->length,
						      remote, &work.options, &work.request));
	return submission_end(&work, ucx1_get(ep->inner, buffer->start, buffer->length, remote,
					      &work.options, &work.request));
}

static HOT_INLINE ucs_status_ptr_t transfer_plainly(struct ucp_ep *ep, const void *start,
						    size_t count, struct ucx1_remote remote,
						    const ucp_request_param_t *param,
						    enum direction direction)
{
	TAKE_TURN(ep->worker);
	struct ucx1_request_options options = plain_options(param, finish_send, 0);
	struct ucx1_request *request;
	size_t length;
	int result;

	if (unlikely(!is_plain_send(param, count, &length)))
		return transfer(ep, start, count, remote, param, direction);
	if (unlikely(!length))
		return ep->inner ? NULL : UCS_STATUS_PTR(UCS_ERR_CONNECTION_RESET);
	if (length > (direction == SENDING ? LONGEST_COPIED_PUT : UCX1_SHORT_MAX))
		options.mem = handle_of(param);
	if (direction == SENDING)
		result = ucx1_put(ep->inner, start, length, remote, &options, &request);
	else
		result = ucx1_get(ep->inner, (void *)start, length, remote, &options, &request);
	return plain_send_end(ep, result, &request, param);
}

FLATTEN ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *start, size_t count, uint64_t address,
				     ucp_rkey_h rkey, const ucp_request_param_t *param)
{
	return transfer_plainly(ep, start, count, remote_at(address, rkey), param, SENDING);
}

FLATTEN ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *start, size_t count, uint64_t address,
				     ucp_rkey_h rkey, const ucp_request_param_t *param)
{
	return transfer_plainly(ep, start, count, remote_at(address, rkey), param, RECEIVING);
}

static uint64_t read_operand(const void *operand, uint32_t width)
{
	uint64_t value = 0;

	if (width == sizeof(value))
		memcpy(&value, operand, sizeof(value));
	else
		memcpy(&value, operand, sizeof(uint32_t));
	return value;
}

static ucs_status_t describe_atomic(struct ucx1_atomic *atomic, ucp_atomic_op_t opcode,
				    const struct buffer *operand, const ucp_request_param_t *param)
{
	static const uint32_t operations[] = {
		[UCP_ATOMIC_OP_ADD] = UCX1_ATOMIC_ADD,
		[UCP_ATOMIC_OP_SWAP] = UCX1_ATOMIC_SWAP,
		[UCP_ATOMIC_OP_CSWAP] = UCX1_ATOMIC_COMPARE_SWAP,
		[UCP_ATOMIC_OP_AND] = UCX1_ATOMIC_AND,
		[UCP_ATOMIC_OP_OR] = UCX1_ATOMIC_OR,
		[UCP_ATOMIC_OP_XOR] = UCX1_ATOMIC_XOR,
	};
	void *reply = param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER ? param->reply_buffer :
									     NULL;
	size_t width = operand->length;

	if (opcode >= UCP_ATOMIC_OP_LAST || (opcode == UCP_ATOMIC_OP_CSWAP && !reply))
		return refuse(UCS_ERR_INVALID_PARAM, "atomic %u is unknown or needs a reply buffer",
			      opcode);
	if (!operand->start || datatype_of(param) != ucp_dt_make_contig(width) ||
	    (width != sizeof(uint32_t) && width != sizeof(uint64_t)))
		return refuse(UCS_ERR_INVALID_PARAM, "an atomic takes one element of 4 or 8 bytes");

	*atomic = (struct ucx1_atomic) {
		.op = operations[opcode],
		.width = width,
		.value = read_operand(opcode == UCP_ATOMIC_OP_CSWAP ? reply : operand->start,
				      width),
		.compare = opcode == UCP_ATOMIC_OP_CSWAP ? read_operand(operand->start, width) : 0,
		.result = reply,
	};
	return UCS_OK;
}

static OUT_OF_LINE ucs_status_ptr_t submit_atomic(struct ucp_ep *ep, ucp_atomic_op_t opcode,
						  const void *operand, size_t count,
						  const struct ucx1_remote *at,
						  const ucp_request_param_t *param)
{
	struct ucx1_atomic atomic;
	struct submission work;
	ucs_status_t status = submission_begin_send(&work, ep, operand, count, param) ?:
				      describe_atomic(&atomic, opcode, &work.buffer, param);

	if (status)
		return submission_refuse(&work, status);
	return submission_end(&work, ucx1_atomic_request(ep->inner, &atomic, *at, &work.options,
							 &work.request));
}

FLATTEN ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *operand,
					   size_t count, uint64_t address, ucp_rkey_h rkey,
					   const ucp_request_param_t *param)
{
	TAKE_TURN(ep->worker);
	struct ucx1_request_options options = plain_options(param, finish_send, 0);
	struct buffer buffer = { (void *)operand,
				 .length = datatype_of(param) >> UCP_DATATYPE_SHIFT };
	struct ucx1_remote at = remote_at(address, rkey);
	struct ucx1_request *request;
	struct ucx1_atomic atomic;
	ucs_status_t status;
	int result;

	if (unlikely(!is_plain_call(param, UCP_OP_ATTR_FLAG_NO_IMM_CMPL) || count != 1))
		return submit_atomic(ep, opcode, operand, count, (struct ucx1_remote[]) { at },
				     param);
	status = describe_atomic(&atomic, opcode, &buffer, param);
	if (unlikely(status))
		return UCS_STATUS_PTR(status);
	result = ucx1_atomic_request(ep->inner, &atomic, at, &options, &request);
	return plain_send_end(ep, result, &request, param);
}
