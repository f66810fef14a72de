// SPDX-License-Identifier: GPL-2.0-only
/* How the kernel pairs, refuses and ends endpoints, seen through its own interface. */
#include "common/raw.h"
#include "kselftest_harness.h"

#define PAIRED_RC (UCX1_ENDPOINT_PAIRED | UCX1_ENDPOINT_RC)
#define START_BOTH (UCX1_START_PAIR | UCX1_START_RC)
#define OPTIONAL_RC (UCX1_START_RC | UCX1_START_OPTIONAL)
#define MAX_STEPS 32

FIXTURE(links)
{
	struct raw *a, *b;
};

FIXTURE_SETUP(links)
{
	scene_begin();
	self->a = raw_open();
	self->b = raw_open();
}

FIXTURE_TEARDOWN(links)
{
	raw_end();
}

static uint32_t connected(struct raw *from, struct raw *to)
{
	uint32_t handle = raw_connect(from, &to->identity, START_BOTH);

	if (raw_await(from, handle, PAIRED_RC).failure)
		FAIL("cannot connect");
	return handle;
}

TEST_F(links, a_request_that_comes_first_leaves_an_endpoint_to_claim)
{
	uint32_t handle = connected(self->a, self->b);
	struct ucx1_ioc_endpoint claimed;

	EXPECT_EQ(1, raw_attribute(self->b, "endpoints"));
	usleep(20000);
	claimed = raw_endpoint(self->b, &self->a->identity).out_state;
	if (claimed.flags != PAIRED_RC)
		claimed = raw_await(self->b, claimed.handle, PAIRED_RC);
	EXPECT_EQ(handle, claimed.peer_handle);
	EXPECT_EQ(1, raw_attribute(self->b, "endpoints"));
	EXPECT_EQ(1, raw_attribute(self->b, "queues"));
}

TEST_F(links, an_endpoint_that_was_never_used_still_counts)
{
	struct ucx1_ioc_create_endpoint first = raw_endpoint(self->a, &self->b->identity);

	EXPECT_EQ(0, first.number);
	ASSERT_EQ(0, CALL_ON(self->a, DESTROY_ENDPOINT, first.out_state.handle));
	EXPECT_EQ(1, raw_endpoint(self->a, &self->b->identity).number);
}

TEST_F(links, counts_of_idle_peers_make_way_for_new_ones)
{
	struct ucx1_ioc_identity identity = self->b->identity;

	for (uint32_t i = 0; i < 3 * self->a->open.max_endpoints; i++) {
		uint32_t handle;

		identity.cookie++;
		handle = raw_endpoint(self->a, &identity).out_state.handle;
		ASSERT_EQ(0, CALL_ON(self->a, DESTROY_ENDPOINT, handle));
	}
	EXPECT_EQ(1, raw_endpoint(self->a, &identity).number);
}

TEST_F(links, a_number_can_be_claimed_out_of_order)
{
	struct ucx1_ioc_create_endpoint own[2], claim = { .match = UCX1_MATCH_PEER_NUMBER };

	for (int i = 0; i < 2; i++) {
		own[i] = (typeof(claim)) { .match = UCX1_MATCH_OWN_NUMBER,
					   .peer = self->b->identity };
		ASSERT_EQ(0, CALL(self->a, CREATE_ENDPOINT, &own[i]));
	}
	claim.peer = self->a->identity;
	claim.number = own[1].number;
	ASSERT_EQ(0, CALL(self->b, CREATE_ENDPOINT, &claim));
	ASSERT_EQ(0, raw_start(self->b, claim.out_state.handle, UCX1_START_PAIR));
	EXPECT_EQ(own[1].out_state.handle,
		  raw_await(self->b, claim.out_state.handle, UCX1_ENDPOINT_PAIRED).peer_handle);

	claim.number = own[1].number + 1;
	ASSERT_EQ(0, CALL(self->b, CREATE_ENDPOINT, &claim));
	ASSERT_EQ(0, raw_start(self->b, claim.out_state.handle, UCX1_START_PAIR));
	EXPECT_EQ(UCX1_FAILURE_ENDPOINT_REMOVED,
		  raw_await_failure(self->b, claim.out_state.handle));
}

TEST_F(links, a_blank_endpoint_gets_its_peer_once)
{
	struct ucx1_ioc_create_endpoint blank = { .match = UCX1_MATCH_LATER };
	struct ucx1_ioc_create_endpoint fill = { .peer = self->b->identity };

	ASSERT_EQ(0, CALL(self->a, CREATE_ENDPOINT, &blank));
	fill.blank = blank.out_state.handle;
	ASSERT_EQ(0, CALL(self->a, CREATE_ENDPOINT, &fill));
	EXPECT_EQ(fill.blank, fill.out_state.handle);
	EXPECT_EQ(-ENOENT, CALL(self->a, CREATE_ENDPOINT, &fill));
	ASSERT_EQ(0, raw_start(self->a, fill.blank, START_BOTH));
	EXPECT_EQ(0, raw_await(self->a, fill.blank, PAIRED_RC).failure);

	ASSERT_EQ(0, CALL(self->a, CREATE_ENDPOINT, &blank));
	fill.blank = blank.out_state.handle;
	fill.number = 0;
	ASSERT_EQ(0, CALL_ON(self->a, END_ENDPOINT, fill.blank));
	EXPECT_EQ(-ENOENT, CALL(self->a, CREATE_ENDPOINT, &fill));
}

