// SPDX-License-Identifier: GPL-2.0-only
/* Work that ends early: by a cancelling flush, or by an error completion. */
#include "common/rig.h"
#include "kselftest_harness.h"

/* clang-format off */
FIXTURE(ending) {};

FIXTURE_VARIANT(ending)
{
	const char *settings;
	bool dc, shared;
};

FIXTURE_VARIANT_ADD(ending, rc) { RC };
FIXTURE_VARIANT_ADD(ending, dcs_quota) { DCS_QUOTA " dci_count=1", true };
FIXTURE_VARIANT_ADD(ending, rand) { RAND " dci_count=1", true, true };
/* clang-format on */

FIXTURE_SETUP(ending)
{
	NEED_TRANSPORT(variant->settings);
	fixture_begin();
}

FIXTURE_TEARDOWN(ending)
{
	fixture_end();
}

/* One of everything that can be outstanding: requests, a full ring, an item and a flush. */
struct load {
	struct request requests[4], flush;
	struct stream line;
};

static void load_start(struct load *load, const struct rig *rig)
{
	static const enum form forms[] = { PUT_ZCOPY, GET_COPY, GET_ZCOPY };

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		MUST(rig_transfer(rig, &(struct transfer) { forms[i], 1024 * (i + 1), 500 },
				  request_init(&load->requests[i])));
	MUST(rig_add(rig, 1, request_init(&load->requests[3])));
	rig_fill(rig);
	load->line = (struct stream) { .rig = *rig, .total = 1 };
	stream_start(&load->line);
	MUST(ucx1_ep_flush(rig->ep, 0, request_init(&load->flush)));
}

/* All ended once and with @error, but for some first requests if they @may_have_run. */
static bool load_ended(const struct load *load, int error, bool may_have_run)
{
	for (size_t i = 0; i < ARRAY_SIZE(load->requests); i++) {
		const struct request *request = &load->requests[i];
		int status = request->completion.status;

		may_have_run &= !status;
		if (request->calls != 1 || (status != error && !may_have_run)) {
			fprintf(stderr, "# request %zu ended %u times, with %d\n", i,
				request->calls, status);
			return false;
		}
	}
	return load->line.ends == 1 && load->line.status == error && load->flush.calls == 1 &&
	       load->flush.completion.status == error;
}

/* The worker has all its resources again. */
static void expect_recovery(const struct rig *rig)
{
	struct rig other = rig_sibling(rig);
	unsigned int puts;

	WAIT_FOR(!node_info(rig->sender).busy_dcis);
	puts = rig_fill(&other);
	MUST(ep_flush(other.ep));
	if (puts * rig_put_blocks(&other) < SEND_DEPTH * 3 / 4 || rig_word(rig, 0) != puts ||
	    node_info(rig->sender).reading)
		FAIL("a new endpoint took %u puts, or gets are still counted", puts);
}

TEST_F(ending, cancel_with_a_full_ring)
{
	struct request cancels[2];
	struct load load;
	struct rig rig;

	NEED_ATOMICS();
	NEED_LAB("hold work back");
	rig = rig_open("%s", variant->settings);
	lab_knob("pause", 1);
	load_start(&load, &rig);
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(rig.ep, UCX1_CANCEL, request_init(&cancels[0])));
	ASSERT_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush(rig.ep, UCX1_CANCEL, request_init(&cancels[1])));
	EXPECT_EQ(0, load.requests[0].calls + load.line.ends);
	if (variant->shared) {
		/* Others' work may be in the same ring, so what was posted has to run. */
		WAIT_FOR(load.line.ends);
		progress_for(5);
		EXPECT_EQ(0, cancels[0].calls + load.requests[0].calls);
		lab_knob("pause", 0);
	}
	WAIT_FOR(cancels[0].calls && cancels[1].calls);
	EXPECT_TRUE(load_ended(&load, -ECANCELED, variant->shared));
	EXPECT_EQ(0, cancels[0].completion.status);

	/* The buffers are the caller's again, so nothing may run any more. */
	pattern_fill(rig.remote->bytes + 1024, 4096, 1);
	lab_knob("pause", 0);
	progress_for(2);
	EXPECT_TRUE(all_bytes_are(rig.local->bytes, RIG_BYTES, 0));
	EXPECT_TRUE(pattern_matches(rig.remote->bytes + 1024, 4096, 1));
	EXPECT_EQ(variant->shared, rig_word(&rig, 1));

	EXPECT_EQ(0, ucx1_ep_flush(rig.ep, UCX1_CANCEL, NULL));
	EXPECT_EQ(-ECANCELED, rig_send(&rig, 0));
	EXPECT_EQ(-ECANCELED, ep_info(rig.ep).error);
	expect_recovery(&rig);
	EXPECT_EQ(2, cancels[0].calls + cancels[1].calls);
	EXPECT_EQ(0, rig.link->errors);
	EXPECT_EQ(0, rig.inbox->count);
}

