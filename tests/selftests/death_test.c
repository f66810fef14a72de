// SPDX-License-Identifier: GPL-2.0-only
/* A peer's end is announced, after its last messages, and hurts nobody else. */
#include "common/forge.h"
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define LAST_WORDS 50
#define READS 16
#define READ_SIZE 256
#define RESTARTS 100
#define UNTIL_REPEATS_ARE_RARE_MS 700
#define LATE_US 200000

FIXTURE(death)
{
	struct node *node;
	struct puppet *peer;
};

FIXTURE_VARIANT(death)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(death, rc) { "transport=rc" };
FIXTURE_VARIANT_ADD(death, dc) { "transport=dc" };
FIXTURE_VARIANT_ADD(death, shm) { LOCAL };

FIXTURE_SETUP(death)
{
	NEED_TRANSPORT(variant->settings);
	scene_begin();
	self->peer = puppet_start(variant->settings, 1);
	self->node = node_open(LIGHT " %s", variant->settings);
}

FIXTURE_TEARDOWN(death)
{
	scene_end();
}

static void delay_packets_of(struct puppet *peer, unsigned int us)
{
	if (in_lab())
		ASK(peer, ORDER_KNOB, .text = "delay_us", .number = us);
}

TEST_F(death, a_kill_wakes_a_survivor_that_sleeps)
{
	struct link *link = puppet_reach(self->node, self->peer, 0);

	/* In shared memory, the peer answers the introduction in its own time. */
	progress_for(is_local(variant->settings) ? 200 : 0);
	/* Or the news may be there before this process sleeps. */
	delay_packets_of(self->peer, LATE_US);
	node_arm(self->node);
	ASSERT_FALSE(node_wakes(self->node, 20));
	TELL(self->peer, ORDER_SIGNAL, .number = SIGKILL);
	ASSERT_TRUE(node_wakes(self->node, PATIENCE_MS));
	delay_packets_of(self->peer, 0);
	EXPECT_EQ(-ECONNRESET, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "process died"));
	EXPECT_EQ(-ECONNRESET, ucx1_am_short(link->ep, PUPPET_ID, 0, NULL, 0));
}

TEST_F(death, an_exit_without_closing_is_a_death)
{
	struct link *link = puppet_reach(self->node, self->peer, 0);

	TELL(self->peer, ORDER_EXIT);
	EXPECT_EQ(-ECONNRESET, link_await_error(link));
}

TEST_F(death, a_child_that_holds_the_descriptor_does_not_hide_it)
{
	struct link *link = puppet_reach(self->node, self->peer, 0);

	ASSERT_GT(ASK(self->peer, ORDER_FORK).result, 0);
	puppet_signal(self->peer, SIGKILL);
	EXPECT_EQ(-ECONNRESET, link_await_error(link));
}

TEST_F(death, an_endpoint_without_a_handler_subscribes_on_first_use)
{
	struct ucx1_ep *ep = ep_open(self->node, &self->peer->address, 0);

	POST(ucx1_am_short(ep, PUPPET_ID, 0, NULL, 0));
	ASSERT_EQ(0, ep_flush(ep));
	progress_for(20);
	puppet_signal(self->peer, SIGKILL);
	WAIT_FOR(ep_info(ep).state == UCX1_EP_FAILED);
	EXPECT_EQ(-ECONNRESET, ep_info(ep).error);
	EXPECT_TRUE(MENTIONS(ep_info(ep).reason, "process died"));
}

TEST_F(death, a_lost_announcement_is_repeated)
{
	struct link *link;

	NEED_LAB("lose packets");
	link = puppet_reach(self->node, self->peer, UCX1_EP_PAIRED);
	ASK(self->peer, ORDER_KNOB, .text = "drop_ud", .number = 3);
	puppet_signal(self->peer, SIGKILL);
	EXPECT_EQ(-ECONNRESET, link_await_error(link));
}

TEST_F(death, an_answer_that_overtakes_the_announcement_is_no_refusal)
{
	struct link *used, *paired;

	NEED_LAB("lose packets");
	set_liveness(3 * PATIENCE_MS);
	used = puppet_reach(self->node, self->peer, 0);
	paired = link_open(self->node, &self->peer->address, UCX1_EP_PAIRED);
	WAIT_FOR(ep_info(paired->ep).state == UCX1_EP_READY);
	ASK(self->peer, ORDER_KNOB, .text = "drop_ud", .number = UINT32_MAX);
	puppet_signal(self->peer, SIGKILL);
	progress_for(UNTIL_REPEATS_ARE_RARE_MS);
	ASK(self->peer, ORDER_KNOB, .text = "drop_ud", .number = 0);

	link_open(self->node, &self->peer->address, UCX1_EP_PAIRED);
	EXPECT_EQ(-ECONNRESET, link_await_error(used));
	EXPECT_EQ(-ECONNRESET, link_await_error(paired));
}

