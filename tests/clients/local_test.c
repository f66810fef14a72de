// SPDX-License-Identifier: GPL-2.0-only
/* UCP within a host: what chooses shared memory, and what only that can do. */
#include <kselftest_harness.h>

#include "peers.h"

/* The runner turns it off for the other programs. */
static void allow_shared_memory(const char *transports)
{
	unsetenv("UCX1_SHM");
	if (transports)
		setenv("UCX_TLS", transports, 1);
}

FIXTURE(tls) {};

/* clang-format off */
FIXTURE_VARIANT(tls)
{
	const char *value;
	bool shares;
	bool needs_adapter;
};

FIXTURE_VARIANT_ADD(tls, blank) { "", true };
FIXTURE_VARIANT_ADD(tls, sm_self) { "sm,self", true };
FIXTURE_VARIANT_ADD(tls, posix) { "posix", true };
FIXTURE_VARIANT_ADD(tls, sysv) { "sysv,cma", true };
FIXTURE_VARIANT_ADD(tls, shm) { "shm,tcp", true };
FIXTURE_VARIANT_ADD(tls, not_ib) { "^ib", true };
FIXTURE_VARIANT_ADD(tls, rc_sm) { "rc,sm", true };
FIXTURE_VARIANT_ADD(tls, rc_self) { "rc,self", false, true };
FIXTURE_VARIANT_ADD(tls, not_sm) { "^sm", false, true };
/* clang-format on */

FIXTURE_SETUP(tls)
{
	allow_shared_memory(variant->value);
}

FIXTURE_TEARDOWN(tls)
{
}

TEST_F(tls, chooses_the_transport)
{
	const ucp_params_t tags = { UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_TAG };
	ucp_context_h context;
	struct pair pair;

	if (variant->needs_adapter && !has_module()) {
		capture_log();
		CHECK_EQ(UCS_ERR_NO_DEVICE, ucp_init(&tags, NULL, &context));
		EXPECT_NE(NULL, strstr(captured_log(), "modprobe ucx1"));
		return;
	}
	if (variant->needs_adapter && !is_in_guest())
		SKIP(return, "needs the lab's adapter");
	pair = pair_open(0);
	exchange(pair.ep, pair.to, 8);
	exchange(pair.ep, pair.to, LONG_BYTES);
	EXPECT_EQ(variant->shares, has_sent_in_shared_memory(pair.from));
}

TEST(a_worker_talks_to_itself)
{
	static const size_t lengths[] = { 0, 8, 5000, 9000, LONG_BYTES };
	ucp_worker_h worker;
	ucp_ep_h ep;

	allow_shared_memory("self");
	worker = worker_open(context_open(0), UCS_THREAD_MODE_SINGLE);
	ep = ep_open(worker, address_of(worker), NULL);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		exchange(ep, worker, lengths[i]);
	EXPECT_TRUE(has_sent_in_shared_memory(worker));
}

FIXTURE(memory)
{
	struct pair pair;
	uint8_t *bytes;
	size_t length;
	void *packed;
	ucp_rkey_h rkey;
};

/* clang-format off */
FIXTURE_VARIANT(memory)
{
	const char *transports; /* NULL leaves a guest its adapter too */
	bool allocated;
};

FIXTURE_VARIANT_ADD(memory, allocated) { NULL, true };
FIXTURE_VARIANT_ADD(memory, registered) { NULL, false };
FIXTURE_VARIANT_ADD(memory, allocated_on_sm) { "sm,self", true };
FIXTURE_VARIANT_ADD(memory, registered_on_sm) { "sm,self", false };
/* clang-format on */

FIXTURE_SETUP(memory)
{
	ucp_mem_attr_t attr = { UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH };
	ucp_mem_h memory;

	allow_shared_memory(variant->transports);
	self->pair = pair_open(0);
	if (variant->allocated)
		memory = map(self->pair.context, NULL, LONG_BYTES, UCP_MEM_MAP_ALLOCATE);
	else
		memory = map(self->pair.context, pattern(LONG_BYTES, 0), LONG_BYTES, 0);
	MUST(ucp_mem_query(memory, &attr));
	self->bytes = attr.address;
	self->length = attr.length;
	self->packed = pack_key(self->pair.context, memory);
	self->rkey = unpack_key(self->pair.ep, self->packed);
}