/* The old completions turn up when the queue, or its number, already serves someone else. */
TEST_F(ending, cancel_with_completions_on_their_way)
{
	struct rig rig = rig_open("%s", variant->settings);

	NEED_ATOMICS();
	for (uint64_t round = 1; round <= 4; round++) {
		struct rig victim = rig_sibling(&rig);
		struct ucx1_completion add = {};
		struct request cancel;
		struct load load;

		if (in_lab() && round > 2)
			lab_knob("completion_delay_us", 3000);
		load_start(&load, &victim);
		MUST(ucx1_ep_flush(victim.ep, UCX1_CANCEL, request_init(&cancel)));
		POST(rig_add(&rig, 2, &add));
		EXPECT_EQ(0, await(&add));
		EXPECT_EQ(round, rig_word(&rig, 2));
		WAIT_FOR(cancel.calls);
		EXPECT_TRUE(load_ended(&load, -ECANCELED, true));
		EXPECT_LE(rig_word(&rig, 1), round);
		lab_restore();
	}
	expect_recovery(&rig);
	EXPECT_EQ(0, rig.link->errors);
}

TEST_F(ending, cancel_before_the_connection_is_ready)
{
	struct rig rig = rig_open("%s", variant->settings), fresh = rig;
	struct request cancel;
	struct load load;

	NEED_ATOMICS();
	fresh.ep = ep_open(rig.sender, &rig.receiver->address, UCX1_EP_PAIRED);
	load_start(&load, &fresh);
	MUST(ucx1_ep_flush(fresh.ep, UCX1_CANCEL, request_init(&cancel)));
	WAIT_FOR(cancel.calls);
	EXPECT_TRUE(load_ended(&load, -ECANCELED, variant->dc));
	expect_recovery(&rig);
}

static struct ucx1_completion in_turn[SEND_DEPTH];
static unsigned int turns_ended;

static void end_in_turn(struct ucx1_completion *completion)
{
	if (completion != &in_turn[turns_ended])
		FAIL("operation %td ends before operation %u", completion - in_turn, turns_ended);
	turns_ended++;
}

/* More work has waited for the connection than the ring takes at once. */
TEST_F(ending, cancel_ends_waiting_work_after_posted_work)
{
	struct rig rig = rig_open("%s", variant->settings), fresh = rig;
	struct request cancel;

	fresh.ep = ep_open(rig.sender, &rig.receiver->address, UCX1_EP_PAIRED);
	for (size_t i = 0; i < SEND_DEPTH; i++) {
		in_turn[i].done = end_in_turn;
		ASSERT_EQ(UCX1_IN_PROGRESS,
			  rig_transfer(&fresh, &(struct transfer) { PUT_ZCOPY, 0, 8 },
				       &in_turn[i]));
	}
	WAIT_FOR(ep_info(fresh.ep).queued < SEND_DEPTH);
	ASSERT_GT(ep_info(fresh.ep).queued, 0);
	ASSERT_EQ(0, turns_ended);

	MUST(ucx1_ep_flush(fresh.ep, UCX1_CANCEL, request_init(&cancel)));
	WAIT_FOR(cancel.calls);
	EXPECT_EQ(SEND_DEPTH, turns_ended);
	EXPECT_EQ(-ECANCELED, in_turn[SEND_DEPTH - 1].status);
	expect_recovery(&rig);
}

