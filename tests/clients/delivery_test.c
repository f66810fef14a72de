// SPDX-License-Identifier: GPL-2.0-only
/* What UCX's programs count on when they close, sleep, or lose a peer without a handler. */
#include <kselftest_harness.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "peers.h"

/* Time for news of a close or a death to arrive. */
#define NEWS_MS 200
#define BUSY_MS 12000
/* More short messages than a receiver can hold without progress. */
#define BACKLOG (is_in_guest() ? 1000 : 100000)
#define WAKE_MS 3000

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Of all workers if @worker is NULL. */
static void progress_for(ucp_worker_h worker, long ms)
{
	for (long end = now_ms() + ms; now_ms() < end; usleep(1000)) {
		if (worker)
			ucp_worker_progress(worker);
		else
			progress_all();
	}
}

static void write_and_close(ucp_ep_h ep)
{
	MUST(await(ucp_stream_send_nbx(ep, "written", 8, PLAIN)));
	MUST(await(ucp_ep_close_nbx(ep, PLAIN)));
	progress_for(NULL, NEWS_MS);
}

static void read_what_was_written(ucp_ep_h ep)
{
	char text[8] = "";
	size_t length;

	MUST(await(ucp_stream_recv_nbx(ep, text, sizeof(text), &length, PLAIN)));
	CHECK(!memcmp(text, "written", sizeof(text)));
}

TEST(a_stream_is_read_after_its_writer_has_closed)
{
	struct pair pair = pair_open(UCP_FEATURE_STREAM);
	ucp_ep_h back = ep_open(pair.to, address_of(pair.from), NULL);

	write_and_close(pair.ep);
	read_what_was_written(back);
}

TEST(a_stream_is_read_on_an_endpoint_made_after_the_close)
{
	struct pair pair = pair_open(UCP_FEATURE_STREAM);

	write_and_close(pair.ep);
	read_what_was_written(ep_open(pair.to, address_of(pair.from), NULL));
}

TEST(tagged_messages_go_back_after_the_writer_has_closed)
{
	struct pair pair = pair_open(UCP_FEATURE_STREAM);
	ucp_ep_h back = ep_open(pair.to, address_of(pair.from), NULL);

	write_and_close(pair.ep);
	read_what_was_written(back);
	exchange(back, pair.from, 1);
	exchange(back, pair.from, LONG_BYTES);
}

TEST(a_close_waits_for_a_busy_receiver)
{
	const char *nic = getenv("LAB_NIC");
	uint64_t *numbers = (uint64_t *)pattern(BACKLOG * sizeof(*numbers), 0);
	struct pair pair;
	void *close;

	if (nic && !strcmp(nic, "rxe"))
		SKIP(return, "the long wait is the same on every device");
	pair = pair_open(0);
	exchange(pair.ep, pair.to, 1);
	for (int i = 0; i < BACKLOG; i++) {
		void *send;

		numbers[i] = i;
		send = ucp_tag_send_nbx(pair.ep, &numbers[i], sizeof(*numbers), TAG, PLAIN);
		ASSERT_FALSE(UCS_PTR_IS_ERR(send));
		if (send)
			ucp_request_free(send);
	}
	close = ucp_ep_close_nbx(pair.ep, PLAIN);
	ASSERT_TRUE(UCS_PTR_IS_PTR(close));
	progress_for(pair.from, nic ? BUSY_MS : NEWS_MS);
	ASSERT_EQ(UCS_INPROGRESS, ucp_request_check_status(close));

	for (int i = 0; i < BACKLOG; i++) {
		uint64_t number = BACKLOG;

		MUST(await(ucp_tag_recv_nbx(pair.to, &number, sizeof(number), TAG, EXACT, PLAIN)));
		ASSERT_EQ(i, number);
	}
	MUST(await(close));
}

TEST(a_long_send_outlasts_the_close_of_its_endpoint)
{
	uint8_t *data = pattern(LONG_BYTES, 1), *room = pattern(LONG_BYTES, 2);
	struct pair pair = pair_open(0);
	void *send = ucp_tag_send_nbx(pair.ep, data, LONG_BYTES, TAG, PLAIN);

	MUST(await(ucp_ep_close_nbx(pair.ep, PLAIN)));
	progress_for(NULL, NEWS_MS);
	ASSERT_TRUE(UCS_PTR_IS_PTR(send));
	ASSERT_EQ(UCS_INPROGRESS, ucp_request_check_status(send));
	MUST(await(ucp_tag_recv_nbx(pair.to, room, LONG_BYTES, TAG, EXACT, PLAIN)));
	MUST(await(send));
	EXPECT_EQ(0, memcmp(data, room, LONG_BYTES));
}

/* Sleeping */

