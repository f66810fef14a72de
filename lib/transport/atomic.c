// SPDX-License-Identifier: BSD-2-Clause
/* Every atomic, in terms of the adapter's fetch-and-add and compare-and-swap. */
#include "transport/atomic.h"
#include "transport/memory.h"
#include "transport/op.h"
#include "transport/post.h"

#define ALL_BITS UINT64_MAX

static bool is_masked(const struct ucx1_atomic *atomic)
{
	return atomic->width != sizeof(uint64_t) ||
	       (atomic->op != UCX1_ATOMIC_ADD && atomic->op != UCX1_ATOMIC_COMPARE_SWAP);
}

static uint32_t opcode_of(const struct ucx1_atomic *atomic)
{
	bool adds = atomic->op == UCX1_ATOMIC_ADD || atomic->op == UCX1_ATOMIC_XOR;

	if (!is_masked(atomic))
		return adds ? MLX5_OPCODE_ATOMIC_FA : MLX5_OPCODE_ATOMIC_CS;
	return wqe_masked_opcode(adds ? MLX5_OPCODE_ATOMIC_MASKED_FA : MLX5_OPCODE_ATOMIC_MASKED_CS,
				 atomic->width);
}

static uint8_t *add_operands(uint8_t *at, const struct ucx1_atomic *atomic)
{
	uint64_t value = atomic->value;
	uint32_t width = atomic->width;

	switch (atomic->op) {
	case UCX1_ATOMIC_ADD:
		return wqe_add_fetch_add(at, width, value, 0);
	case UCX1_ATOMIC_XOR:
		/* An addition in which no bit carries. */
		return wqe_add_fetch_add(at, width, value, ALL_BITS);
	case UCX1_ATOMIC_AND:
		return wqe_add_masked_swap(at, width, value, 0, ~value, 0);
	case UCX1_ATOMIC_OR:
		return wqe_add_masked_swap(at, width, value, 0, value, 0);
	case UCX1_ATOMIC_SWAP:
		return wqe_add_masked_swap(at, width, value, 0, ALL_BITS, 0);
	default:
		if (!is_masked(atomic))
			return wqe_add_compare_swap(at, value, atomic->compare);
		return wqe_add_masked_swap(at, width, value, atomic->compare, ALL_BITS, ALL_BITS);
	}
}

int atomic_check(const struct ucx1_ep *ep, const struct ucx1_atomic *atomic, uint64_t address,
		 const struct ucx1_rkey *rkey)
{
	const struct ucx1_ioc_query_port *port = &ep->worker->device.port;

	if (!atomic)
		return fail_null("atomic");
	if (atomic->op > UCX1_ATOMIC_COMPARE_SWAP)
		return fail(-EINVAL, "%u is no UCX1_ATOMIC_* operation", atomic->op);
	if (atomic->width != sizeof(uint32_t) && atomic->width != sizeof(uint64_t))
		return fail(-EINVAL, "an atomic's width is 4 or 8, not %u", atomic->width);
	if (address & (atomic->width - 1))
		return fail(-EINVAL, "an atomic's address must be aligned to its width of %u",
			    atomic->width);
	if (!(port->out_caps & (is_masked(atomic) ? UCX1_CAP_MASKED_ATOMIC : UCX1_CAP_ATOMIC)))
		return fail(-EOPNOTSUPP, "%s lacks this atomic", port->out_device);
	if (ep->peer_rail)
		return fail(-EOPNOTSUPP,
			    "atomics go to the peer's first rail, but this endpoint leads to rail %u; see device",
			    ep->peer_rail);
	return rkey_check(rkey, ep, address, atomic->width, UCX1_MEM_REMOTE_ATOMIC);
}

static enum op_kind reply_kind(const struct ucx1_worker *worker, uint32_t width)
{
	return width == sizeof(uint64_t) &&
			       (worker->device.port.out_caps & UCX1_CAP_ATOMIC64_HOST_ORDER) ?
		       OP_ATOMIC :
		       OP_ATOMIC_SWAPPED;
}

/* Whether atomic_post_fetch() may take it: a plain fetching atomic with nothing in its way. */
bool atomic_can_fetch(const struct ucx1_ep *ep, const struct ucx1_atomic *atomic,
		      struct ucx1_remote at)
{
	return ep && atomic && post_held_channel(ep) && atomic->result && !is_masked(atomic) &&
	       !(at.address % sizeof(uint64_t)) && !ep->peer_rail &&
	       (ep->worker->device.port.out_caps & UCX1_CAP_ATOMIC) &&
	       rkey_allows(at.rkey, ep, at.address, sizeof(uint64_t), UCX1_MEM_REMOTE_ATOMIC) &&
	       post_has_spares(ep->worker, &ep->worker->results);
}

void atomic_post_fetch(struct ucx1_ep *ep, const struct ucx1_atomic *atomic, struct ucx1_remote at,
		       struct ucx1_completion *completion)
{
	struct ucx1_worker *worker = ep->worker;
	bool adds = atomic->op == UCX1_ATOMIC_ADD;
	struct wqe_control control = { .opcode = adds ? MLX5_OPCODE_ATOMIC_FA :
							MLX5_OPCODE_ATOMIC_CS };
	struct op *op = post_take_op(ep, &worker->results, reply_kind(worker, sizeof(uint64_t)),
				     completion);
	uint8_t *end = wqe_add_remote(post_held_body(ep), at.address, at.rkey->keys[0].key);

	op->result = atomic->result;
	op->length = sizeof(uint64_t);
	op_started(op);
	worker->info.atomics++;
	ep_count_remote(ep, sizeof(uint64_t));
	end = wqe_add_compare_swap(end, atomic->value, adds ? 0 : atomic->compare);
	end = wqe_add_buffer(end, op->buffer->data, sizeof(uint64_t), op->buffer->key);
	post_on_held(ep, end, control, op);
}

EXPORT int ucx1_atomic(struct ucx1_ep *ep, const struct ucx1_atomic *atomic, uint64_t address,
		       const struct ucx1_rkey *rkey, struct ucx1_completion *completion)
{
	WORKER_GUARD(ep_worker(ep));
	struct ucx1_worker *worker;
	struct post post;
	uint8_t *at;
	int err = ep_check(ep) ?: atomic_check(ep, atomic, address, rkey);

	if (!err)
		err = post_begin_remote(ep, &post);
	if (err)
		return err;

	worker = ep->worker;
	at = add_operands(wqe_add_remote(post.body, address, rkey->keys[0].key), atomic);
	if (atomic->result) {
		err = post_add_buffer(ep, &post, &worker->results,
				      reply_kind(worker, atomic->width), completion);
		if (err)
			return err;
		post.op->result = atomic->result;
		post.op->length = atomic->width;
		at = wqe_add_buffer(at, post.op->buffer->data, atomic->width, post.op->buffer->key);
	} else {
		err = completion ? post_add_op(ep, &post, OP_PLAIN, completion) : 0;
		if (err)
			return err;
		at = wqe_add_buffer(at, worker->scratch, atomic->width, worker->scratch_key);
	}

	post_end(ep, &post, at, (struct wqe_control) { .opcode = opcode_of(atomic) });
	worker->info.atomics++;
	ep_count_remote(ep, atomic->width);
	return atomic->result || completion ? op_started(post.op) : 0;
}