FIXTURE_TEARDOWN(memory)
{
}

TEST_F(memory, has_a_pointer_only_if_allocated)
{
	uintptr_t start = (uintptr_t)self->bytes;
	size_t last = self->length - 1;
	void *pointer = NULL;

	if (!variant->allocated) {
		EXPECT_EQ(UCS_ERR_UNREACHABLE, ucp_rkey_ptr(self->rkey, start, &pointer));
		return;
	}
	MUST(ucp_rkey_ptr(self->rkey, start + 100, &pointer));
	*(volatile uint8_t *)pointer = 41;
	EXPECT_EQ(41, self->bytes[100]);
	MUST(ucp_rkey_ptr(self->rkey, start + last, &pointer));
	self->bytes[last] = 42;
	EXPECT_EQ(42, *(volatile uint8_t *)pointer);
	EXPECT_EQ(UCS_ERR_INVALID_ADDR, ucp_rkey_ptr(self->rkey, start - 1, &pointer));
	EXPECT_EQ(UCS_ERR_INVALID_ADDR, ucp_rkey_ptr(self->rkey, start + last + 1, &pointer));
}

static void put_and_get(ucp_ep_h ep, uint8_t *target, ucp_rkey_h rkey, unsigned int seed)
{
	uint8_t *data = pattern(LONG_BYTES, seed), *room = pattern(LONG_BYTES, 0);

	MUST(await(ucp_put_nbx(ep, data, LONG_BYTES, (uintptr_t)target, rkey, PLAIN)));
	MUST(await(ucp_ep_flush_nbx(ep, PLAIN)));
	CHECK(!memcmp(target, data, LONG_BYTES));
	MUST(await(ucp_get_nbx(ep, room, LONG_BYTES, (uintptr_t)target, rkey, PLAIN)));
	CHECK(!memcmp(room, data, LONG_BYTES));
}

TEST_F(memory, takes_puts_and_gets_through_each_worker_of_its_context)
{
	ucp_worker_h later = worker_open(self->pair.context, UCS_THREAD_MODE_SINGLE);
	ucp_ep_h ep = ep_open(self->pair.from, address_of(later), NULL);

	put_and_get(self->pair.ep, self->bytes, self->rkey, 1);
	put_and_get(ep, self->bytes, unpack_key(ep, self->packed), 2);
	exchange(ep, later, 8);
	EXPECT_TRUE(has_sent_in_shared_memory(self->pair.from));
}

TEST_F(memory, takes_atomics_of_both_widths)
{
	/* Each starts from the result of the one before. */
	static const struct {
		ucp_atomic_op_t op;
		uint32_t operand, replacement, result;
	} steps[] = {
		{ UCP_ATOMIC_OP_SWAP, 10, 0, 10 },    { UCP_ATOMIC_OP_ADD, 5, 0, 15 },
		{ UCP_ATOMIC_OP_CSWAP, 14, 99, 15 },  { UCP_ATOMIC_OP_CSWAP, 15, 0xf0, 0xf0 },
		{ UCP_ATOMIC_OP_OR, 0x13, 0, 0xf3 },  { UCP_ATOMIC_OP_AND, 0x3e, 0, 0x32 },
		{ UCP_ATOMIC_OP_XOR, 0x11, 0, 0x23 },
	};
	const uint32_t fetching = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;

	/* On a little-endian machine, the narrow word is the first half of the wide one. */
	for (size_t width = 4; width <= 8; width += 4) {
		uint64_t *target = (uint64_t *)self->bytes, before = 0;
		uint64_t guard = width == 4 ? 77ULL << 32 : 0;

		*target = guard;
		for (size_t i = 0; i < ARRAY_SIZE(steps); before = steps[i++].result) {
			uint64_t operand = steps[i].operand, reply = steps[i].replacement;

			MUST(await(ucp_atomic_op_nbx(self->pair.ep, steps[i].op, &operand, 1,
						     (uintptr_t)target, self->rkey,
						     PARAM(fetching, .reply_buffer = &reply,
							   .datatype =
								   ucp_dt_make_contig(width)))));
			EXPECT_EQ(before, reply);
			EXPECT_EQ(guard | steps[i].result, *target);
		}
	}
}

TEST_HARNESS_MAIN
