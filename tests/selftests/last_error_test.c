// SPDX-License-Identifier: GPL-2.0-only
/* In a callback, ucx1_last_error() describes the failure that the callback reports. */
#include "common/duo.h"
#include "common/puppet.h"
#include "common/scene.h"
#include "common/transports.h"

#define UNRELATED "no_such_setting"

/* What the callback of a request or of a completion saw. */
struct witness {
	struct ucx1_completion completion;
	struct job job;
	char text[256];
};

static void fail_at_something_else(void)
{
	struct ucx1_options options;

	MUST(ucx1_options_init(&options, sizeof(options)));
	CHECK(ucx1_options_set(&options, UNRELATED, "1") < 0);
	CHECK(MENTIONS(ucx1_last_error(), UNRELATED));
}

static void testify(struct witness *witness)
{
	snprintf(witness->text, sizeof(witness->text), "%s", ucx1_last_error());
	/* The next callback of the same progress call must not see this. */
	fail_at_something_else();
}

static void request_ended(struct job *job)
{
	testify(job->arg);
}

static void completion_ended(struct ucx1_completion *completion)
{
	testify((struct witness *)completion);
}

static struct witness *witness_open(void)
{
	struct witness *witness = zalloc(sizeof(*witness));

	witness->completion.done = completion_ended;
	witness->job = (struct job) { .then = request_ended, .arg = witness };
	return witness;
}

static bool saw(const struct witness *witness, const char *word)
{
	return MENTIONS(witness->text, word) && !strstr(witness->text, UNRELATED);
}

/* A send that waits for its receive, one that is pending, and a flush behind them. */
struct backlog {
	struct witness *announced, *queued, *flush;
};

static struct backlog backlog_open(struct node *node, struct puppet *peer, struct side **side)
{
	struct backlog backlog = { witness_open(), witness_open(), witness_open() };

	*side = side_open(node, &peer->address, 0);
	side_send(*side, TAGGED, payload_open(UCX1_CONTIGUOUS, RENDEZVOUS_BYTES),
		  &backlog.announced->job);
	MUST(ep_flush((*side)->ep));
	puppet_signal(peer, SIGSTOP);
	/* A grant may still be on its way. */
	progress_for(20);
	ep_clog((*side)->ep);
	side_send(*side, TAGGED, payload_open(UCX1_PACKED, FRAGMENTED_BYTES), &backlog.queued->job);
	CHECK_EQ(UCX1_IN_PROGRESS, ucx1_ep_flush((*side)->ep, 0, &backlog.flush->completion));
	return backlog;
}

static void backlog_check(struct backlog backlog, int error, const char *word)
{
	CHECK_EQ(error, JOB_AWAIT(&backlog.announced->job));
	CHECK_EQ(error, JOB_AWAIT(&backlog.queued->job));
	CHECK_EQ(error, await(&backlog.flush->completion));
	CHECK(saw(backlog.announced, word));
	CHECK(saw(backlog.queued, word));
	CHECK(saw(backlog.flush, word));
}

TEST_F(on, names_the_death_of_the_peer)
{
	struct node *node = node_open(COMPACT " window=4 %s", variant->settings);
	struct puppet *peer = puppet_start(variant->settings, 1);
	struct side *side;
	struct backlog backlog = backlog_open(node, peer, &side);

	fail_at_something_else();
	puppet_signal(peer, SIGKILL);
	backlog_check(backlog, -ECONNRESET, "died");
	EXPECT_EQ(-ECONNRESET, link_await_error(side->link));
	EXPECT_TRUE(MENTIONS(side->link->reason, "died"));
	puppets_end();
}

TEST_F(on, names_the_cancelling_of_the_endpoint)
{
	struct node *node = node_open(COMPACT " window=4 %s", variant->settings);
	struct side *side;
	struct backlog backlog = backlog_open(node, puppet_start(variant->settings, 1), &side);

	MUST(ucx1_ep_close(side->ep, UCX1_CANCEL, NULL));
	fail_at_something_else();
	backlog_check(backlog, -ECANCELED, "cancelled");
	puppets_end();
}

TEST_F(on, names_the_cancelling_of_a_receive)
{
	struct node *node = node_open(COMPACT " %s", variant->settings);
	struct witness *receive = witness_open();

	tag_receive(node, payload_open(UCX1_CONTIGUOUS, INLINE_BYTES), ANY_TAG, &receive->job);
	MUST(ucx1_request_cancel(receive->job.request));
	fail_at_something_else();
	EXPECT_EQ(-ECANCELED, JOB_AWAIT(&receive->job));
	EXPECT_TRUE(saw(receive, "cancelled"));
}

TEST_F(on, names_a_truncation)
{
	struct duo duo = duo_open("%s", variant->settings);

	for (int i = 0; i < LENGTHS * 2; i++) {
		struct witness *receive = witness_open();
		size_t length = each_length[i / 2];
		struct job send = {};

		in_case("%zu bytes, %s", length, i & 1 ? "unexpected" : "expected");
		side_send(duo.from, TAGGED, payload_open(UCX1_CONTIGUOUS, length), &send);
		if (i & 1)
			WAIT_FOR(node_info(duo.to->node).unexpected_messages);
		side_receive(duo.to, TAGGED, payload_open(UCX1_CONTIGUOUS, length - 1),
			     &receive->job);
		fail_at_something_else();
		CHECK_EQ(-EMSGSIZE, JOB_AWAIT(&receive->job));
		CHECK(saw(receive, "truncated"));
		CHECK_EQ(0, JOB_AWAIT(&send));
	}
}

TEST_HARNESS_MAIN