TEST_F(ending, cancel_of_work_that_a_full_receiver_refuses)
{
	struct rig rig = rig_open("%s receive_buffers=4 rnr_delay=10us", variant->settings);
	struct request sends, cancel;

	rig.receiver->stopped = true;
	request_init(&sends);
	for (uint64_t i = 0; i < 10; i++)
		MUST(rig_transfer(&rig, &(struct transfer) { AM_ZCOPY, 0, 8, .header = i },
				  &sends.completion));
	progress_for(20);
	MUST(ucx1_ep_flush(rig.ep, UCX1_CANCEL, request_init(&cancel)));
	WAIT_FOR(cancel.calls);
	EXPECT_EQ(1, sends.calls);
	EXPECT_EQ(-ECANCELED, sends.completion.status);
	rig.receiver->stopped = false;
	expect_recovery(&rig);
	progress_for(5);
	EXPECT_LE(rig.inbox->count, 4);
}

/* The same memory, through a key that the peer's adapter no longer knows. */
static struct rig with_revoked_key(const struct rig *rig)
{
	struct rig stale = *rig;

	stale.remote = region_open(rig->receiver, 4096, UCX1_MEM_ALL);
	region_revoke(stale.remote);
	return stale;
}

TEST_F(ending, error_fails_later_work_and_reports_once)
{
	struct rig rig = rig_open("%s", variant->settings);

	NEED_ATOMICS();
	for (enum form form = PUT_SHORT; form <= FORMS; form++) {
		struct rig victim = rig_sibling(&rig), stale = with_revoked_key(&victim);
		struct ucx1_completion earlier = {}, refused = {};
		struct load load;
		int result;

		MUST(ucx1_worker_begin_batch(rig.sender->worker));
		MUST(rig_add(&victim, 2, &earlier));
		result = MUST(form == FORMS ?
				      rig_add(&stale, 0, &refused) :
				      rig_transfer(&stale, &(struct transfer) { form, 0, 8 },
						   &refused));
		load_start(&load, &victim);
		MUST(ucx1_worker_end_batch(rig.sender->worker));
		WAIT_FOR(victim.link->errors);
		EXPECT_EQ(-EACCES, victim.link->error);
		EXPECT_STRNE("", victim.link->reason);
		EXPECT_EQ(0, earlier.count + refused.count);
		EXPECT_EQ(0, earlier.status);
		EXPECT_EQ(result ? -EACCES : 0, refused.status);
		EXPECT_TRUE(load_ended(&load, -EACCES, false));

		EXPECT_EQ(UCX1_EP_FAILED, ep_info(victim.ep).state);
		EXPECT_EQ(-EACCES, rig_put(&victim, 0, 1));
		EXPECT_EQ(-EACCES, ep_flush(victim.ep));
		expect_recovery(&rig);
		EXPECT_EQ(1, victim.link->errors);
	}
	EXPECT_EQ(0, rig_word(&rig, 1));
	EXPECT_EQ(0, rig.link->errors);
	EXPECT_EQ(variant->dc ? FORMS - PUT_SHORT + 1 : 0, node_info(rig.sender).dci_resets);
}

TEST_F(ending, error_spares_those_without_work_on_the_queue)
{
	struct rig victim = rig_open("%s", variant->settings), stale = with_revoked_key(&victim);
	struct stream neighbour = { .rig = rig_sibling(&victim), .total = 1 };
	struct rig idle = rig_sibling(&victim);

	MUST(rig_put(&stale, 0, 1));
	stream_start(&neighbour);
	EXPECT_EQ(variant->shared ? -ECONNABORTED : 0, ep_flush(neighbour.rig.ep));
	WAIT_FOR(victim.link->errors);
	POST(rig_put(&idle, 0, 7));
	EXPECT_EQ(0, ep_flush(idle.ep));
	EXPECT_EQ(7, rig_word(&idle, 0));
	EXPECT_EQ(!variant->shared, victim.inbox->count);
	EXPECT_EQ(variant->shared, neighbour.rig.link->errors);
	EXPECT_EQ(0, idle.link->errors);
}