TEST(a_death_before_the_subscription_arrives_is_no_refusal)
{
	struct puppet *peer;
	struct link *link;

	NEED_DC();
	NEED_LAB("lose packets");
	scene_begin();
	set_liveness(3 * PATIENCE_MS);
	peer = puppet_start("transport=dc", 1);
	lab_knob("drop_ud", UINT32_MAX);
	link = puppet_reach(node_open(LIGHT " transport=dc"), peer, 0);
	puppet_signal(peer, SIGKILL);
	lab_knob("drop_ud", 0);
	EXPECT_EQ(-ECONNRESET, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "process died", "new address"));
	scene_end();
}

TEST_F(death, a_dead_address_is_refused)
{
	struct link *link = puppet_reach(self->node, self->peer, 0);

	/* Repeats of the announcement then reach the new endpoint before its own answer does. */
	delay_packets_of(self->peer, LATE_US);
	puppet_signal(self->peer, SIGKILL);
	link_await_error(link);
	link = link_open(self->node, &self->peer->address, 0);
	EXPECT_EQ(-ECONNREFUSED, link_await_error(link));
	EXPECT_TRUE(MENTIONS(link->reason, "no longer exists", "new address"));
	delay_packets_of(self->peer, 0);
}

struct witness {
	struct link *link;
	unsigned int before_error;
};

static void witness_message(void *arg, const struct ucx1_message *message)
{
	struct witness *witness = arg;

	witness->before_error += !witness->link->errors && message->ep == witness->link->ep &&
				 message->header == witness->before_error;
}

/* Has the peer send its last words and end by @order, all before this process looks. */
static int hear_last_words(struct node *node, struct puppet *peer, const struct order *order)
{
	struct witness witness = { puppet_reach(node, peer, UCX1_EP_PAIRED), 0 };
	int error;

	MUST(ucx1_am_set_handler(node->worker, PUPPET_ID, witness_message, &witness));
	node->stopped = true;
	puppet_connect(peer, &node->address, UCX1_EP_PAIRED);
	MUST(ASK(peer, ORDER_SEND, .number = LAST_WORDS).result);
	MUST(puppet_ask(peer, order).result);
	usleep(50000);
	node->stopped = false;

	error = link_await_error(witness.link);
	if (witness.before_error != LAST_WORDS)
		FAIL("only %u messages came before the error", witness.before_error);
	return error;
}

TEST_F(death, last_messages_come_first)
{
	struct order order = { .type = ORDER_SIGNAL, .number = SIGKILL };

	EXPECT_EQ(-ECONNRESET, hear_last_words(self->node, self->peer, &order));
}

TEST_F(death, a_closed_worker_is_reported_as_closed)
{
	struct order order = { .type = ORDER_CLOSE_WORKER };

	EXPECT_EQ(-ESHUTDOWN, hear_last_words(self->node, self->peer, &order));
}

TEST_F(death, a_closed_endpoint_is_reported_as_closed)
{
	struct link *other = puppet_reach(self->node, self->peer, UCX1_EP_ONE_WAY);
	struct order order = { .type = ORDER_CLOSE_LINK };

	EXPECT_EQ(-ESHUTDOWN, hear_last_words(self->node, self->peer, &order));
	EXPECT_EQ(0, other->errors);
}

/* Keeps gets outstanding on a link, and checks what each one brings. */
struct reader {
	struct puppet *peer;
	struct link *link;
	unsigned int seed, started, succeeded, failed;
	struct read {
		struct ucx1_completion completion;
		struct reader *reader;
		uint8_t bytes[READ_SIZE];
	} reads[READS];
};

static void end_read(struct ucx1_completion *completion)
{
	struct read *read = (struct read *)completion;
	struct reader *reader = read->reader;

	if (reader->link->errors)
		FAIL("a get ends after its endpoint's error callback");
	if (!completion->status && !pattern_matches(read->bytes, READ_SIZE, reader->seed))
		FAIL("a get from peer %u brings other bytes", reader->seed);
	reader->succeeded += !completion->status;
	reader->failed += !!completion->status;
}

static struct reader *reader_start(struct node *node, struct puppet *peer, unsigned int seed)
{
	struct reader *reader = zalloc(sizeof(*reader));

