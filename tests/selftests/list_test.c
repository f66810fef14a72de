// SPDX-License-Identifier: GPL-2.0-only
/* Puts and gets of lists of blocks. */
#include "common/blocks.h"
#include "common/transports.h"

#define NOTICE_ID 5
#define FEW 40
#define MANY 2000 /* more than a send ring holds */

static struct scatter *awaited;
static unsigned int notices;

static void on_notice(void *arg, struct ucx1_incoming *message)
{
	CHECK_EQ(sizeof("done"), message->header_length);
	CHECK(!strcmp(message->header, "done"));
	CHECK_EQ(awaited->list.count, scatter_arrived(awaited));
	notices++;
}

static void ask_for_notice(struct scatter *scatter)
{
	static const struct ucx1_am notice = { NOTICE_ID, sizeof("done"), "done" };

	MUST(ucx1_am_set_receiver(scatter->duo.to->node->worker, NOTICE_ID, on_notice, NULL));
	scatter->list.notice = &notice;
	awaited = scatter;
}

TEST_F_TIMEOUT(on, blocks_land_and_nothing_between_them, BULK_TIMEOUT_S)
{
	struct duo duo = duo_open("%s", variant->settings);

	for (unsigned int i = 0; i < 8; i++) {
		struct scatter *scatter = scatter_open(duo, i & 4 ? FEW : MANY, i & 4 ? 9000 : 200,
						       i & 1);
		struct job job = {};

		in_case("case %u", i);
		scatter->registered = i & 2;
		MUST(scatter_start(scatter, &job));
		CHECK_EQ(0, JOB_AWAIT(&job));
		CHECK_EQ(scatter->list.count, scatter_arrived(scatter));
		scatter_close(scatter);
	}
}

TEST_F(on, notice_comes_once_the_data_is_in_place)
{
	struct duo duo = duo_open("%s", variant->settings);

	for (unsigned int i = 0; i < 4; i++) {
		struct scatter *scatter = scatter_open(duo, i & 2 ? 0 : MANY, 200, i & 1);
		struct job job = {};

		ask_for_notice(scatter);
		MUST(scatter_start(scatter, &job));
		CHECK_EQ(0, JOB_AWAIT(&job));
		WAIT_FOR(notices == i + 1);
		scatter_close(scatter);
	}
}

TEST_F(on, close_waits_for_the_notice)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct scatter *scatter = scatter_open(duo, MANY, 200, true);
	struct request close;
	struct job job = {};

	ask_for_notice(scatter);
	MUST(scatter_start(scatter, &job));
	MUST(ucx1_ep_close(duo.from->ep, 0, request_init(&close)));
	EXPECT_EQ(0, await(&close.completion));
	EXPECT_EQ(0, JOB_AWAIT(&job));
	WAIT_FOR(notices == 1);
}

TEST_F(on, bad_block_is_refused_by_its_index_and_nothing_moves)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct scatter *scatter = scatter_open(duo, FEW, 200, true);
	struct ucx1_block *block = &scatter->blocks[FEW - 3], good = *block;
	const struct ucx1_block bad[] = {
		{ good.local, scatter->remote->address - 1, 1 },
		{ good.local, scatter->remote->address + scatter->size - 1, 2 },
		{ scatter->local->bytes + scatter->size - 1, good.remote, 2 },
		{ NULL, good.remote, 1 },
		{ good.local, good.remote, SIZE_MAX },
	};
	size_t refused;

	scatter->list.refused = &refused;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		*block = bad[i];
		refused = 0;
		EXPECT_EQ(bad[i].length == SIZE_MAX ? -EMSGSIZE : -ERANGE,
			  scatter_start(scatter, &(struct job) {}));
		EXPECT_EQ(FEW - 3, refused);
		EXPECT_NE(NULL, strstr(ucx1_last_error(), "block 37"));
	}
	*block = good;
	ASSERT_EQ(0, ep_flush(duo.from->ep));
	EXPECT_EQ(0, scatter_arrived(scatter));
}

TEST_F(on, list_keeps_to_the_read_budget)
{
	struct duo duo = duo_open("%s read_budget=16k", variant->settings);
	struct scatter *scatter = scatter_open(duo, FEW, 9000, false);
	struct job job = {};

	duo_exchange(duo, TAGGED, 1);
	MUST(scatter_start(scatter, &job));
	EXPECT_LE(node_info(duo.from->node).reading, KIB(16));
	ASSERT_EQ(0, JOB_AWAIT(&job));
	EXPECT_EQ(FEW, scatter_arrived(scatter));
}

/* The list is stopped while the ring is full, since its worker makes no progress until then. */
static void stop_midway(struct duo duo, bool puts, bool by_deadline)
{
	struct scatter *scatter = scatter_open(duo, MANY, 200, puts);
	struct job job = {};
	size_t arrived;

	duo_exchange(duo, TAGGED, 1);
	ask_for_notice(scatter);
	scatter->list.timeout_ms = by_deadline;
	MUST(scatter_start(scatter, &job));
	if (by_deadline)
		usleep(5000);
	else
		MUST(ucx1_request_cancel(job.request));
	CHECK_EQ(by_deadline ? -ETIME : -ECANCELED, JOB_AWAIT(&job));
	arrived = scatter_arrived(scatter);
	CHECK(arrived && arrived < MANY);
	CHECK_EQ(scatter_bytes(scatter, arrived), job.info.length);
	duo_exchange(duo, TAGGED, 1);
	settle();
	CHECK_EQ(arrived, scatter_arrived(scatter));
	CHECK_EQ(0, notices);
	scatter_close(scatter);
}

TEST_F(on, stopped_list_writes_nothing_more_and_its_endpoint_goes_on)
{
	NEED_ADAPTER(variant->settings, "whose ring fills up");
	for (unsigned int i = 0; i < 4; i++) {
		in_case("case %u", i);
		stop_midway(duo_open("%s", variant->settings), i & 1, i & 2);
	}
}

TEST_HARNESS_MAIN
