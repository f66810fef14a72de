// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stock UCX, talking to itself, must get the right values. That checks the
 * model's reading of masked atomics and of scattered replies against UCX's.
 */
#include <dlfcn.h>
#include <kselftest_harness.h>
#include <ucp/api/ucp.h>

#include "lab.h"

#define MEMORY 4096

/* Loaded at run time, so that the other tests need not link with UCX. */
static void *library;
#define UCP(function) ((typeof(ucp_##function) *)dlsym(library, "ucp_" #function))

struct loop {
	ucp_worker_h worker;
	ucp_ep_h ep;
	ucp_rkey_h rkey;
	uint64_t *memory;
};

static int map_memory(struct loop *loop, ucp_context_h context)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = loop->memory,
		.length = MEMORY,
	};
	ucp_mem_h handle;
	size_t size;
	void *key;

	return UCP(mem_map)(context, &params, &handle) ||
	       UCP(rkey_pack)(context, handle, &key, &size) ||
	       UCP(ep_rkey_unpack)(loop->ep, key, &loop->rkey);
}

static int open_loop(struct loop *loop)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
	};
	ucp_ep_params_t ep = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_worker_params_t worker = {};
	ucp_address_t *address;
	ucp_context_h context;
	size_t size;

	if (UCP(init_version)(UCP_API_MAJOR, UCP_API_MINOR, &params, NULL, &context) ||
	    UCP(worker_create)(context, &worker, &loop->worker) ||
	    UCP(worker_get_address)(loop->worker, &address, &size))
		return -1;
	ep.address = address;
	return UCP(ep_create)(loop->worker, &ep, &loop->ep) || map_memory(loop, context);
}

/* The harness ends a test that waits for ever. */
static int finish(struct loop *loop, ucs_status_ptr_t request)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request))
		return UCS_PTR_STATUS(request);
	while ((status = UCP(request_check_status)(request)) == UCS_INPROGRESS)
		UCP(worker_progress)(loop->worker);
	UCP(request_free)(request);
	return status;
}

FIXTURE(ucx)
{
	struct loop loop;
	struct lab *lab;
	uint64_t refusals;
};

FIXTURE_VARIANT(ucx)
{
	const char *transports;
	const char *reply_in_cqe;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(ucx, rc) { "rc_x", "64" };
FIXTURE_VARIANT_ADD(ucx, dc) { "dc_x", "64" };
FIXTURE_VARIANT_ADD(ucx, rc_without_scatter) { "rc_x", "0" };
/* clang-format on */

FIXTURE_SETUP(ucx)
{
	static uint64_t memory[MEMORY / sizeof(uint64_t)];

	setenv("UCX_TLS", variant->transports, 1);
	setenv("UCX_IB_TX_INLINE_RESP", variant->reply_in_cqe, 1);
	setenv("UCX_ATOMIC_MODE", "device", 1);
	setenv("UCX_NET_DEVICES", "mlx5_0:1", 1);
	setenv("UCX_WARN_UNUSED_ENV_VARS", "n", 1);
	setenv("UCX_MEM_EVENTS", "n", 1);
	library = dlopen("libucp.so.0", RTLD_NOW | RTLD_GLOBAL);
	ASSERT_NE(NULL, library);

	self->lab = lab_open();
	ASSERT_NE(NULL, self->lab);
	ASSERT_EQ(0, lab_get(self->lab, "refusals", &self->refusals));
	self->loop.memory = memory;
	ASSERT_EQ(0, open_loop(&self->loop));
}

FIXTURE_TEARDOWN(ucx)
{
	uint64_t refusals = 0;

	lab_get(self->lab, "refusals", &refusals);
	EXPECT_EQ(self->refusals, refusals);
	lab_close(self->lab);
}

static uint64_t expected(ucp_atomic_op_t op, uint64_t old, uint64_t operand, uint64_t swap)
{
	switch (op) {
	case UCP_ATOMIC_OP_ADD:
		return old + operand;
	case UCP_ATOMIC_OP_SWAP:
		return operand;
	case UCP_ATOMIC_OP_CSWAP:
		return old == operand ? swap : old;
	case UCP_ATOMIC_OP_AND:
		return old & operand;
	case UCP_ATOMIC_OP_OR:
		return old | operand;
	default:
		return old ^ operand;
	}
}

static bool atomic_works(struct loop *loop, ucp_atomic_op_t op, size_t size, uint64_t operand)
{
	const uint64_t before = 0x8877665544332211, swap = 0x0f1e2d3c4b5a6978;
	uint64_t mask = UINT64_MAX >> (64 - 8 * size);
	uint64_t after = expected(op, before & mask, operand & mask, swap);
	uint64_t reply = swap & mask;
	ucp_request_param_t params = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
		.datatype = ucp_dt_make_contig(size),
		.reply_buffer = &reply,
	};

	*loop->memory = before;
	if (finish(loop, UCP(atomic_op_nbx)(loop->ep, op, &operand, 1, (uintptr_t)loop->memory,
					    loop->rkey, &params)))
		return false;
	return reply == (before & mask) && *loop->memory == ((before & ~mask) | (after & mask));
}

static bool put_and_get_work(struct loop *loop, size_t size)
{
	uintptr_t remote = (uintptr_t)loop->memory;
	uint8_t out[MEMORY], in[MEMORY] = {};
	ucp_request_param_t params = {};

	for (size_t i = 0; i < size; i++)
		out[i] = size + i * 7;
	return !finish(loop, UCP(put_nbx)(loop->ep, out, size, remote, loop->rkey, &params)) &&
	       !finish(loop, UCP(ep_flush_nbx)(loop->ep, &params)) &&
	       !finish(loop, UCP(get_nbx)(loop->ep, in, size, remote, loop->rkey, &params)) &&
	       !memcmp(out, loop->memory, size) && !memcmp(out, in, size);
}

/* One test for each variant, because UCX takes seconds to start. */
TEST_F(ucx, values)
{
	static const size_t sizes[] = { 1, 32, 33, 64, 65, 300, MEMORY };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		EXPECT_TRUE(put_and_get_work(&self->loop, sizes[i]));

	for (ucp_atomic_op_t op = 0; op < UCP_ATOMIC_OP_LAST; op++) {
		for (size_t size = 4; size <= 8; size += 4) {
			/* The first matches the old value; the second carries. */
			EXPECT_TRUE(atomic_works(&self->loop, op, size, 0x8877665544332211));
			EXPECT_TRUE(atomic_works(&self->loop, op, size, 0xf0e1d2c3f4e5f6f7));
		}
	}
}

TEST_HARNESS_MAIN
