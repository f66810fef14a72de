// SPDX-License-Identifier: BSD-2-Clause
/* The operations of stream.h, in UCP. ../ucx1/duet.c is its twin. */
#include "bench/stream.h"
#include "subject.h"

#define TAG 7

static const ucp_request_param_t no_options;
static struct pair pair;
static void *sending, *receiving;

void duet_open(void)
{
	pair_open(&pair, UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64);
	pair_expose(&pair, &stream_word);
	pair_finish(&pair, ucp_ep_flush_nbx(pair.ep, &no_options));
}

static inline void *started(void *request)
{
	if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), "starting an operation");
	return request;
}

void duet_tagged(size_t length)
{
	receiving = started(ucp_tag_recv_nbx(pair.receiver, stream_sink, length, TAG, UINT64_MAX,
					     &no_options));
	sending = started(ucp_tag_send_nbx(pair.ep, stream_source, length, TAG, &no_options));
}

void duet_put(size_t length)
{
	sending = started(ucp_put_nbx(pair.ep, stream_source, length, (uintptr_t)&stream_word,
				      pair.rkey, &no_options));
}

void duet_get(size_t length)
{
	sending = started(ucp_get_nbx(pair.ep, stream_sink, length, (uintptr_t)&stream_word,
				      pair.rkey, &no_options));
}

void duet_fetch_add(size_t length)
{
	static const uint64_t one = 1;
	static const ucp_request_param_t with_reply = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
		.datatype = ucp_dt_make_contig(sizeof(one)),
		.reply_buffer = stream_sink,
	};

	sending = started(ucp_atomic_op_nbx(pair.ep, UCP_ATOMIC_OP_ADD, &one, 1,
					    (uintptr_t)&stream_word, pair.rkey, &with_reply));
}

void duet_progress(size_t length)
{
	ucp_worker_progress(pair.receiver);
	ucp_worker_progress(pair.sender);
}

static inline void collect(void **request)
{
	ucs_status_t status = ucp_request_check_status(*request);

	if (status) {
		check(status, "an operation");
		duet_busy = true;
		return;
	}
	ucp_request_free(*request);
	*request = NULL;
}

void duet_collect(size_t length)
{
	duet_busy = false;
	if (receiving)
		collect(&receiving);
	if (sending)
		collect(&sending);
}
