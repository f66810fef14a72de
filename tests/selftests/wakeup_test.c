// SPDX-License-Identifier: GPL-2.0-only
/* The program's own calls wake an armed worker, and ucx1_worker_wake() ends every wait. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "common/duo.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define WAKE_MS 3000
#define QUIET_MS 20
#define ASLEEP_US 100000

/* The sender is the one that sleeps. */
struct sleeper {
	struct duo duo;
	struct node *node;
	struct job job;
	struct ucx1_completion completion;
	void (*call)(struct sleeper *sleeper);
};

FIXTURE(armed)
{
	struct sleeper sleeper;
};

FIXTURE_VARIANT(armed)
{
	const char *settings;
	bool from_thread;
};

FIXTURE_VARIANT_ADD(armed, rc) { "transport=rc" };
FIXTURE_VARIANT_ADD(armed, dc) { "transport=dc" };
FIXTURE_VARIANT_ADD(armed, from_thread) { "threads=multi", true };
FIXTURE_VARIANT_ADD(armed, shm) { LOCAL };

FIXTURE_SETUP(armed)
{
	NEED_TRANSPORT(variant->settings);
	fixture_begin();
	self->sleeper.duo = duo_open("window=8 %s", variant->settings);
	self->sleeper.node = self->sleeper.duo.from->node;
}

FIXTURE_TEARDOWN(armed)
{
	fixture_end();
}

static bool rests(struct node *node)
{
	node_arm(node);
	return !node_wakes(node, QUIET_MS);
}

static void *make_call(void *sleeper)
{
	((struct sleeper *)sleeper)->call(sleeper);
	return NULL;
}

/* Arms the worker and makes the call. From then on it gets progress only when it is woken. */
static void sleep_through(struct sleeper *sleeper, void (*call)(struct sleeper *), bool from_thread)
{
	struct node *node = sleeper->node;
	pthread_t thread;

	settle();
	WAIT_FOR(rests(node));
	sleeper->call = call;
	if (from_thread)
		CHECK(!pthread_create(&thread, NULL, make_call, sleeper) &&
		      !pthread_join(thread, NULL));
	else
		call(sleeper);

	while (sleeper->completion.count || (sleeper->job.started && !sleeper->job.ended)) {
		node->stopped = true;
		WAIT_WITHIN(WAKE_MS, node_wakes(node, 1));
		node->stopped = false;
		progress_all();
		node_arm(node);
	}
}

static void receive(struct sleeper *sleeper)
{
	side_receive(sleeper->duo.from, TAGGED, payload_open(UCX1_CONTIGUOUS, RENDEZVOUS_BYTES),
		     &sleeper->job);
}

TEST_F(armed, receive_that_matches_an_early_message)
{
	struct sleeper *sleeper = &self->sleeper;

	for (int i = 0; i < LENGTHS; i++) {
		struct job send = {};

		side_send(sleeper->duo.to, TAGGED, payload_open(UCX1_CONTIGUOUS, each_length[i]),
			  &send);
		MUST(ep_flush(sleeper->duo.to->ep));
		WAIT_FOR(node_info(sleeper->node).unexpected_messages);
		sleep_through(sleeper, receive, variant->from_thread);
		EXPECT_EQ(0, sleeper->job.status);
		ASSERT_EQ(0, JOB_AWAIT(&send));
	}
}

static void cancel_request(struct sleeper *sleeper)
{
	MUST(ucx1_request_cancel(sleeper->job.request));
}

TEST_F(armed, cancel_of_a_receive)
{
	receive(&self->sleeper);
	sleep_through(&self->sleeper, cancel_request, variant->from_thread);
	EXPECT_EQ(-ECANCELED, self->sleeper.job.status);
}

static void cancel_endpoint(struct sleeper *sleeper)
{
	MUST(ucx1_ep_flush(sleeper->duo.from->ep, UCX1_CANCEL, &sleeper->completion));
}