/* The peer does the work, but its answers never get back. */
TEST_F(ending, timed_out_work_is_not_replayed)
{
	struct ucx1_completion add = {};
	struct rig rig;

	NEED_ATOMICS();
	NEED_LAB("lose acknowledgements");
	rig = rig_open("%s ack_timeout=4ms retries=2", variant->settings);
	lab_knob("drop_acks", UINT64_MAX);
	MUST(rig_add(&rig, 1, &add));
	MUST(rig_send(&rig, 0));
	EXPECT_EQ(-ETIMEDOUT, await(&add));
	lab_knob("drop_acks", 0);
	expect_recovery(&rig);
	EXPECT_EQ(1, rig.link->errors);
	EXPECT_EQ(-ETIMEDOUT, rig.link->error);
	EXPECT_EQ(1, rig_word(&rig, 1));
	EXPECT_LE(rig.inbox->count, 1);
	/* A silent peer has held the DCI for one timeout, and no second. */
	EXPECT_EQ(variant->dc, node_info(rig.sender).dci_resets);
}

/* clang-format off */
FIXTURE(resets) {};
/* clang-format on */

FIXTURE_SETUP(resets)
{
	NEED_DC();
	fixture_begin();
}

FIXTURE_TEARDOWN(resets)
{
	fixture_end();
}

TEST_F(resets, cancel_under_rand_leaves_others_work_alone)
{
	struct rig victim = rig_open(RAND " dci_count=1"), other = rig_sibling(&victim);
	struct ucx1_completion adds = {}, cancel = {};

	for (int i = 0; i < 10; i++) {
		MUST(rig_add(&victim, 0, NULL));
		MUST(rig_add(&other, 1, &adds));
	}
	MUST(ucx1_ep_flush(victim.ep, UCX1_CANCEL, &cancel));
	EXPECT_EQ(0, await(&cancel));
	EXPECT_EQ(0, await(&adds));
	EXPECT_EQ(10, rig_word(&other, 1));
	EXPECT_EQ(0, node_info(other.sender).dci_resets);
}

#define RESETS_PER_PERIOD 32
#define PERIOD_MS 100
#define STORM 128

TEST_F(resets, storm_is_rate_limited_and_every_dci_returns)
{
	struct rig rig = rig_open(DCS " dci_count=16"), stale = with_revoked_key(&rig);
	struct link *links[STORM];
	uint64_t start = now_ms();

	for (size_t i = 0; i < STORM; i++) {
		links[i] = link_open(rig.sender, &rig.receiver->address, 0);
		stale.ep = links[i]->ep;
		POST(rig_put(&stale, 0, 1));
	}
	WAIT_FOR(!node_info(rig.sender).busy_dcis);
	EXPECT_GE(now_ms() - start, (STORM / RESETS_PER_PERIOD - 1) * PERIOD_MS);
	expect_recovery(&rig);
	for (size_t i = 0; i < STORM; i++)
		EXPECT_EQ(1, links[i]->errors);
	EXPECT_EQ(STORM, node_info(rig.sender).dci_resets);
	EXPECT_EQ(16, sysfs_number(rig.sender, "queues"));
}

/* The module destroys a DCI that it cannot reset. */
TEST_F(resets, dci_that_cannot_be_reset_is_replaced)
{
	struct rig rig;

	NEED_LAB("fail a firmware command");
	rig = rig_open(DCS " dci_count=1");
	/* The completion turns up only as the DCI goes. */
	lab_knob("completion_delay_us", HELD_US);
	MUST(rig_put(&rig, 0, 1));
	MUST(ucx1_ep_flush(rig.ep, UCX1_CANCEL, NULL));
	lab_knob("fail_command", 2);
	WAIT_FOR(!lab_count("fail_command"));
	lab_restore();
	expect_recovery(&rig);
	EXPECT_EQ(1, sysfs_number(rig.sender, "queues"));
}

TEST_HARNESS_MAIN
