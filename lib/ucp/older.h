/* SPDX-License-Identifier: BSD-2-Clause */
/* UCP's older calls are each a newer one with fixed parameters. */
#ifndef UCX1_UCP_OLDER_H
#define UCX1_UCP_OLDER_H

#include "ucp/operation.h"

#define BYTES ucp_dt_make_contig(1)

/* An older callback lacks only the last argument, which UCX passes to it too. */
#define OLDER(datatype, callback) older_param(datatype, (void (*)(void))(callback))

static HOT_INLINE ucp_request_param_t older_param(ucp_datatype_t datatype, void (*callback)(void))
{
	return (ucp_request_param_t) {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
				(callback ? UCP_OP_ATTR_FIELD_CALLBACK : 0),
		.cb.send = (ucp_send_nbx_callback_t)callback,
		.datatype = datatype,
	};
}

#endif