TEST_F(links, a_check_for_an_endpoint_that_is_gone_is_answered_removed)
{
	uint32_t handle = raw_endpoint(self->a, &self->b->identity).out_state.handle;

	ASSERT_EQ(0, CALL_ON(self->a, DESTROY_ENDPOINT, handle));
	handle = raw_connect(self->b, &self->a->identity, UCX1_START_PAIR);
	EXPECT_EQ(UCX1_FAILURE_ENDPOINT_REMOVED, raw_await_failure(self->b, handle));
	EXPECT_EQ(0, raw_attribute(self->a, "endpoints"));
}

TEST_F(links, each_way_of_ending_has_its_reason)
{
	struct ucx1_ioc_identity closed = self->b->identity;
	struct ucx1_ioc_plain plain = {};
	uint32_t own, other;

	own = connected(self->a, self->b);
	other = raw_endpoint(self->b, &self->a->identity).out_state.handle;
	ASSERT_EQ(0, CALL_ON(self->b, DESTROY_ENDPOINT, other));
	EXPECT_EQ(UCX1_FAILURE_ENDPOINT_CLOSED, raw_await_failure(self->a, own));

	own = connected(self->a, self->b);
	other = raw_endpoint(self->b, &self->a->identity).out_state.handle;
	ASSERT_EQ(0, CALL_ON(self->b, END_ENDPOINT, other));
	EXPECT_EQ(0, raw_attribute(self->b, "queues"));
	EXPECT_EQ(UCX1_FAILURE_ENDPOINT_ABORTED, raw_await_failure(self->a, own));

	own = connected(self->a, self->b);
	ASSERT_EQ(0, CALL(self->b, CLOSE, &plain));
	EXPECT_EQ(UCX1_FAILURE_WORKER_CLOSED, raw_await_failure(self->a, own));
	own = raw_connect(self->a, &closed, 0);
	EXPECT_EQ(UCX1_FAILURE_NO_WORKER, raw_await_failure(self->a, own));

	self->b = raw_open();
	own = connected(self->a, self->b);
	raw_drop(self->b);
	EXPECT_EQ(UCX1_FAILURE_WORKER_DIED, raw_await_failure(self->a, own));
}

TEST_F(links, another_epoch_is_a_restart)
{
	struct ucx1_ioc_identity before = self->b->identity;

	before.epoch++;
	EXPECT_EQ(UCX1_FAILURE_HOST_RESTARTED,
		  raw_await_failure(self->a, raw_connect(self->a, &before, UCX1_START_RC)));
}

TEST_F(links, a_link_that_only_the_peer_wanted_goes_with_the_peer)
{
	uint32_t handle = raw_connect(self->a, &self->b->identity, UCX1_START_RC);

	ASSERT_EQ(0, raw_await(self->a, handle, UCX1_ENDPOINT_RC).failure);
	EXPECT_EQ(1, raw_attribute(self->b, "queues"));
	ASSERT_EQ(0, CALL_ON(self->a, DESTROY_ENDPOINT, handle));
	SLEEP_UNTIL(!raw_attribute(self->b, "queues"));
	EXPECT_EQ(0, raw_attribute(self->b, "endpoints"));
	EXPECT_EQ(0, self->b->status->events);
}

TEST_F(links, a_full_peer_says_so)
{
	struct raw *full = raw_blank();

	full->open.max_queues = 1;
	connected(self->a, raw_finish(full));
	EXPECT_EQ(UCX1_FAILURE_PEER_RESOURCES,
		  raw_await_failure(self->a, raw_connect(self->a, &full->identity, UCX1_START_RC)));
	EXPECT_EQ(UCX1_FAILURE_LOCAL_RESOURCES,
		  raw_await_failure(full, raw_connect(full, &self->b->identity, UCX1_START_RC)));
}

TEST_F(links, declining_an_optional_queue_fails_nothing)
{
	struct raw *thrifty = raw_blank();
	uint32_t handle;

	thrifty->open.max_optional_rc = 0;
	handle = raw_endpoint(raw_finish(thrifty), &self->b->identity).out_state.handle;
	EXPECT_EQ(-ENOSPC, raw_start(thrifty, handle, OPTIONAL_RC));

	handle = raw_connect(self->a, &thrifty->identity, OPTIONAL_RC);
	usleep(50000);
	SLEEP_UNTIL(!raw_attribute(self->a, "queues"));
	EXPECT_EQ(0, raw_attribute(thrifty, "queues"));
	ASSERT_EQ(0, raw_start(self->a, handle, UCX1_START_PAIR));
	EXPECT_EQ(0, raw_await(self->a, handle, UCX1_ENDPOINT_PAIRED).failure);
}