	reader->peer = peer;
	reader->link = puppet_reach(node, peer, 0);
	reader->seed = seed;
	return reader;
}

/* Returns how many have succeeded so far. */
static unsigned int read_more(struct reader *reader)
{
	for (struct read *read = reader->reads; read < reader->reads + READS; read++) {
		if (read->completion.count)
			continue;
		*read = (struct read) { .completion.done = end_read, .reader = reader };
		if (ucx1_get_copy(reader->link->ep, read->bytes, READ_SIZE, reader->peer->memory,
				  reader->peer->rkey, &read->completion) != UCX1_IN_PROGRESS)
			break;
		reader->started++;
	}
	return reader->succeeded;
}

static bool all_have_ended(const struct reader *reader)
{
	return reader->started == reader->succeeded + reader->failed;
}

static bool read_until_error(struct reader **readers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		read_more(readers[i]);
	return readers[0]->link->errors;
}

TEST_F(death, one_of_three_in_mid_transfer)
{
	struct reader *readers[3] = { reader_start(self->node, self->peer, 1) };

	for (unsigned int i = 1; i < 3; i++)
		readers[i] = reader_start(self->node, puppet_start(variant->settings, i + 1),
					  i + 1);
	WAIT_FOR(read_more(readers[0]) > READS);
	TELL(self->peer, ORDER_SIGNAL, .number = SIGKILL);
	WAIT_FOR(read_until_error(readers, 3));
	EXPECT_EQ(-ECONNRESET, link_await_error(readers[0]->link));
	EXPECT_TRUE(all_have_ended(readers[0]));

	for (int i = 1; i < 3; i++) {
		unsigned int goal = readers[i]->succeeded + 4 * READS;

		WAIT_FOR(read_more(readers[i]) > goal);
		WAIT_FOR(all_have_ended(readers[i]));
		EXPECT_EQ(0, readers[i]->failed);
		EXPECT_EQ(0, readers[i]->link->errors);
	}
}

/* Whether a put with the key of @old is refused by @peer, whose memory may lie where its did. */
static bool refuses_key(struct node *node, struct puppet *peer, struct puppet *old)
{
	struct link *link = link_open(node, &peer->address, UCX1_EP_ONE_WAY);
	bool refused = ucx1_put_short(link->ep, "stale", 5, old->memory, old->rkey) == -ESTALE;

	/* The adapter has to as well. */
	forge_owner(old->rkey, link->ep);
	POST(ucx1_put_short(link->ep, "stale", 5, old->memory, old->rkey));
	refused &= link_await_error(link) == -EACCES;
	MUST(ucx1_ep_close(link->ep, 0, NULL));
	return refused;
}

/* mlx5_ib gives a freed key to the next registration unchanged, and the verbs engine has no say. */
static bool driver_repeats_keys(void)
{
	return device_has(UCX1_CAP_RING_COMMAND) && !strncmp(port_name(), "mlx5", 4);
}

/* Half of the restarts are on each transport. */
TEST_F_TIMEOUT(death, kill_and_restart_during_reads, 120)
{
	struct reader *reader = reader_start(self->node, self->peer, 1);

	for (unsigned int seed = 2; seed < 2 + RESTARTS / 2; seed++) {
		struct puppet *old = reader->peer, *peer;
		struct report report;

		WAIT_FOR(read_more(reader) > READS);
		read_more(reader);
		/* This process has not yet heard of the death when the successor starts. */
		self->node->stopped = true;
		puppet_signal(old, SIGKILL);
		peer = puppet_start(variant->settings, seed);
		ucx1_put_short(reader->link->ep, "stale", 5, old->memory, old->rkey);
		ucx1_am_short(reader->link->ep, PUPPET_ID, 0, NULL, 0);
		self->node->stopped = false;

		WAIT_FOR(read_until_error(&reader, 1));
		ASSERT_EQ(-ECONNRESET, link_await_error(reader->link));
		ASSERT_TRUE(all_have_ended(reader));
		MUST(ucx1_ep_close(reader->link->ep, 0, NULL));
		ASSERT_TRUE(driver_repeats_keys() || refuses_key(self->node, peer, old));
		puppet_end(old);

		report = ASK(peer, ORDER_REPORT);
		ASSERT_TRUE(report.memory_intact);
		ASSERT_EQ(0, report.received);
		reader = reader_start(self->node, peer, seed);
	}
	EXPECT_EQ(1, endpoints_held(self->node));
}

TEST_HARNESS_MAIN
