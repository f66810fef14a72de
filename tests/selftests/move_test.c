// SPDX-License-Identifier: GPL-2.0-only
/* The auto transport moves busy endpoints from DC to RC, under traffic. */
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define THRESHOLD 16
#define AUTO LIGHT " transport=auto rc_threshold=16"
#define AFTER_THE_MOVE 40
#define MOVES 12 /* only some would show a wrong order */

/* Each step puts its number, adds 1 to a counter, and sends its number. */
struct flow {
	struct link *link;
	struct region *target;
	unsigned int id, steps, arrived;
	bool spoiled;
};

enum {
	LAST_PUT,
	COUNTER
};

static uint64_t word(const struct flow *flow, int index)
{
	return __atomic_load_n((uint64_t *)flow->target->bytes + index, __ATOMIC_ACQUIRE);
}

static void arrive(void *arg, const struct ucx1_message *message)
{
	struct flow *flow = arg;

	/* A message also says that what went before it is in memory. */
	if (message->header != ++flow->arrived || word(flow, LAST_PUT) < message->header)
		flow->spoiled = true;
}

static struct flow *flow_open(struct node *from, struct node *to, unsigned int flags)
{
	struct flow *flow = zalloc(sizeof(*flow));
	static unsigned int next_id;

	flow->id = next_id++;
	flow->link = link_open(from, &to->address, flags);
	flow->target = region_open(to, 4096, UCX1_MEM_ALL);
	MUST(ucx1_am_set_handler(to->worker, flow->id, arrive, flow));
	return flow;
}

static bool on_rc(const struct flow *flow)
{
	return ep_info(flow->link->ep).transport == UCX1_TRANSPORT_RC;
}

/* Returns whether the flow is on RC. */
static bool step(struct flow *flow)
{
	struct ucx1_atomic add = { .op = UCX1_ATOMIC_ADD, .width = 8, .value = 1 };
	struct region *target = flow->target;
	struct ucx1_ep *ep = flow->link->ep;
	uint64_t number = ++flow->steps;

	POST(ucx1_atomic(ep, &add, target->address + 8 * COUNTER, target->rkey, NULL));
	POST(ucx1_put_short(ep, &number, 8, target->address + 8 * LAST_PUT, target->rkey));
	POST(ucx1_am_short(ep, flow->id, number, NULL, 0));
	return on_rc(flow);
}

static void take_steps(struct flow *flow, unsigned int count)
{
	while (count--)
		step(flow);
}

/* Whether nothing was lost, repeated or reordered. */
static bool ends_intact(struct flow *flow)
{
	take_steps(flow, AFTER_THE_MOVE);
	MUST(ep_flush(flow->link->ep));
	WAIT_FOR(flow->arrived >= flow->steps);
	return !flow->spoiled && flow->arrived == flow->steps && !flow->link->errors &&
	       word(flow, LAST_PUT) == flow->steps && word(flow, COUNTER) == flow->steps;
}

FIXTURE(moving)
{
	struct node *a, *b;
};

FIXTURE_VARIANT(moving)
{
	const char *settings;
	bool awkward;
};

FIXTURE_VARIANT_ADD(moving, prompt) { "", false };
FIXTURE_VARIANT_ADD(moving, awkward) { "", true };
FIXTURE_VARIANT_ADD(moving, awkward_shared_dcis) { "dci_policy=rand dci_count=2", true };

FIXTURE_SETUP(moving)
{
	NEED_DC();
	if (variant->awkward)
		NEED_LAB("reorder queues and place writes late");
	scene_begin();
	self->a = node_open(AUTO " %s", variant->settings);
	self->b = node_open(AUTO " %s", variant->settings);
	if (!variant->awkward)
		return;
	lab_knob("reorder_us", 1500);
	lab_knob("reorder", 1);
	lab_knob("placement_delay_us", HELD_US);
}

FIXTURE_TEARDOWN(moving)
{
	scene_end();
}

