// SPDX-License-Identifier: BSD-2-Clause
/* The older forms of sends and receives. */
#include "ucp/older.h"

static ucp_request_param_t with_request(ucp_datatype_t datatype, void *request)
{
	ucp_request_param_t param = OLDER(datatype, NULL);

	param.op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST;
	param.request = request;
	return param;
}

static ucp_request_param_t with_flags(ucp_request_param_t param, unsigned int flags)
{
	param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
	param.flags = flags;
	return param;
}

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void *start, size_t count,
				 ucp_datatype_t datatype, ucp_tag_t tag,
				 ucp_send_callback_t callback)
{
	ucp_request_param_t param = OLDER(datatype, callback);

	return ucp_tag_send_nbx(ep, start, count, tag, &param);
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void *start, size_t count, ucp_datatype_t datatype,
			      ucp_tag_t tag, void *request)
{
	ucp_request_param_t param = with_request(datatype, request);
	ucs_status_ptr_t result = ucp_tag_send_nbx(ep, start, count, tag, &param);

	return UCS_PTR_STATUS(result);
}

ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void *start, size_t count,
				      ucp_datatype_t datatype, ucp_tag_t tag,
				      ucp_send_callback_t callback)
{
	ucp_request_param_t param = OLDER(datatype, callback);

	return ucp_tag_send_sync_nbx(ep, start, count, tag, &param);
}

ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void *start, size_t count,
				 ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t mask,
				 ucp_tag_recv_callback_t callback)
{
	ucp_request_param_t param = OLDER(datatype, callback);

	return ucp_tag_recv_nbx(worker, start, count, tag, mask, &param);
}

ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void *start, size_t count,
			      ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t mask, void *request)
{
	ucp_request_param_t param = with_request(datatype, request);
	ucs_status_ptr_t result = ucp_tag_recv_nbx(worker, start, count, tag, mask, &param);

	return UCS_PTR_IS_ERR(result) ? UCS_PTR_RAW_STATUS(result) : UCS_OK;
}

ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void *start, size_t count,
				     ucp_datatype_t datatype, ucp_tag_message_h message,
				     ucp_tag_recv_callback_t callback)
{
	ucp_request_param_t param = OLDER(datatype, callback);

	return ucp_tag_msg_recv_nbx(worker, start, count, message, &param);
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *start, size_t count,
				    ucp_datatype_t datatype, ucp_send_callback_t callback,
				    unsigned int flags)
{
	ucp_request_param_t param = with_flags(OLDER(datatype, callback), flags);

	return ucp_stream_send_nbx(ep, start, count, &param);
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *start, size_t count, ucp_datatype_t datatype,
				    ucp_stream_recv_callback_t callback, size_t *length,
				    unsigned int flags)
{
	ucp_request_param_t param = with_flags(OLDER(datatype, callback), flags);

	return ucp_stream_recv_nbx(ep, start, count, length, &param);
}

/* Its handlers take only whole messages, and in the order in which they were sent. */
ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *start, size_t count,
				ucp_datatype_t datatype, ucp_send_callback_t callback,
				unsigned int flags)
{
	ucp_request_param_t param = with_flags(OLDER(datatype, callback),
					       flags | UCP_AM_SEND_FLAG_EAGER);

	return ucp_am_send_nbx(ep, id, NULL, 0, start, count, &param);
}

int ucp_request_is_completed(void *request)
{
	return ucp_request_check_status(request) != UCS_INPROGRESS;
}

ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info)
{
	return ucp_tag_recv_request_test(request, info);
}
