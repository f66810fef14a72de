// SPDX-License-Identifier: BSD-2-Clause
#include "ucp/operation.h"

static void make_area(void *area, void *arg)
{
	struct operation *operation = area;
	struct ucp_worker *worker = arg;

	*operation = (struct operation) { .worker = worker };
	if (worker->context->init_area)
		worker->context->init_area(operation + 1);
}

static void clean_area(void *area, void *arg)
{
	const struct ucp_worker *worker = arg;

	if (worker->context->clean_area)
		worker->context->clean_area((struct operation *)area + 1);
}

int operations_prepare(struct ucp_worker *worker)
{
	struct ucp_context *context = worker->context;
	size_t area = sizeof(struct operation) + smaller(context->area_size, SIZE_MAX / 2);

	if (!context->inner_size)
		context->inner_size = ucx1_request_size(worker->inner);
	return ucx1_worker_set_request_area(worker->inner, area, make_area, clean_area, worker);
}

/* Leaves the status in *@status. NULL if there is no callback to run. */
static struct operation *settle(struct ucx1_request *request, int result, void *own,
				ucs_status_t *status)
{
	struct operation *operation = own ?: ucx1_request_area(request);
	bool closing = operation->worker->closing;

	if (unlikely(operation->staging)) {
		size_t received = closing ? 0 :
					    bytes_received(result, ucx1_request_result(request));

		operation->error = staging_close(operation->staging, received);
		operation->staging = NULL;
	}
	*status = operation->error ?: to_status(result);
	return operation->callback.send && !closing ? operation : NULL;
}

void finish_send(struct ucx1_request *request, int result, void *own)
{
	ucs_status_t status;
	struct operation *operation = settle(request, result, own, &status);

	if (operation)
		operation->callback.send(operation + 1, status, operation->user_data);
}

static ucp_tag_recv_info_t tag_info(const struct operation *operation)
{
	struct ucx1_result result = ucx1_request_result(operation->request);

	return (ucp_tag_recv_info_t) { result.tag, result.message_length };
}

void finish_tag_receive(struct ucx1_request *request, int result, void *own)
{
	ucs_status_t status;
	struct operation *operation = settle(request, result, own, &status);
	ucp_tag_recv_info_t info;

	if (!operation)
		return;
	info = tag_info(operation);
	operation->callback.recv(operation + 1, status, &info, operation->user_data);
}

static size_t data_length(const struct operation *operation)
{
	return operation->copied ?: ucx1_request_result(operation->request).length;
}

void finish_data_receive(struct ucx1_request *request, int result, void *own)
{
	ucs_status_t status;
	struct operation *operation = settle(request, result, own, &status);

	if (operation)
		operation->callback.recv_stream(operation + 1, status, data_length(operation),
						operation->user_data);
}

static struct operation *operation_of(void *handle)
{
	return (struct operation *)handle - 1;
}

static HOT_INLINE ucs_status_t status_of(const struct operation *operation)
{
	int result = operation->request ? ucx1_request_status(operation->request) : 0;

	return result && (result > 0 || !operation->error) ? to_status(result) : operation->error;
}

static OUT_OF_LINE ucs_status_t status_in_turn(const struct operation *operation)
{
	TAKE_TURN(operation->worker);

	return status_of(operation);
}

FLATTEN ucs_status_t ucp_request_check_status(void *handle)
{
	const struct operation *operation = operation_of(handle);

	return unlikely(operation->worker->shared) ? status_in_turn(operation) :
						     status_of(operation);
}

ucs_status_t ucp_tag_recv_request_test(void *handle, ucp_tag_recv_info_t *info)
{
	ucs_status_t status = ucp_request_check_status(handle);

	if (status != UCS_INPROGRESS && info)
		*info = tag_info(operation_of(handle));
	return status;
}

ucs_status_t ucp_stream_recv_request_test(void *handle, size_t *length)
{
	ucs_status_t status = ucp_request_check_status(handle);

	if (status != UCS_INPROGRESS)
		*length = data_length(operation_of(handle));
	return status;
}

ucs_status_t ucp_request_query(void *handle, ucp_request_attr_t *attr)
{
	const struct operation *operation = operation_of(handle);

	TAKE_TURN(operation->worker);
	struct ucx1_request_info info = { .size = sizeof(info) };
	ucs_status_t status = checked(ucx1_request_query(operation->request, &info),
				      "querying a request");

	if (status)
		return status;
	if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING) {
		if (!(attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE))
			return refuse(UCS_ERR_INVALID_PARAM, "debug_string comes without its size");
		snprintf(attr->debug_string, attr->debug_string_size, "%s", info.description);
	}
	if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_STATUS)
		attr->status = ucp_request_check_status(handle);
	if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_MEM_TYPE)
		attr->mem_type = UCS_MEMORY_TYPE_HOST;
	return UCS_OK;
}

void ucp_request_cancel(ucp_worker_h worker, void *handle)
{
	TAKE_TURN(worker);
	struct operation *operation = operation_of(handle);

	/* The program may free a receive as soon as this returns. */
	if (ucx1_request_withdraw(operation->request))
		ucx1_request_cancel(operation->request);
	else
		finish_tag_receive(operation->request, -ECANCELED, operation);
}

/* Unlike ucp_request_free(), it lets the callback run. */
void ucp_request_release(void *handle)
{
	const struct operation *operation = operation_of(handle);

	TAKE_TURN(operation->worker);

	ucx1_request_release(operation->request, 0);
}

static HOT_INLINE void free_operation(struct operation *operation)
{
	operation->callback.send = NULL;
	ucx1_request_release(operation->request, operation->staging ? 0 : UCX1_NO_CALLBACK);
}

static OUT_OF_LINE void free_in_turn(struct operation *operation)
{
	TAKE_TURN(operation->worker);

	free_operation(operation);
}

FLATTEN void ucp_request_free(void *handle)
{
	struct operation *operation = operation_of(handle);

	if (unlikely(operation->worker->shared))
		free_in_turn(operation);
	else
		free_operation(operation);
}

/* UCX 1.13 has none to give either. */
void *ucp_request_alloc(ucp_worker_h worker)
{
	(void)worker;
	return NULL;
}

static int progress_once(struct ucp_worker *worker)
{
	TAKE_TURN(worker);

	return ucx1_worker_progress(worker->inner);
}

/* Takes what a call has returned, and makes progress until that has ended. */
ucs_status_t operation_await(ucs_status_ptr_t handle)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(handle))
		return UCS_PTR_RAW_STATUS(handle);

	while ((status = ucp_request_check_status(handle)) == UCS_INPROGRESS) {
		if (progress_once(operation_of(handle)->worker) == -EDEADLK) {
			status = refuse(UCS_ERR_BUSY, "a callback has made a blocking call");
			break;
		}
	}
	ucp_request_free(handle);
	return status;
}