TEST_F(armed, cancel_of_an_endpoint)
{
	struct sleeper *sleeper = &self->sleeper;

	side_send(sleeper->duo.from, SYNCHRONOUS, payload_open(UCX1_CONTIGUOUS, INLINE_BYTES),
		  &sleeper->job);
	MUST(ep_flush(sleeper->duo.from->ep));
	sleep_through(sleeper, cancel_endpoint, variant->from_thread);
	EXPECT_EQ(-ECANCELED, sleeper->job.status);
}

static void flush_endpoint(struct sleeper *sleeper)
{
	MUST(ucx1_ep_flush(sleeper->duo.from->ep, 0, &sleeper->completion));
}

static void flush_worker(struct sleeper *sleeper)
{
	MUST(ucx1_worker_flush(sleeper->node->worker, &sleeper->completion));
}

TEST_F(armed, flush)
{
	struct sleeper *sleeper = &self->sleeper;
	struct region *remote = region_open(sleeper->duo.to->node, 8, UCX1_MEM_ALL);

	for (int i = 0; i < 2; i++) {
		POST(ucx1_put_short(sleeper->duo.from->ep, "x", 1, remote->address + i,
				    remote->rkey));
		sleep_through(sleeper, i ? flush_worker : flush_endpoint, variant->from_thread);
		EXPECT_EQ(0, sleeper->completion.status);
		EXPECT_EQ('x', remote->bytes[i]);
	}
}

static void close_endpoint(struct sleeper *sleeper)
{
	MUST(ucx1_ep_close(sleeper->duo.from->ep, 0, &sleeper->completion));
}

TEST_F(armed, close)
{
	sleep_through(&self->sleeper, close_endpoint, variant->from_thread);
	EXPECT_EQ(0, self->sleeper.completion.status);
}

static void send_fragments(struct sleeper *sleeper)
{
	side_send(sleeper->duo.from, TAGGED, payload_open(UCX1_PACKED, FRAGMENTED_BYTES),
		  &sleeper->job);
}

static void send_without_credit(struct sleeper *sleeper)
{
	ep_clog(sleeper->duo.from->ep);
	send_fragments(sleeper);
	CHECK_EQ(UCX1_IN_PROGRESS, sleeper->job.status);
}

TEST_F(armed, send_that_waits_for_credit)
{
	sleep_through(&self->sleeper, send_without_credit, variant->from_thread);
	EXPECT_EQ(0, self->sleeper.job.status);
}

TEST_F(armed, send_that_waits_for_its_connection)
{
	struct sleeper *sleeper = &self->sleeper;

	sleeper->duo.from->ep = ep_open(sleeper->node, &sleeper->duo.to->node->address, 0);
	sleep_through(sleeper, send_fragments, variant->from_thread);
	EXPECT_EQ(0, sleeper->job.status);
}

static void end_own_request(struct sleeper *sleeper)
{
	MUST(ucx1_request_end(sleeper->job.request, -EIO));
}

TEST_F(armed, end_of_an_own_request)
{
	struct sleeper *sleeper = &self->sleeper;
	struct ucx1_request_options options = job_options(&sleeper->job);

	MUST(ucx1_request_begin(sleeper->node->worker, &options, &sleeper->job.request));
	job_started(&sleeper->job, UCX1_IN_PROGRESS);
	sleep_through(sleeper, end_own_request, variant->from_thread);
	EXPECT_EQ(-EIO, sleeper->job.status);
}

static struct ucx1_worker *waiting;

static void wake_on_signal(int number)
{
	ucx1_worker_wake(waiting);
}

static void wake_soon_by_signal(void)
{
	CHECK(!sigaction(SIGALRM, &(struct sigaction) { .sa_handler = wake_on_signal }, NULL));
	CHECK(!setitimer(ITIMER_REAL, &(struct itimerval) { .it_value.tv_usec = ASLEEP_US }, NULL));
}

static pthread_t waker;
static bool has_waker;

static void *wake_after_a_nap(void *arg)
{
	usleep(ASLEEP_US);
	MUST(ucx1_worker_wake(waiting));
	return NULL;
}

