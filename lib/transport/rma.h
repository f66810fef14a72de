/* SPDX-License-Identifier: BSD-2-Clause */
/* The put of one word and the small get, for callers that inline them. */
#ifndef UCX1_TRANSPORT_RMA_H
#define UCX1_TRANSPORT_RMA_H

#include "transport/memory.h"
#include "transport/post.h"

static HOT_INLINE bool put_takes_word(const struct ucx1_ep *ep, const void *data, size_t length,
				      uint64_t address, const struct ucx1_rkey *rkey)
{
	return post_takes_word(ep, data, length) && likely(rkey) && likely(!ep->peer_rail) &&
	       likely(rkey->keys[0].owner == ep->peer_life) &&
	       likely(range_holds(rkey->address, rkey->keys[0].writable, address, length));
}

static HOT_INLINE int put_word(struct ucx1_ep *ep, const void *data, uint64_t address,
			       const struct ucx1_rkey *rkey)
{
	struct word_wqe wqe = word_put(word_at(data), address, rkey->keys[0].key);

	ep->unconfirmed = true;
	ep_count_remote(ep, sizeof(uint64_t));
	post_word(ep, wqe);
	return 0;
}

static HOT_INLINE bool get_is_small(const struct ucx1_ep *ep, const void *data, size_t length,
				    uint64_t address, const struct ucx1_rkey *rkey)
{
	const struct ucx1_worker *worker = ep_worker(ep);

	return ep && data && post_held_channel(ep) && length - 1 < worker->results.size &&
	       rkey_allows(rkey, ep, address, length, UCX1_MEM_REMOTE_READ) &&
	       post_has_spares(worker, &worker->results) && waitq_empty(&worker->read_waiters) &&
	       worker->info.reading + length <= worker->options.read_budget;
}

static HOT_INLINE void get_small(struct ucx1_ep *ep, void *data, size_t length,
				 struct ucx1_remote from, struct ucx1_completion *completion)
{
	struct ucx1_worker *worker = ep->worker;
	struct op *op = post_take_op(ep, &worker->results, OP_GET, completion);
	uint8_t *at = post_held_body(ep);

	op->result = data;
	op->length = length;
	op_started(op);
	worker->info.reading += length;
	worker->info.get_copy++;
	ep_count_remote(ep, length);
	at = wqe_add_remote(at, from.address, from.rkey->keys[ep->peer_rail].key);
	at = wqe_add_buffer(at, op->buffer->data, length, op->buffer->key);
	post_on_held(ep, at, (struct wqe_control) { .opcode = MLX5_OPCODE_RDMA_READ }, op);
}

#endif
