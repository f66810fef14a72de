// SPDX-License-Identifier: GPL-2.0-only
/* A message whose length does not fit 32 bits. It is packed, so it needs no memory. */
#include "common/duo.h"
#include "kselftest_harness.h"

#define LONG_PATIENCE_MS 500000
#define BEYOND_32_BITS (MIB(4096) + MIB(2) + 5)

/* clang-format off */
FIXTURE(beyond) {};
/* clang-format on */

FIXTURE_SETUP(beyond)
{
	fixture_begin();
}

FIXTURE_TEARDOWN(beyond)
{
	fixture_end();
}

/* The weave's period does not divide 2^32, so an offset that wraps gives other bytes. */
static void make_up(const void *buffer, size_t offset, void *to, size_t length)
{
	weave(to, length, offset);
}

static void look_over(void *seen, size_t offset, const void *from, size_t length)
{
	CHECK_EQ(*(size_t *)seen, offset);
	CHECK(is_woven(from, length, offset));
	*(size_t *)seen += length;
}

TEST_F_TIMEOUT(beyond, message_above_4_gib, 550)
{
	static const struct ucx1_packer packer = { make_up, look_over };
	struct duo duo = duo_open("segment_size=32k");
	struct job send = {}, receive = {};
	struct ucx1_request_options options;
	size_t seen = 0;

	options = job_options(&send);
	options.datatype = UCX1_PACKED;
	options.packer = &packer;
	job_started(&send,
		    ucx1_tag_send(duo.from->ep, &seen, BEYOND_32_BITS, 1, &options, &send.request));
	options.user = &receive;
	job_started(&receive, ucx1_tag_receive(duo.to->node->worker, &seen, BEYOND_32_BITS, ANY_TAG,
					       &options, &receive.request));
	WAIT_WITHIN(LONG_PATIENCE_MS, send.ended && receive.ended);
	EXPECT_EQ(0, send.status);
	EXPECT_EQ(0, receive.status);
	EXPECT_EQ(BEYOND_32_BITS, seen);
	EXPECT_EQ(BEYOND_32_BITS, send.info.length);
	EXPECT_EQ(BEYOND_32_BITS, receive.info.length);
}

TEST_HARNESS_MAIN