static void wake_soon_by_thread(void)
{
	CHECK(!pthread_create(&waker, NULL, wake_after_a_nap, NULL));
	has_waker = true;
}

FIXTURE(woken)
{
	struct node *node;
};

FIXTURE_VARIANT(woken)
{
	const char *settings;
	void (*wake_soon)(void);
};

FIXTURE_VARIANT_ADD(woken, by_signal) { "threads=single", wake_soon_by_signal };
FIXTURE_VARIANT_ADD(woken, by_thread) { "threads=single", wake_soon_by_thread };
FIXTURE_VARIANT_ADD(woken, multi_by_signal) { "threads=multi", wake_soon_by_signal };
FIXTURE_VARIANT_ADD(woken, multi_by_thread) { "threads=multi", wake_soon_by_thread };

FIXTURE_SETUP(woken)
{
	fixture_begin();
	self->node = node_open(COMPACT " %s", variant->settings);
	waiting = self->node->worker;
	settle();
}

FIXTURE_TEARDOWN(woken)
{
	if (has_waker)
		pthread_join(waker, NULL);
	fixture_end();
}

TEST_F(woken, wait_for_a_completion_is_interrupted)
{
	struct ucx1_completion never = { .count = 1 };

	variant->wake_soon();
	EXPECT_EQ(-EINTR, ucx1_worker_wait(waiting, &never, WAKE_MS));
	EXPECT_EQ(1, never.count);
	/* The wake-up is spent. */
	EXPECT_EQ(-ETIME, ucx1_worker_wait(waiting, &never, QUIET_MS));
}

TEST_F(woken, wait_for_a_request_is_interrupted_and_the_work_goes_on)
{
	struct ucx1_request *request;
	char text[8] = "";

	MUST(ucx1_tag_receive(waiting, text, sizeof(text), ANY_TAG, NULL, &request));
	variant->wake_soon();
	ASSERT_EQ(-EINTR, ucx1_request_wait(request, WAKE_MS));
	EXPECT_EQ(UCX1_IN_PROGRESS, ucx1_request_status(request));

	MUST(ucx1_tag_send(ep_open(self->node, &self->node->address, 0), "late", 5, 0, NULL, NULL));
	EXPECT_EQ(0, ucx1_request_wait(request, PATIENCE_MS));
	EXPECT_STREQ("late", text);
	MUST(ucx1_request_release(request, 0));
}

TEST_F(woken, wait_for_anything_returns_0)
{
	variant->wake_soon();
	EXPECT_EQ(0, ucx1_worker_wait(waiting, NULL, WAKE_MS));
}

TEST(early_wake_ends_the_next_wait_unless_progress_comes_first)
{
	struct ucx1_worker *worker = node_open(COMPACT)->worker;
	struct ucx1_completion never = { .count = 1 };

	MUST(ucx1_worker_wake(worker));
	EXPECT_EQ(-EINTR, ucx1_worker_wait(worker, &never, WAKE_MS));
	MUST(ucx1_worker_wake(worker));
	MUST(ucx1_worker_progress(worker));
	EXPECT_EQ(-ETIME, ucx1_worker_wait(worker, &never, QUIET_MS));
}

static atomic_uint waiters;

static void *wait_in_vain(void *result)
{
	struct ucx1_completion never = { .count = 1 };

	waiters++;
	*(int *)result = ucx1_worker_wait(waiting, &never, WAKE_MS);
	return NULL;
}

TEST(one_wake_ends_the_waits_of_all_threads)
{
	pthread_t threads[3];
	int results[ARRAY_SIZE(threads)];

	waiting = node_open(COMPACT " threads=multi")->worker;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, wait_in_vain, &results[i]));
	SLEEP_UNTIL(waiters == ARRAY_SIZE(threads));
	wake_after_a_nap(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], NULL);
		EXPECT_EQ(-EINTR, results[i]);
	}
}

TEST_HARNESS_MAIN
