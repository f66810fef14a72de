/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting a WQE. An operation builds only its body; the control segment and a
 * DC address vector are added here, so RC and DC share every builder.
 */
#ifndef UCX1_TRANSPORT_POST_H
#define UCX1_TRANSPORT_POST_H

#include "transport/channel.h"
#include "transport/dci.h"

struct post {
	uint8_t *body;
	struct parked *parked; /* where the body is, while the endpoint connects */
	struct op *op; /* NULL if nothing needs doing at the end */
};

int post_probe(struct ucx1_ep *ep);
int post_begin(struct ucx1_ep *ep, struct post *post);
int post_begin_remote(struct ucx1_ep *ep, struct post *post, const struct ucx1_rkey *rkey);
int post_add_op(struct ucx1_ep *ep, struct post *post, enum op_kind kind,
		struct ucx1_completion *completion);
int post_add_buffer(struct ucx1_ep *ep, struct post *post, struct bounce_pool *pool,
		    enum op_kind kind, struct ucx1_completion *completion);
int post_abandon(struct ucx1_ep *ep, struct post *post, int err);
void post_end(struct ucx1_ep *ep, struct post *post, const uint8_t *end,
	      struct wqe_control control);
int post_replay(struct ucx1_ep *ep);

/* The channel, if a WQE without an operation may go with no further thought. */
static HOT_INLINE struct channel *post_fast_channel(struct ucx1_ep *ep)
{
	struct channel *channel = ep->fast;

	if (unlikely(!channel))
		return dci_borrow_quickly(ep);
	return likely((int32_t)(channel->sq.head - channel->fast_end) < 0) ? channel : NULL;
}

/* Writes the address vector, if there is one, and returns where the body goes. */
static HOT_INLINE uint8_t *post_body(const struct ucx1_ep *ep, uint8_t *wqe)
{
	uint8_t *at = wqe + WQE_SEGMENT;

	if (!ep->vector_segments)
		return at;
	memcpy(at, ep->vector, WQE_SEGMENT);
	if (likely(ep->vector_segments == 1))
		return at + WQE_SEGMENT;
	memcpy(at + WQE_SEGMENT, ep->worker->paths[ep->path]->vector + WQE_SEGMENT,
	       UCX1_VECTOR_SIZE - WQE_SEGMENT);
	return at + UCX1_VECTOR_SIZE;
}

/* The worker counts only the other forms. Short ones are what those leave of these sums. */
static HOT_INLINE void ep_count_message(struct ucx1_ep *ep, size_t bytes)
{
	ep->messages++;
	ep->bytes += bytes;
}

static HOT_INLINE void ep_count_remote(struct ucx1_ep *ep, size_t bytes)
{
	ep->remote_operations++;
	ep->bytes += bytes;
}

#endif