TEST_F(moving, nothing_is_lost_repeated_or_reordered)
{
	/* Long enough for work to be still on its way over DC when RC is ready. */
	if (variant->awkward)
		lab_knob("reorder_us", 20000);
	for (int round = 0; round < MOVES; round++) {
		struct flow *flow = flow_open(self->a, self->b, round % 2 ? UCX1_EP_PAIRED : 0);

		EXPECT_FALSE(step(flow));
		WAIT_FOR(step(flow));
		EXPECT_TRUE(ends_intact(flow));
	}
	EXPECT_EQ(MOVES, node_info(self->a).rc_queues);
	EXPECT_EQ(0, node_info(self->a).busy_dcis);
}

static bool step_both(struct flow *first, struct flow *second)
{
	bool moved = step(first);

	return step(second) && moved;
}

TEST_F(moving, both_directions_at_once_share_one_queue)
{
	struct flow *ab = flow_open(self->a, self->b, UCX1_EP_PAIRED);
	struct flow *ba = flow_open(self->b, self->a, UCX1_EP_PAIRED);

	WAIT_FOR(step_both(ab, ba));
	EXPECT_TRUE(ends_intact(ab));
	EXPECT_TRUE(ends_intact(ba));
	EXPECT_EQ(1, node_info(self->a).rc_queues);
	EXPECT_EQ(1, node_info(self->b).rc_queues);
}

TEST_F(moving, a_put_on_dc_cannot_land_after_one_on_rc)
{
	struct flow *flow = flow_open(self->a, self->b, 0);
	struct region *target = flow->target;
	uint64_t number = 0;

	/* Puts alone: nothing but the move itself makes the earlier ones land. */
	for (uint64_t end = now_ms() + PATIENCE_MS; !on_rc(flow) && now_ms() < end;) {
		number++;
		POST(ucx1_put_short(flow->link->ep, &number, 8, target->address, target->rkey));
		progress_all();
	}
	ASSERT_TRUE(on_rc(flow));
	number++;
	POST(ucx1_put_short(flow->link->ep, &number, 8, target->address, target->rkey));
	ASSERT_EQ(0, ep_flush(flow->link->ep));
	lab_restore();
	EXPECT_EQ(number, word(flow, LAST_PUT));
}

FIXTURE(choosing) {};

FIXTURE_SETUP(choosing)
{
	NEED_DC();
	scene_begin();
}

FIXTURE_TEARDOWN(choosing)
{
	scene_end();
}

/* Whether the flow stays on DC, and works, for longer than a move takes. */
static bool stays_on_dc(struct flow *flow)
{
	take_steps(flow, THRESHOLD);
	progress_for(100);
	return ends_intact(flow) && !on_rc(flow);
}

TEST_F(choosing, a_quiet_endpoint_stays_on_dc)
{
	struct node *a = node_open(AUTO), *b = node_open(AUTO);
	struct flow *flow = flow_open(a, b, 0);

	take_steps(flow, THRESHOLD / 3 - 1);
	progress_for(100);
	EXPECT_FALSE(on_rc(flow));
	EXPECT_EQ(0, sysfs_number(b, "queues"));
}

TEST_F(choosing, past_either_sides_cap_peers_stay_on_dc)
{
	for (int side = 0; side < 2; side++) {
		struct node *a = node_open(AUTO " rc_limit=%d", side ? 64 : 2);
		struct node *b = node_open(AUTO " rc_limit=%d", side ? 2 : 64);
		struct flow *first = flow_open(a, b, 0), *second = flow_open(a, b, 0), *later;

		WAIT_FOR(step_both(first, second));
		EXPECT_TRUE(stays_on_dc(flow_open(a, b, 0)));
		EXPECT_EQ(2, node_info(a).rc_queues);

		/* A close makes room. */
		ASSERT_TRUE(ends_intact(first));
		MUST(ucx1_ep_close(first->link->ep, 0, NULL));
		progress_for(30);
		later = flow_open(a, b, 0);
		WAIT_FOR(step(later));
	}
}

TEST_F(choosing, a_side_set_to_dc_keeps_sending_on_it)
{
	struct node *a = node_open(AUTO), *b = node_open(AUTO " transport=dc");
	struct flow *ab = flow_open(a, b, UCX1_EP_PAIRED), *ba = flow_open(b, a, UCX1_EP_PAIRED);

	WAIT_FOR(step(ab));
	EXPECT_TRUE(stays_on_dc(ba));
	EXPECT_TRUE(ends_intact(ab));
}

