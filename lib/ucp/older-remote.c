// SPDX-License-Identifier: BSD-2-Clause
/* The older forms of puts, gets, atomics, flushes and closes. */
#include "ucp/older.h"

/* Only a flush will tell when it has ended. */
static ucs_status_t let_go(ucs_status_ptr_t request)
{
	if (UCS_PTR_IS_PTR(request))
		ucp_request_free(request);
	return UCS_PTR_STATUS(request);
}

ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void *start, size_t length, uint64_t address,
			    ucp_rkey_h rkey, ucp_send_callback_t callback)
{
	ucp_request_param_t param = OLDER(BYTES, callback);

	return ucp_put_nbx(ep, start, length, address, rkey, &param);
}

ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void *start, size_t length, uint64_t address,
			 ucp_rkey_h rkey)
{
	return let_go(ucp_put_nb(ep, start, length, address, rkey, NULL));
}

ucs_status_t ucp_put(ucp_ep_h ep, const void *start, size_t length, uint64_t address,
		     ucp_rkey_h rkey)
{
	return operation_await(ucp_put_nb(ep, start, length, address, rkey, NULL));
}

ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void *start, size_t length, uint64_t address,
			    ucp_rkey_h rkey, ucp_send_callback_t callback)
{
	ucp_request_param_t param = OLDER(BYTES, callback);

	return ucp_get_nbx(ep, start, length, address, rkey, &param);
}

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void *start, size_t length, uint64_t address, ucp_rkey_h rkey)
{
	return let_go(ucp_get_nb(ep, start, length, address, rkey, NULL));
}

ucs_status_t ucp_get(ucp_ep_h ep, void *start, size_t length, uint64_t address, ucp_rkey_h rkey)
{
	return operation_await(ucp_get_nb(ep, start, length, address, rkey, NULL));
}

static ucs_status_ptr_t start_atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value,
				     uint64_t address, ucp_rkey_h rkey,
				     const ucp_request_param_t *param)
{
	uint32_t narrow = value;
	bool is_narrow = param->datatype == ucp_dt_make_contig(sizeof(narrow));

	return ucp_atomic_op_nbx(ep, opcode, is_narrow ? (void *)&narrow : &value, 1, address, rkey,
				 param);
}

ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value, size_t width,
			     uint64_t address, ucp_rkey_h rkey)
{
	static const ucp_atomic_op_t opcodes[] = {
		[UCP_ATOMIC_POST_OP_ADD] = UCP_ATOMIC_OP_ADD,
		[UCP_ATOMIC_POST_OP_AND] = UCP_ATOMIC_OP_AND,
		[UCP_ATOMIC_POST_OP_OR] = UCP_ATOMIC_OP_OR,
		[UCP_ATOMIC_POST_OP_XOR] = UCP_ATOMIC_OP_XOR,
		[UCP_ATOMIC_POST_OP_LAST] = UCP_ATOMIC_OP_LAST,
	};
	ucp_request_param_t param = OLDER(ucp_dt_make_contig(width), NULL);
	ucp_atomic_op_t newer = opcodes[smaller(opcode, UCP_ATOMIC_POST_OP_LAST)];
	ucs_status_t status = let_go(start_atomic(ep, newer, value, address, rkey, &param));

	return status == UCS_INPROGRESS ? UCS_OK : status;
}

ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
				     void *result, size_t width, uint64_t address, ucp_rkey_h rkey,
				     ucp_send_callback_t callback)
{
	static const ucp_atomic_op_t opcodes[] = {
		[UCP_ATOMIC_FETCH_OP_FADD] = UCP_ATOMIC_OP_ADD,
		[UCP_ATOMIC_FETCH_OP_SWAP] = UCP_ATOMIC_OP_SWAP,
		[UCP_ATOMIC_FETCH_OP_CSWAP] = UCP_ATOMIC_OP_CSWAP,
		[UCP_ATOMIC_FETCH_OP_FAND] = UCP_ATOMIC_OP_AND,
		[UCP_ATOMIC_FETCH_OP_FOR] = UCP_ATOMIC_OP_OR,
		[UCP_ATOMIC_FETCH_OP_FXOR] = UCP_ATOMIC_OP_XOR,
		[UCP_ATOMIC_FETCH_OP_LAST] = UCP_ATOMIC_OP_LAST,
	};
	ucp_request_param_t param = OLDER(ucp_dt_make_contig(width), callback);

	param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
	param.reply_buffer = result;
	return start_atomic(ep, opcodes[smaller(opcode, UCP_ATOMIC_FETCH_OP_LAST)], value, address,
			    rkey, &param);
}

ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t value, uint64_t address, ucp_rkey_h rkey)
{
	return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, value, sizeof(value), address, rkey);
}

ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t value, uint64_t address, ucp_rkey_h rkey)
{
	return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, value, sizeof(value), address, rkey);
}

ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t value, uint64_t address, ucp_rkey_h rkey,
			       uint32_t *result)
{
	return operation_await(ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_FADD, value, result,
						   sizeof(*result), address, rkey, NULL));
}

ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t value, uint64_t address, ucp_rkey_h rkey,
			       uint64_t *result)
{
	return operation_await(ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_FADD, value, result,
						   sizeof(*result), address, rkey, NULL));
}

ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t value, uint64_t address, ucp_rkey_h rkey,
			       uint32_t *result)
{
	return operation_await(ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_SWAP, value, result,
						   sizeof(*result), address, rkey, NULL));
}

ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t value, uint64_t address, ucp_rkey_h rkey,
			       uint64_t *result)
{
	return operation_await(ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_SWAP, value, result,
						   sizeof(*result), address, rkey, NULL));
}

ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t address,
				ucp_rkey_h rkey, uint32_t *result)
{
	*result = swap;
	return operation_await(ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, result,
						   sizeof(*result), address, rkey, NULL));
}

ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t address,
				ucp_rkey_h rkey, uint64_t *result)
{
	*result = swap;
	return operation_await(ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, result,
						   sizeof(*result), address, rkey, NULL));
}

ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned int flags, ucp_send_callback_t callback)
{
	ucp_request_param_t param = OLDER(BYTES, callback);

	(void)flags;
	return ucp_ep_flush_nbx(ep, &param);
}

ucs_status_t ucp_ep_flush(ucp_ep_h ep)
{
	return operation_await(ucp_ep_flush_nb(ep, 0, NULL));
}

ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned int flags,
				     ucp_send_callback_t callback)
{
	ucp_request_param_t param = OLDER(BYTES, callback);

	(void)flags;
	return ucp_worker_flush_nbx(worker, &param);
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker)
{
	return operation_await(ucp_worker_flush_nb(worker, 0, NULL));
}

ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned int mode)
{
	ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = mode == UCP_EP_CLOSE_MODE_FORCE ? UCP_EP_CLOSE_FLAG_FORCE : 0,
	};

	return ucp_ep_close_nbx(ep, &param);
}

ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep)
{
	return ucp_ep_close_nb(ep, UCP_EP_CLOSE_MODE_FLUSH);
}

void ucp_ep_destroy(ucp_ep_h ep)
{
	operation_await(ucp_disconnect_nb(ep));
}
