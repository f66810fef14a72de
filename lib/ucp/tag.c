// SPDX-License-Identifier: BSD-2-Clause
/* Tagged messages. */
#include "ucp/submission.h"

static OUT_OF_LINE ucs_status_ptr_t send_tagged(struct ucp_ep *ep, const void *start, size_t count,
						ucp_tag_t tag, const ucp_request_param_t *param,
						uint32_t flags)
{
	TAKE_TURN(ep->worker);
	struct submission send;
	ucs_status_t status = submission_begin_send(&send, ep, start, count, param);

	if (status)
		return submission_refuse(&send, status);
	send.options.flags |= flags;
	return submission_end(&send, ucx1_tag_send(ep->inner, send.buffer.start, send.buffer.length,
						   tag, &send.options, &send.request));
}

FLATTEN ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *start, size_t count,
					  ucp_tag_t tag, const ucp_request_param_t *param)
{
	TAKE_TURN(ep->worker);
	struct ucx1_request_options options = plain_options(param, finish_send, 0);
	struct ucx1_request *request;
	size_t length;
	int result;

	if (unlikely(!is_plain_send(param, count, &length)))
		return send_tagged(ep, start, count, tag, param, 0);
	result = ucx1_tag_send(ep->inner, start, length, tag, &options, &request);
	return plain_send_end(ep, result, &request, param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *start, size_t count, ucp_tag_t tag,
				       const ucp_request_param_t *param)
{
	return send_tagged(ep, start, count, tag, param, UCX1_SYNC);
}

static ucs_status_ptr_t end_receive(struct submission *receive, int result)
{
	const ucp_request_param_t *param = receive->param;
	struct ucx1_result outcome;
	ucs_status_t status;

	if (!must_end_at_once(param))
		return submission_end(receive, result);
	status = submission_end_at_once(receive, result, &outcome);
	if (param->op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO)
		*param->recv_info.tag_info = (ucp_tag_recv_info_t) { outcome.tag,
								     outcome.message_length };
	return UCS_STATUS_PTR(status);
}

static OUT_OF_LINE ucs_status_ptr_t receive_tagged(struct ucp_worker *worker, void *start,
						   size_t count, ucp_tag_t tag, ucp_tag_t mask,
						   const ucp_request_param_t *param)
{
	TAKE_TURN(worker);
	struct ucx1_match match = { tag, mask };
	struct ucx1_incoming *message;
	struct submission receive;
	ucs_status_t status;

	submission_begin(&receive, worker, param, finish_tag_receive);
	if (must_end_at_once(param) &&
	    (ucx1_tag_probe(worker->inner, match, 0, &message) || !message->whole))
		return submission_refuse(&receive, UCS_ERR_NO_RESOURCE);
	status = submission_add_target(&receive, start, count);
	if (status)
		return submission_refuse(&receive, status);
	return end_receive(&receive, ucx1_tag_receive(worker->inner, receive.buffer.start,
						      receive.buffer.length, match,
						      &receive.options, &receive.request));
}

FLATTEN ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *start, size_t count,
					  ucp_tag_t tag, ucp_tag_t mask,
					  const ucp_request_param_t *param)
{
	TAKE_TURN(worker);
	static const struct ucx1_request_options with_callback = {
		.size = sizeof(with_callback),
		.done = finish_tag_receive,
	};
	struct ucx1_match match = { tag, mask };
	struct ucx1_request *request;
	size_t length;
	int result;

	if (unlikely(!is_plain_call(param, 0) || !start ||
		     !contiguous_length(param, count, &length)))
		return receive_tagged(worker, start, count, tag, mask, param);

	/* Each call is inlined with options that the compiler knows. */
	if (has_callback(param))
		result = ucx1_tag_receive(worker->inner, start, length, match, &with_callback,
					  &request);
	else
		result = ucx1_tag_receive(worker->inner, start, length, match, NULL, &request);
	if (unlikely(result < 0))
		return UCS_STATUS_PTR(checked(result, "posting a receive"));
	return operation_hand_over(ucx1_request_area(request), request, param);
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask, int remove,
				   ucp_tag_recv_info_t *info)
{
	TAKE_TURN(worker);
	struct ucx1_incoming *message;

	if (ucx1_tag_probe(worker->inner, (struct ucx1_match) { tag, mask }, remove, &message))
		return NULL;
	*info = (ucp_tag_recv_info_t) { message->tag, message->length };
	return (ucp_tag_message_h)message;
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *start, size_t count,
				      ucp_tag_message_h handle, const ucp_request_param_t *param)
{
	TAKE_TURN(worker);
	struct ucx1_incoming *message = (struct ucx1_incoming *)handle;
	struct submission receive;
	ucs_status_t status;

	submission_begin(&receive, worker, param, finish_tag_receive);
	if (must_end_at_once(param) && !(message && message->whole))
		return submission_refuse(&receive, UCS_ERR_NO_RESOURCE);
	status = submission_add_target(&receive, start, count);
	if (status)
		return submission_refuse(&receive, status);
	return end_receive(&receive, ucx1_incoming_receive(message, receive.buffer.start,
							   receive.buffer.length, &receive.options,
							   &receive.request));
}
