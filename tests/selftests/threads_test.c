// SPDX-License-Identifier: GPL-2.0-only
/* Workers that several threads use, in turn or at once. */
#include <pthread.h>
#include <sys/resource.h>

#include "common/duo.h"
#include "common/transports.h"

#define THREADS 4
#define ROUNDS 40
#define TICK_US 300
#define SETTLE_US 100000
#define QUIET_US 400000
#define MOST_WAKE_UPS 100 /* a thread that looked every millisecond would have 400 */

/* Held round every call, if the worker has no lock of its own. */
static pthread_mutex_t *turn;

struct player {
	pthread_t thread;
	struct node *node;
	struct ucx1_ep *ep;
	unsigned int number;
	unsigned int callbacks;
};

/* On one CPU, threads overlap only if one of them is put aside in the middle of a call. */
static void step_aside(int signal)
{
	sched_yield();
}

static void interleave(long us)
{
	struct sigaction action = { .sa_handler = step_aside, .sa_flags = SA_RESTART };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct itimerspec period = { { 0, us * 1000 }, { 0, us * 1000 } };
	timer_t timer;

	CHECK(!sigaction(SIGUSR1, &action, NULL));
	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	CHECK(!timer_settime(timer, 0, &period, NULL));
}

static int enter(void)
{
	return turn ? pthread_mutex_lock(turn) : 0;
}

static int leave(int result)
{
	if (turn)
		pthread_mutex_unlock(turn);
	return result;
}

#define IN_TURN(call) (enter(), leave(call))

static void alone_in_callback(struct ucx1_request *request, int status, void *user)
{
	static int inside;
	struct player *player = user;

	CHECK_EQ(1, __atomic_add_fetch(&inside, 1, __ATOMIC_SEQ_CST));
	CHECK_EQ(0, status);
	sched_yield();
	/* The lock that the callback holds must let it call the library. */
	CHECK_EQ(0, ucx1_request_status(request));
	__atomic_add_fetch(&player->callbacks, 1, __ATOMIC_SEQ_CST);
	__atomic_sub_fetch(&inside, 1, __ATOMIC_SEQ_CST);
}

static void finish(struct player *player, struct ucx1_request *request)
{
	uint64_t end = now_ms() + PATIENCE_MS;
	int status;

	while ((status = IN_TURN(ucx1_request_status(request))) == UCX1_IN_PROGRESS) {
		if (!turn && player->number & 1)
			CHECK_EQ(0, ucx1_request_wait(request, PATIENCE_MS));
		else if (!MUST(IN_TURN(ucx1_worker_progress(player->node->worker))))
			sched_yield();
		CHECK(now_ms() < end);
	}
	CHECK_EQ(0, status);
	MUST(IN_TURN(ucx1_request_release(request, 0)));
}

/* Each thread sends to the next, and releases its sends while others may be ending them. */
static void *play(void *arg)
{
	struct player *player = arg;
	unsigned int next = (player->number + 1) % THREADS;
	struct ucx1_request_options options = { sizeof(options), UCX1_SYNC,
						.done = alone_in_callback, .user = player };

	for (int round = 0; round < ROUNDS; round++) {
		size_t length = each_length[round % LENGTHS];
		struct payload *source = payload_woven(UCX1_CONTIGUOUS, length, round + next);
		struct payload *target = payload_open(UCX1_CONTIGUOUS, length);
		struct ucx1_request *send, *receive;

		MUST(IN_TURN(ucx1_tag_send(player->ep, source->bytes, length, next, &options,
					   &send)));
		MUST(IN_TURN(ucx1_tag_receive(player->node->worker, target->bytes, length,
					      EXACTLY(player->number), NULL, &receive)));
		MUST(IN_TURN(ucx1_request_release(send, 0)));
		finish(player, receive);
		CHECK(payload_holds(target, length, round + player->number));
		payload_close(target);
	}
	return NULL;
}

static void play_round_the_table(struct node *node)
{
	struct ucx1_ep *ep = ep_open(node, &node->address, 0);
	struct player players[THREADS];
	sigset_t ticks;
	uint8_t byte;

	/* Sets the weave up before threads share it. */
	weave(&byte, 1, 0);
	interleave(TICK_US);
	for (int i = 0; i < THREADS; i++) {
		players[i] = (struct player) { .node = node, .ep = ep, .number = i };
		CHECK(!pthread_create(&players[i].thread, NULL, play, &players[i]));
	}
	sigemptyset(&ticks);
	sigaddset(&ticks, SIGUSR1);
	CHECK(!pthread_sigmask(SIG_BLOCK, &ticks, NULL));
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_join(players[i].thread, NULL));
	for (int i = 0; i < THREADS; i++)
		WAIT_FOR(players[i].callbacks == ROUNDS);
}