/* The pair's sender is the one that sleeps. */
struct sleeper {
	struct pair pair;
	void (*call)(struct sleeper *sleeper);
	void *request;
	struct outcome outcome;
	char room[8];
};

FIXTURE(armed)
{
	struct sleeper sleeper;
};

FIXTURE_VARIANT(armed)
{
	ucs_thread_mode_t mode;
};

FIXTURE_VARIANT_ADD(armed, single) { UCS_THREAD_MODE_SINGLE };
FIXTURE_VARIANT_ADD(armed, from_thread) { UCS_THREAD_MODE_MULTI };

FIXTURE_SETUP(armed)
{
	struct pair *pair = &self->sleeper.pair;

	pair->context = context_open(0);
	pair->from = worker_open(context_open(0), variant->mode);
	pair->to = worker_open(pair->context, UCS_THREAD_MODE_SINGLE);
	pair->ep = ep_open(pair->from, address_of(pair->to), NULL);
	exchange(pair->ep, pair->to, 1);
}

FIXTURE_TEARDOWN(armed)
{
}

static bool wakes(ucp_worker_h worker, int timeout_ms)
{
	struct pollfd descriptor = { .events = POLLIN };

	MUST(ucp_worker_get_efd(worker, &descriptor.fd));
	return poll(&descriptor, 1, timeout_ms) > 0;
}

static void *make_call(void *sleeper)
{
	((struct sleeper *)sleeper)->call(sleeper);
	return NULL;
}

/* Arms the worker and makes the call. From then on it gets progress only when it is woken. */
static ucs_status_t sleep_through(struct sleeper *sleeper, void (*call)(struct sleeper *),
				  ucs_thread_mode_t mode)
{
	ucp_worker_h worker = sleeper->pair.from;
	pthread_t thread;

	progress_for(NULL, NEWS_MS / 4);
	WAIT_FOR(ucp_worker_arm(worker) == UCS_OK && !wakes(worker, 20));
	sleeper->call = call;
	if (mode == UCS_THREAD_MODE_MULTI)
		CHECK(!pthread_create(&thread, NULL, make_call, sleeper) &&
		      !pthread_join(thread, NULL));
	else
		call(sleeper);
	if (!UCS_PTR_IS_PTR(sleeper->request))
		return UCS_PTR_STATUS(sleeper->request);

	while (!sleeper->outcome.calls) {
		for (long end = now_ms() + WAKE_MS; !wakes(worker, 1);) {
			CHECK(now_ms() < end);
			ucp_worker_progress(sleeper->pair.to);
		}
		ucp_worker_progress(worker);
		WAIT_FOR(ucp_worker_arm(worker) == UCS_OK);
	}
	return sleeper->outcome.status;
}

#define TELLING(sleeper, ...) \
	PARAM(CALLS | UCP_OP_ATTR_FLAG_NO_IMM_CMPL, __VA_ARGS__, .user_data = &(sleeper)->outcome)

static void receive(struct sleeper *sleeper)
{
	sleeper->request = ucp_tag_recv_nbx(sleeper->pair.from, sleeper->room,
					    sizeof(sleeper->room), TAG, EXACT,
					    TELLING(sleeper, .cb.recv = received));
}

TEST_F(armed, receive_that_matches_an_early_message)
{
	struct pair *pair = &self->sleeper.pair;
	ucp_tag_recv_info_t info;

	MUST(await(ucp_tag_send_nbx(ep_open(pair->to, address_of(pair->from), NULL), "early", 6,
				    TAG, PLAIN)));
	WAIT_FOR(ucp_tag_probe_nb(pair->from, TAG, EXACT, 0, &info));
	MUST(sleep_through(&self->sleeper, receive, variant->mode));
	EXPECT_STREQ("early", self->sleeper.room);
}

static void cancel(struct sleeper *sleeper)
{
	ucp_request_cancel(sleeper->pair.from, sleeper->request);
}

TEST_F(armed, cancel)
{
	receive(&self->sleeper);
	EXPECT_EQ(UCS_ERR_CANCELED, sleep_through(&self->sleeper, cancel, variant->mode));
}

static void flush(struct sleeper *sleeper)
{
	sleeper->request = ucp_ep_flush_nbx(sleeper->pair.ep, TELLING(sleeper, .cb.send = sent));
}

TEST_F(armed, flush)
{
	MUST(sleep_through(&self->sleeper, flush, variant->mode));
}

static void close_endpoint(struct sleeper *sleeper)
{
	sleeper->request = ucp_ep_close_nbx(sleeper->pair.ep, TELLING(sleeper, .cb.send = sent));
}

TEST_F(armed, close)
{
	MUST(sleep_through(&self->sleeper, close_endpoint, variant->mode));
}

