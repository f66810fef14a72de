// SPDX-License-Identifier: GPL-2.0-only
/* Sleeping on a worker's descriptor: what wakes it, what does not, and that nothing is missed. */
#include <pthread.h>

#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define ID 3
#define QUIET_MS 50
#define RALLIES 300

FIXTURE(sleeping)
{
	struct node *sleeper, *peer;
	struct inbox *inbox;
	struct region *region;
	struct link *link;
};

FIXTURE_VARIANT(sleeping)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(sleeping, rc) { "transport=rc" };
FIXTURE_VARIANT_ADD(sleeping, dc) { "transport=dc" };
FIXTURE_VARIANT_ADD(sleeping, shm) { LOCAL };

FIXTURE_SETUP(sleeping)
{
	NEED_TRANSPORT(variant->settings);
	scene_begin();
	self->sleeper = node_open(LIGHT " %s", variant->settings);
	self->peer = node_open(LIGHT " %s", variant->settings);
	self->inbox = inbox_open(self->sleeper, ID);
	self->region = region_open(self->sleeper, 4096, UCX1_MEM_ALL);
	self->link = link_open(self->peer, &self->sleeper->address, 0);
	WAIT_FOR(ep_info(self->link->ep).state == UCX1_EP_READY);
	node_arm(self->sleeper);
	self->sleeper->stopped = true;
}

FIXTURE_TEARDOWN(sleeping)
{
	scene_end();
}

TEST_F(sleeping, messages_wake_but_puts_gets_and_atomics_do_not)
{
	struct ucx1_atomic add = { .op = UCX1_ATOMIC_ADD, .width = 8, .value = 1 };
	struct region *region = self->region;
	struct ucx1_ep *ep = self->link->ep;
	uint64_t word = 6;

	NEED_MODULE("reach memory whose owner sleeps");
	NEED_ATOMICS();
	/* A local peer's first atomic makes a connection between the adapters, which is news. */
	self->sleeper->stopped = false;
	POST(ucx1_atomic(ep, &add, region->address, region->rkey, NULL));
	ASSERT_EQ(0, ep_flush(ep));
	node_arm(self->sleeper);
	self->sleeper->stopped = true;

	POST(ucx1_put_short(ep, &word, sizeof(word), region->address, region->rkey));
	POST(ucx1_atomic(ep, &add, region->address, region->rkey, NULL));
	POST(ucx1_get_copy(ep, &word, sizeof(word), region->address, region->rkey, NULL));
	ASSERT_EQ(0, ep_flush(ep));
	ASSERT_EQ(7, word);
	EXPECT_FALSE(node_wakes(self->sleeper, QUIET_MS));

	POST(ucx1_am_short(ep, ID, 0, NULL, 0));
	EXPECT_TRUE(node_wakes(self->sleeper, PATIENCE_MS));
	EXPECT_EQ(-EBUSY, ucx1_worker_arm(self->sleeper->worker));
	self->sleeper->stopped = false;
	node_arm(self->sleeper);
	EXPECT_EQ(1, self->inbox->count);
	EXPECT_FALSE(node_wakes(self->sleeper, QUIET_MS));
}

TEST_F(sleeping, its_own_completions_wake_it)
{
	struct request request;
	uint64_t word;

	NEED_ADAPTER(variant->settings, "whose completions can be late");
	NEED_LAB("make a completion late");
	/* The first get registers memory, for which the driver may need a completion itself. */
	POST(ucx1_get_copy(self->link->ep, &word, sizeof(word), self->region->address,
			   self->region->rkey, NULL));
	MUST(ep_flush(self->link->ep));
	lab_knob("completion_delay_us", HELD_US);
	POST(ucx1_get_copy(self->link->ep, &word, sizeof(word), self->region->address,
			   self->region->rkey, request_init(&request)));
	node_arm(self->peer);
	EXPECT_FALSE(node_wakes(self->peer, QUIET_MS));
	lab_restore();
	EXPECT_TRUE(node_wakes(self->peer, PATIENCE_MS));
	EXPECT_EQ(0, ucx1_worker_wait(self->peer->worker, &request.completion, PATIENCE_MS));
}

static void *wake_soon(void *worker)
{
	usleep(QUIET_MS * 1000);
	MUST(ucx1_worker_wake(worker));
	return NULL;
}

TEST_F(sleeping, another_thread_ends_a_wait_and_so_does_its_timeout)
{
	struct ucx1_worker *worker = self->sleeper->worker;
	uint64_t start = now_ms();
	pthread_t thread;

	EXPECT_EQ(-ETIME, ucx1_worker_wait(worker, NULL, QUIET_MS));
	EXPECT_GE(now_ms() - start, QUIET_MS - 1);

	ASSERT_EQ(0, pthread_create(&thread, NULL, wake_soon, worker));
	EXPECT_EQ(0, ucx1_worker_wait(worker, NULL, PATIENCE_MS));
	pthread_join(thread, NULL);

	/* One that comes before the sleep is not lost. */
	ASSERT_EQ(0, ucx1_worker_wake(worker));
	EXPECT_EQ(0, ucx1_worker_wait(worker, NULL, PATIENCE_MS));
}

/* Sleeps whenever it can, with no timer to make up for a missed wake-up. */
static void sleep_until_count(struct node *node, struct inbox *inbox, size_t count)
{
	while (inbox->count < count) {
		if (MUST(ucx1_worker_progress(node->worker)))
			continue;
		if (!ucx1_worker_arm(node->worker) && !node_wakes(node, PATIENCE_MS))
			FAIL("the wake-up for message %zu was lost", count);
	}
}

static void rally(struct node *node, struct inbox *inbox, const struct address *to, bool serves)
{
	struct ucx1_ep *ep = ep_open(node, to, UCX1_EP_ONE_WAY);

	for (size_t i = 0; i < RALLIES; i++) {
		sleep_until_count(node, inbox, i + !serves);
		POST(ucx1_am_short(ep, ID, i, NULL, 0));
	}
	sleep_until_count(node, inbox, RALLIES);
	MUST(ep_flush(ep));
}

struct court {
	const char *settings;
	struct address address;
};

static void return_serves(struct child *parent, void *arg)
{
	struct court *court = arg;
	struct node *node = node_open(LIGHT " window=off %s", court->settings);

	child_send(parent, &node->address, sizeof(node->address));
	rally(node, inbox_open(node, ID), &court->address, false);
	child_receive(parent, &(char) { 0 }, 1);
}

TEST_F(sleeping, no_wake_up_is_lost)
{
	struct node *node = node_open(LIGHT " window=off %s", variant->settings);
	struct court court = { variant->settings, node->address };
	struct child child = child_start(return_serves, &court);
	struct inbox *inbox = inbox_open(node, ID);

	child_receive(&child, &court.address, sizeof(court.address));
	/* Jitter moves each arrival about between the last poll, the arming and the sleep. */
	if (in_lab()) {
		lab_knob("reorder_us", 400);
		lab_knob("reorder", 1);
	}
	rally(node, inbox, &court.address, true);
	EXPECT_TRUE(inbox_in_order(inbox, RALLIES));
	child_send(&child, "", 1);
	EXPECT_EQ(0, child_wait(&child));
}

TEST_HARNESS_MAIN