TEST_F(on, serialized_take_turns)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct node *node = node_open(COMPACT " %s threads=serialized", variant->settings);

	EXPECT_NE(UCX1_DOORBELL_BLUEFLAME, node_info(node).doorbell);
	turn = &lock;
	play_round_the_table(node);
}

TEST_F(on, multi_need_no_lock_of_their_own)
{
	struct node *node = node_open(COMPACT " %s threads=multi", variant->settings);

	EXPECT_NE(UCX1_DOORBELL_BLUEFLAME, node_info(node).doorbell);
	play_round_the_table(node);
}

static void *sleep_on(void *request)
{
	uint64_t start = now_ms();
	intptr_t status = ucx1_request_wait(request, 2 * PATIENCE_MS);

	CHECK(now_ms() - start < PATIENCE_MS);
	return (void *)status;
}

TEST_F(on, sleepers_wake_when_another_thread_ends_their_requests)
{
	struct duo duo = duo_open("%s threads=multi", variant->settings);
	struct ucx1_request *requests[THREADS];
	pthread_t sleepers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		MUST(ucx1_tag_receive(duo.to->node->worker, NULL, 0, EXACTLY(i), NULL,
				      &requests[i]));
		ASSERT_EQ(0, pthread_create(&sleepers[i], NULL, sleep_on, requests[i]));
	}
	for (int i = THREADS; i--;) {
		struct job send = {};
		void *status;

		usleep(10000);
		if (i & 1) {
			MUST(ucx1_request_cancel(requests[i]));
		} else {
			tag_send(duo.from->ep, payload_open(UCX1_CONTIGUOUS, 0), i, &send);
			WAIT_FOR(send.ended && !ucx1_request_status(requests[i]));
		}
		ASSERT_EQ(0, pthread_join(sleepers[i], &status));
		EXPECT_EQ(i & 1 ? -ECANCELED : 0, (intptr_t)status);
	}
}

static void *count_wake_ups(void *request)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	CHECK_EQ(0, (intptr_t)sleep_on(request));
	getrusage(RUSAGE_THREAD, &after);
	return (void *)(after.ru_nvcsw - before.ru_nvcsw);
}

/* No thread but the sleepers calls progress, so each has to hand the descriptor on. */
TEST_F(on, sleepers_sleep_until_their_messages_come)
{
	struct duo duo = duo_open("%s threads=multi", variant->settings);
	struct ucx1_request *requests[THREADS];
	pthread_t sleepers[THREADS];

	duo_exchange(duo, TAGGED, 1);
	duo.to->node->stopped = true;
	for (int i = 0; i < THREADS; i++) {
		MUST(ucx1_tag_receive(duo.to->node->worker, NULL, 0, EXACTLY(i), NULL,
				      &requests[i]));
		ASSERT_EQ(0, pthread_create(&sleepers[i], NULL, count_wake_ups, requests[i]));
		usleep(10000);
	}
	usleep(QUIET_US);
	for (int i = 0; i < THREADS; i++) {
		struct job send = {};
		void *wake_ups;

		tag_send(duo.from->ep, payload_open(UCX1_CONTIGUOUS, 0), i, &send);
		ASSERT_EQ(0, JOB_AWAIT(&send));
		ASSERT_EQ(0, pthread_join(sleepers[i], &wake_ups));
		EXPECT_LT((intptr_t)wake_ups, MOST_WAKE_UPS);
	}
}

TEST_F(on, sleepers_go_on_when_others_are_cancelled)
{
	struct duo duo = duo_open("%s threads=multi", variant->settings);
	struct ucx1_request *requests[THREADS];
	pthread_t sleepers[THREADS];
	struct job send = {};
	void *result;

#ifdef __SANITIZE_THREAD__
	SKIP(return, "ThreadSanitizer sees no lock in a thread that is cancelled in poll()");
#endif
	duo_exchange(duo, TAGGED, 1);
	duo.to->node->stopped = true;
	for (int i = 0; i < THREADS; i++) {
		MUST(ucx1_tag_receive(duo.to->node->worker, NULL, 0, EXACTLY(i), NULL,
				      &requests[i]));
		ASSERT_EQ(0, pthread_create(&sleepers[i], NULL, sleep_on, requests[i]));
		usleep(SETTLE_US);
	}
	/* First one that does not watch the descriptor, and last the one that does. */
	for (int i = THREADS - 1; i--;) {
		ASSERT_EQ(0, pthread_cancel(sleepers[i]));
		ASSERT_EQ(0, pthread_join(sleepers[i], &result));
		EXPECT_EQ(PTHREAD_CANCELED, result);
	}
	tag_send(duo.from->ep, payload_open(UCX1_CONTIGUOUS, 0), THREADS - 1, &send);
	ASSERT_EQ(0, JOB_AWAIT(&send));
	ASSERT_EQ(0, pthread_join(sleepers[THREADS - 1], &result));
	EXPECT_EQ(NULL, result);
}

TEST_HARNESS_MAIN