TEST_F(links, events_wait_for_the_next_batch)
{
	const unsigned int count = 2 * UCX1_EVENT_BATCH + 1;
	struct ucx1_ioc_read_events events = {};
	uint64_t seen = 0;

	for (unsigned int i = 0; i < count; i++)
		raw_connect(self->a, &self->b->identity, UCX1_START_PAIR);
	SLEEP_UNTIL(self->a->status->events == count);
	for (unsigned int left = count; left; left -= events.out_count) {
		ASSERT_EQ(0, CALL(self->a, READ_EVENTS, &events));
		ASSERT_EQ(left < UCX1_EVENT_BATCH ? left : UCX1_EVENT_BATCH, events.out_count);
		for (unsigned int i = 0; i < events.out_count; i++)
			seen |= 1ULL << events.out_events[i].handle;
	}
	EXPECT_EQ(count, __builtin_popcountll(seen));
}

/* Whether the failure that was asked for has not happened, because the work took fewer steps. */
static bool got_through(void)
{
	bool through = lab_count("fail_command");

	lab_knob("fail_command", 0);
	return through;
}

TEST_F(links, a_failed_command_at_any_step_of_open_unwinds)
{
	struct census before;
	struct raw *raw;
	int step, result;

	NEED_LAB("fail a command");
	quiet_commands();
	raw = raw_blank();
	before = census_take();
	for (step = 1; step < MAX_STEPS; step++) {
		lab_knob("fail_command", step);
		result = CALL(raw, OPEN, &raw->open);
		if (got_through())
			break;
		ASSERT_EQ(-EIO, result);
		census_await(&before);
	}
	EXPECT_EQ(0, result);
	EXPECT_GT(step, device_has(UCX1_CAP_DC) ? 6 : 3);
}

TEST_F(links, a_failed_command_at_any_step_of_a_dci_or_a_key_unwinds)
{
	struct ucx1_ioc_register region = { .address = (uintptr_t)&region, .length = 8 };
	struct ucx1_ioc_create_queue dci = {};
	struct census before;

	NEED_DC();
	NEED_LAB("fail a command");
	quiet_commands();
	before = census_take();
	for (int step = 1; step <= 4; step++) {
		lab_knob("fail_command", step);
		ASSERT_EQ(-EIO, CALL(self->a, CREATE_DCI, &dci));
		census_await(&before);
	}
	lab_knob("fail_command", 1);
	ASSERT_EQ(-EIO, CALL(self->a, REGISTER, &region));
	census_await(&before);

	/* Memory stays pinned for as long as the adapter has a key to it. */
	ASSERT_EQ(0, CALL(self->a, REGISTER, &region));
	lab_knob("fail_further", 1);
	lab_knob("fail_command", 1);
	ASSERT_EQ(-EIO, CALL_ON(self->a, DEREGISTER, region.out_handle));
	EXPECT_EQ(1, raw_attribute(self->a, "regions"));
	ASSERT_EQ(0, CALL_ON(self->a, DEREGISTER, region.out_handle));
	census_await(&before);
}

TEST_F(links, a_dci_whose_reset_fails_at_any_step_is_gone)
{
	struct ucx1_ioc_create_queue dci = {};
	long qps;

	NEED_DC();
	NEED_LAB("fail a command");
	quiet_commands();
	qps = census_of("objects.qp");
	for (int step = 1; step <= 4; step++) {
		ASSERT_EQ(0, CALL(self->a, CREATE_DCI, &dci));
		lab_knob("fail_command", step);
		EXPECT_EQ(-EIO, CALL_ON(self->a, RESET_DCI, dci.out_queue.id));
		EXPECT_EQ(-ENOENT, CALL_ON(self->a, RESET_DCI, dci.out_queue.id));
		EXPECT_EQ(qps, census_of("objects.qp"));
	}
}

TEST_F(links, a_failed_command_at_any_step_of_connect_unwinds)
{
	struct census before;
	int step;

	NEED_LAB("fail a command");
	connected(self->a, self->b);
	quiet_commands();
	before = census_take();
	for (step = 1; step < MAX_STEPS; step++) {
		uint32_t handle, failure;

		lab_knob("fail_command", step);
		handle = raw_connect(self->a, &self->b->identity, UCX1_START_RC);
		failure = raw_await(self->a, handle, UCX1_ENDPOINT_RC).failure;
		if (got_through()) {
			EXPECT_EQ(0, failure);
			break;
		}
		EXPECT_TRUE(failure == UCX1_FAILURE_LOCAL_RESOURCES ||
			    failure == UCX1_FAILURE_PEER_RESOURCES);
		ASSERT_EQ(0, CALL_ON(self->a, DESTROY_ENDPOINT, handle));
		census_await(&before);
	}
	EXPECT_EQ(2 * 4 + 1, step);
}

TEST_HARNESS_MAIN
