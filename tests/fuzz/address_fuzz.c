// SPDX-License-Identifier: GPL-2.0-only
/* Worker addresses, from unpacking to an endpoint's first message. */
#include "base/blob.h"
#include "worker/route.h"

#include "fake.h"

#define FIRST_RECORD_BYTES 80 /* in version 1 */

/* No mutation would find a checksum, so the first byte may ask for right ones. */
static void seal(uint8_t *bytes, size_t length, bool outdated)
{
	const struct blob_type type = {
		.kind = 'A',
		.version = outdated ? 1 : 3,
		.length = outdated ? FIRST_RECORD_BYTES : ADDRESS_RECORD_MAX,
	};

	for (size_t at = 0; at + type.length <= length; at += type.length)
		blob_seal(&type, bytes + at);
}

static void use(const uint8_t *address, size_t length, const char *transport)
{
	struct ucx1_worker *worker = fake_open(transport, false);
	struct ucx1_ep_info info = { .size = sizeof(info) };
	struct ucx1_ep *ep;

	if (!ucx1_connect(worker, address, length, NULL, &ep)) {
		REQUIRE(!ucx1_ep_query(ep, &info));
		REQUIRE(info.peer_rail < UCX1_RAILS_MAX);
		REQUIRE(info.max_message > UCX1_SHORT_MAX && info.max_message < FAKE_SEGMENT);
		ucx1_am_short(ep, 0, 0, NULL, 0);
		ucx1_worker_progress(worker);
	}
	REQUIRE(!ucx1_worker_close(worker));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	struct input input = { bytes, length };
	uint8_t mode = input_number(&input, 1), *address = input_rest(&input, &length);
	struct addresses addresses;

	if (mode & 1)
		seal(address, length, mode & 4);
	if (!addresses_unpack(address, length, &addresses)) {
		REQUIRE(addresses.count && addresses.count <= ALL_RAILS_MAX);
		REQUIRE(addresses.count * FIRST_RECORD_BYTES <= length);
		use(address, length, mode & 2 ? "dc" : "auto");
	}
	free(address);
	return 0;
}