static void send_one(struct sleeper *sleeper)
{
	sleeper->request = ucp_tag_send_nbx(sleeper->pair.ep, "", 1, TAG,
					    TELLING(sleeper, .cb.send = sent));
}

TEST_F(armed, send_whose_callback_is_all_that_is_left)
{
	MUST(sleep_through(&self->sleeper, send_one, variant->mode));
}

static void send_behind_others(struct sleeper *sleeper)
{
	void *send = NULL;

	for (int i = 0; i < BACKLOG && !send; i++)
		send = ucp_tag_send_nbx(sleeper->pair.ep, "", 1, TAG, PLAIN);
	CHECK(UCS_PTR_IS_PTR(send));
	send_one(sleeper);
}

TEST_F(armed, send_that_has_to_queue)
{
	MUST(sleep_through(&self->sleeper, send_behind_others, variant->mode));
}

/* Losing a peer */

/* What two processes tell each other, in shared memory. */
struct board {
	uint8_t addresses[2][1024], key[1024];
	uint64_t memory;
	volatile bool ready[2];
};

/* The process under test, and its view of the one that it will lose. */
struct survivor {
	struct board *board;
	pid_t peer;
	ucp_worker_h worker;
	struct outcome *on_loss; /* for the endpoint that sends; NULL for no handler */
};

/* Returns the other side's address. */
static const ucp_address_t *meet(struct board *board, int side, ucp_worker_h worker)
{
	ucp_address_t *address;
	size_t length;

	MUST(ucp_worker_get_address(worker, &address, &length));
	CHECK(length <= sizeof(board->addresses[side]));
	memcpy(board->addresses[side], address, length);
	__sync_synchronize();
	board->ready[side] = true;
	WAIT_FOR(board->ready[!side]);
	__sync_synchronize();
	return (const ucp_address_t *)board->addresses[!side];
}

static void be_the_peer(struct survivor *survivor, bool sends)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = pattern(LONG_BYTES, 1),
		.length = LONG_BYTES,
	};
	ucp_context_h context = context_open(0);
	ucp_worker_h worker = worker_open(context, UCS_THREAD_MODE_SINGLE);
	struct board *board = survivor->board;
	const ucp_address_t *address;
	ucp_mem_h memory;
	size_t length;
	void *key;

	MUST(ucp_mem_map(context, &params, &memory));
	MUST(ucp_rkey_pack(context, memory, &key, &length));
	CHECK(length <= sizeof(board->key));
	memcpy(board->key, key, length);
	board->memory = (uintptr_t)params.address;
	address = meet(board, 1, worker);
	if (sends)
		CHECK(UCS_PTR_IS_PTR(ucp_tag_send_nbx(ep_open(worker, address, survivor->on_loss),
						      params.address, LONG_BYTES, TAG, PLAIN)));
	progress_for(worker, 1000L * TEST_TIMEOUT_DEFAULT);
}

static const ucp_address_t *start_peer(struct survivor *survivor, bool sends)
{
	survivor->board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(survivor->board != MAP_FAILED);
	survivor->peer = fork();
	CHECK(survivor->peer >= 0);
	if (!survivor->peer) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		be_the_peer(survivor, sends);
		_exit(EXIT_FAILURE);
	}
	survivor->worker = worker_open(context_open(0), UCS_THREAD_MODE_SINGLE);
	return meet(survivor->board, 0, survivor->worker);
}

static ucp_ep_h reach_peer(struct survivor *survivor)
{
	const ucp_address_t *address = start_peer(survivor, false);
	ucp_ep_h ep = ep_open(survivor->worker, address, survivor->on_loss);

	MUST(await(ucp_tag_send_nbx(ep, "", 1, TAG, PLAIN)));
	MUST(await(ucp_ep_flush_nbx(ep, PLAIN)));
	progress_for(NULL, NEWS_MS);
	return ep;
}

static void kill_peer(struct survivor *survivor)
{
	int status;

	CHECK(!kill(survivor->peer, SIGKILL));
	CHECK_EQ(survivor->peer, waitpid(survivor->peer, &status, 0));
	CHECK_EQ(SIGKILL, status);
}

static void lose_a_send(struct survivor *survivor)
{
	ucp_ep_h ep = reach_peer(survivor);
	void *send = ucp_tag_send_nbx(ep, pattern(LONG_BYTES, 1), LONG_BYTES, TAG, PLAIN);

	progress_for(NULL, NEWS_MS);
	kill_peer(survivor);
	CHECK_EQ(UCS_ERR_CONNECTION_RESET, await(send));
}

static void lose_a_later_send(struct survivor *survivor)
{
	ucp_ep_h ep = reach_peer(survivor);

	kill_peer(survivor);
	progress_for(NULL, NEWS_MS);
	CHECK_EQ(UCS_ERR_CONNECTION_RESET, await(ucp_tag_send_nbx(ep, "", 1, TAG, PLAIN)) ?:
						   await(ucp_ep_flush_nbx(ep, PLAIN)));
}

