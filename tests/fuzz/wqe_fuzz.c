// SPDX-License-Identifier: GPL-2.0-only
/* The verbs engine's WQE decoder: it reads only the copied blocks, and bounds the rest. */
#include <endian.h>
#include <sanitizer/asan_interface.h>

#include "verbs/wqe.h"

#include "fuzz.h"

static void check_valid(const struct ucx1_wqe *wqe, const u8 *copy, size_t size)
{
	u64 total = wqe->inline_length;

	REQUIRE(wqe->buffer_count <= UCX1_WQE_MAX_BUFFERS);
	for (u32 i = 0; i < wqe->buffer_count; i++) {
		REQUIRE(wqe->buffers[i].length);
		total += wqe->buffers[i].length;
	}
	REQUIRE(total <= UCX1_WQE_MAX_LENGTH);
	if (wqe->inline_length) {
		REQUIRE(!ucx1_wqe_has_reply(wqe->opcode));
		REQUIRE(wqe->inline_data > copy && wqe->inline_length < size);
		REQUIRE(wqe->inline_data + wqe->inline_length <= copy + size);
	}
	if (wqe->opcode > UCX1_WQE_READ) {
		REQUIRE(wqe->atomic.width == 4 || wqe->atomic.width == 8);
		REQUIRE(total == wqe->atomic.width && !(wqe->remote_address % total));
	}
}

static void check_bind(const struct ucx1_key_wqe *wqe)
{
	REQUIRE(wqe->range.length && wqe->range.length <= UCX1_WQE_MAX_LENGTH);
	REQUIRE(wqe->start <= UINT64_MAX - wqe->range.length);
	REQUIRE(wqe->range.address <= UINT64_MAX - wqe->range.length);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	union ucx1_wqe_copy *copy = malloc(sizeof(*copy));
	struct input input = { bytes, length };
	struct ucx1_key_wqe key_wqe;
	struct ucx1_wqe wqe;
	size_t size;
	u32 index, qpn;

	input_read(&input, copy, sizeof(*copy));
	size = (size_t)(ucx1_wqe_blocks(copy) ?: 1) * UCX1_SEND_BLOCK;
	REQUIRE(size <= sizeof(*copy));
	ASAN_POISON_MEMORY_REGION(copy->bytes + size, sizeof(*copy) - size);
	index = be32toh(copy->words[0]) >> 8;
	qpn = be32toh(copy->words[1]) >> 8;
	if (ucx1_wqe_parse(copy, index, qpn, &wqe) == UCX1_WQE_VALID)
		check_valid(&wqe, copy->bytes, size);
	if (ucx1_wqe_parse_key(copy, index, qpn, &key_wqe) && key_wqe.action == UCX1_KEY_BIND)
		check_bind(&key_wqe);
	ASAN_UNPOISON_MEMORY_REGION(copy, sizeof(*copy));
	free(copy);
	return 0;
}