TEST_F(choosing, a_side_set_to_rc_is_reached_on_it_from_the_start)
{
	struct node *a = node_open(AUTO), *b = node_open(AUTO " transport=rc");
	struct flow *ab = flow_open(a, b, UCX1_EP_PAIRED), *ba = flow_open(b, a, UCX1_EP_PAIRED);

	EXPECT_TRUE(step_both(ab, ba));
	EXPECT_TRUE(ends_intact(ab) && ends_intact(ba));
	EXPECT_EQ(0, node_info(a).dcis);
}

TEST_F(choosing, a_quiet_direction_follows_the_busy_one)
{
	struct node *a = node_open(AUTO), *b = node_open(AUTO " rc_threshold=1m");
	struct flow *ab = flow_open(a, b, 0), *ba = flow_open(b, a, 0);

	WAIT_FOR(step_both(ab, ba));
	EXPECT_TRUE(ends_intact(ab) && ends_intact(ba));
}

TEST_F(choosing, a_move_that_fails_leaves_the_endpoint_on_dc)
{
	struct node *a, *b;

	NEED_LAB("fail a command");
	a = node_open(AUTO " window=off dci_count=1");
	b = node_open(AUTO);
	/* Two commands on each side, and then two more on each. */
	for (int command = 1; command <= 8; command++) {
		struct flow *flow = flow_open(a, b, 0);

		step(flow);
		ASSERT_EQ(0, ep_flush(flow->link->ep));
		quiet_commands();
		lab_knob("fail_command", command);
		take_steps(flow, THRESHOLD);
		WAIT_FOR(!lab_count("fail_command"));
		WAIT_FOR(!sysfs_number(b, "queues") && sysfs_number(a, "queues") == 1);
		EXPECT_TRUE(ends_intact(flow));
		EXPECT_FALSE(on_rc(flow));
	}
}

TEST_F(choosing, a_close_waits_for_the_read_that_confirms_a_move)
{
	struct ucx1_completion closed = {};
	struct flow *flow;
	struct node *a;

	NEED_LAB("hold commands and WQEs back");
	a = node_open(AUTO);
	flow = flow_open(a, node_open(AUTO), 0);
	step(flow);
	lab_knob("command_delay_us", HELD_US);
	take_steps(flow, THRESHOLD);
	WAIT_FOR(!node_info(a).busy_dcis);
	node_arm(a);
	lab_knob("command_delay_us", 0);
	ASSERT_TRUE(node_wakes(a, PATIENCE_MS));
	quiet_commands();
	lab_knob("pause", 1);
	WAIT_FOR(node_info(a).busy_dcis);
	EXPECT_EQ(UCX1_IN_PROGRESS, ucx1_ep_close(flow->link->ep, 0, &closed));
	lab_knob("pause", 0);
	WAIT_FOR(!closed.count);
	EXPECT_EQ(0, closed.status);
}

TEST_F(choosing, an_endpoint_may_close_at_any_point_of_its_move)
{
	struct node *a = node_open(AUTO), *b = node_open(AUTO);

	for (unsigned int wait_ms = 0; wait_ms < 12; wait_ms++) {
		struct flow *flow = flow_open(a, b, 0);
		struct request close;

		take_steps(flow, THRESHOLD / 3 + 1);
		usleep(wait_ms * wait_ms * 100);
		progress_all();
		/* Or the adapter would have done the last step before the close. */
		MUST(ucx1_worker_begin_batch(a->worker));
		step(flow);
		MUST(ucx1_ep_close(flow->link->ep, 0, request_init(&close)));
		MUST(ucx1_worker_end_batch(a->worker));
		ASSERT_EQ(0, await(&close.completion));
		WAIT_FOR(flow->arrived == flow->steps);
		EXPECT_FALSE(flow->spoiled);
	}
	WAIT_FOR(!sysfs_number(b, "endpoints"));
	EXPECT_EQ(0, node_info(a).rc_queues);
}

TEST_HARNESS_MAIN