static void lose_a_put(struct survivor *survivor)
{
	ucp_ep_h ep = reach_peer(survivor);
	ucp_rkey_h key;

	MUST(ucp_ep_rkey_unpack(ep, survivor->board->key, &key));
	kill_peer(survivor);
	/* Without progress, so that the put is posted. */
	usleep(1000 * NEWS_MS);
	CHECK_EQ(UCS_ERR_CONNECTION_RESET,
		 await(ucp_put_nbx(ep, "", 1, survivor->board->memory, key, PLAIN)) ?:
			 await(ucp_ep_flush_nbx(ep, PLAIN)));
}

/* The receiver has made no endpoint, so only the sender's can have a handler. */
static void lose_a_receive(struct survivor *survivor)
{
	ucp_tag_message_h message;
	ucp_tag_recv_info_t info;

	start_peer(survivor, true);
	WAIT_FOR((message = ucp_tag_probe_nb(survivor->worker, TAG, EXACT, 1, &info)));
	kill_peer(survivor);
	progress_for(NULL, NEWS_MS);
	CHECK_EQ(UCS_ERR_CONNECTION_RESET,
		 await(ucp_tag_msg_recv_nbx(survivor->worker, pattern(LONG_BYTES, 2), LONG_BYTES,
					    message, PLAIN)));
}

FIXTURE(losing) {};

/* clang-format off */
FIXTURE_VARIANT(losing)
{
	void (*lose)(struct survivor *survivor);
};

FIXTURE_VARIANT_ADD(losing, send) { lose_a_send };
FIXTURE_VARIANT_ADD(losing, later_send) { lose_a_later_send };
FIXTURE_VARIANT_ADD(losing, put) { lose_a_put };
FIXTURE_VARIANT_ADD(losing, receive) { lose_a_receive };
/* clang-format on */

FIXTURE_SETUP(losing)
{
	ASSERT_EQ(0, setrlimit(RLIMIT_CORE, &(struct rlimit) {}));
}

FIXTURE_TEARDOWN(losing)
{
}

static bool has_line_with(const char *text, const char *first, const char *second)
{
	char *rest = strdupa(text);

	for (const char *line; (line = strsep(&rest, "\n"));) {
		if (strstr(line, first) && strstr(line, second))
			return true;
	}
	return false;
}

TEST_F(losing, aborts_without_a_handler)
{
	const char *log;
	int status = 0;
	pid_t pid;

	capture_log();
	pid = fork();
	if (!pid) {
		variant->lose(&(struct survivor) {});
		_exit(EXIT_SUCCESS);
	}
	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	log = captured_log();
	EXPECT_EQ(SIGABRT, WTERMSIG(status));
	EXPECT_TRUE(has_line_with(log, "ucx1", "died"))
	TH_LOG("the log has: %s", log);
}

TEST_F(losing, is_an_error_with_a_handler)
{
	static struct outcome loss;

	variant->lose(&(struct survivor) { .on_loss = &loss });
	progress_for(NULL, NEWS_MS);
	EXPECT_EQ(variant->lose != lose_a_receive, loss.calls);
}

TEST(an_idle_endpoint_outlives_its_peer_without_a_handler)
{
	struct survivor survivor = {};
	ucp_ep_h ep = reach_peer(&survivor);

	kill_peer(&survivor);
	progress_for(NULL, NEWS_MS);
	MUST(await(ucp_worker_flush_nbx(survivor.worker, PLAIN)));
	MUST(await(ucp_ep_close_nbx(ep, PLAIN)));
	worker_close(survivor.worker);
}

static ucs_status_t note_reply(void *reply, const void *header, size_t header_length, void *data,
			       size_t length, const ucp_am_recv_param_t *param)
{
	*(ucp_ep_h *)reply = param->reply_ep;
	return UCS_OK;
}

TEST(a_client_outlives_the_close_of_its_reply_endpoint)
{
	static ucp_ep_h reply;
	struct pair pair = pair_open(0);
	ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
			      UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.cb = note_reply,
		.arg = &reply,
	};

	MUST(ucp_worker_set_am_recv_handler(pair.to, &handler));
	MUST(await(ucp_am_send_nbx(pair.ep, 0, NULL, 0, "x", 1,
				   PARAM(UCP_OP_ATTR_FIELD_FLAGS,
					 .flags = UCP_AM_SEND_FLAG_REPLY))));
	WAIT_FOR(reply);
	MUST(await(ucp_ep_close_nbx(reply, PLAIN)));
	progress_for(NULL, NEWS_MS);
	exchange(pair.ep, pair.to, LONG_BYTES);
}

PEERS_MAIN
