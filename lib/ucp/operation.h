/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * UCP's requests. One is a request of libucx1, a struct operation, and then the
 * program's area, whose address is the handle.
 */
#ifndef UCX1_UCP_OPERATION_H
#define UCX1_UCP_OPERATION_H

#include "ucp/log.h"
#include "ucp/staging.h"

#define REQUEST_ALIGNMENT 16

struct operation {
	struct ucx1_request *request; /* NULL if the program's own memory never came into use */
	ucs_status_t error; /* of this layer */
	struct ucp_worker *worker;
	struct staging *staging; /* NULL between uses */

	typeof(((ucp_request_param_t *)NULL)->cb) callback;
	void *user_data;
	size_t copied; /* by this layer, for a stream or an active message */
	struct ucx1_completion completion;
	uint64_t padding;
};

_Static_assert(sizeof(struct operation) % REQUEST_ALIGNMENT == 0, "the program's area is aligned");

/* One for each type of UCP's callbacks. */
typedef void finisher(struct ucx1_request *request, int result, void *own);
void finish_send(struct ucx1_request *request, int result, void *own);
void finish_tag_receive(struct ucx1_request *request, int result, void *own);
void finish_data_receive(struct ucx1_request *request, int result, void *own);

int operations_prepare(struct ucp_worker *worker);
ucs_status_t operation_await(ucs_status_ptr_t handle);

/* What a program puts before the handle of a request in its own memory. */
static inline size_t operation_size(const struct ucp_context *context)
{
	return REQUEST_ALIGNMENT + context->inner_size + sizeof(struct operation);
}

/* Whether a call needs nothing of this layer but perhaps a callback. */
static HOT_INLINE bool is_plain_call(const ucp_request_param_t *param, uint32_t unusual)
{
	unusual |= UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_MEMORY_TYPE |
		   UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
	return !(param->op_attr_mask & unusual);
}

static HOT_INLINE bool has_callback(const ucp_request_param_t *param)
{
	return param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK;
}

/* Callbacks run only in progress, so this is in time after the call that made @request. */
static HOT_INLINE void *operation_hand_over(struct operation *operation,
					    struct ucx1_request *request,
					    const ucp_request_param_t *param)
{
	operation->request = request;
	operation->error = UCS_OK;
	if (has_callback(param)) {
		operation->callback = param->cb;
		operation->user_data = param->op_attr_mask & UCP_OP_ATTR_FIELD_USER_DATA ?
					       param->user_data :
					       NULL;
	} else {
		operation->callback.send = NULL;
	}
	return operation + 1;
}

#endif
