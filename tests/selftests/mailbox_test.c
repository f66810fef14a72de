// SPDX-License-Identifier: GPL-2.0-only
/* Mailboxes hand files over, wake their owners and announce their ends. No device is needed. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/box.h"
#include "kselftest_harness.h"

#define STRANGER 60003
#define MEMLOCK (1 << 20)
#define STACK_BYTES (64 << 10)

FIXTURE(mailbox)
{
	struct box box;
};

FIXTURE_SETUP(mailbox)
{
	scene_begin();
	self->box = box_open();
}

FIXTURE_TEARDOWN(mailbox)
{
	raw_end();
}

static struct ucx1_ioc_collect collect(const struct box *box, struct ucx1_ioc_name from)
{
	struct ucx1_ioc_collect letter = {};

	MUST(CALL(box->raw, COLLECT, &letter));
	if (memcmp(&letter.out_from, &from, sizeof(from)) != 0)
		FAIL("the letter is from %u, not %u", letter.out_from.id, from.id);
	return letter;
}

static bool gets_files(const struct box *box, struct ucx1_ioc_name from)
{
	struct ucx1_ioc_collect letter = collect(box, from);

	return !letter.out_failure && fcntl(letter.out_fds[0], F_GETFD) == FD_CLOEXEC &&
	       box_file_holds(letter.out_fds[0], "first") &&
	       box_file_holds(letter.out_fds[1], "second");
}

static uint32_t gets_failure(const struct box *box, struct ucx1_ioc_name from)
{
	struct ucx1_ioc_collect letter = collect(box, from);

	return letter.out_fds[0] == -1 && letter.out_fds[1] == -1 ? letter.out_failure : 0;
}

static bool is_empty(const struct box *box)
{
	return CALL(box->raw, COLLECT, &(struct ucx1_ioc_collect) {}) == -ENOENT;
}

static int knock(const struct box *box, struct ucx1_ioc_name to)
{
	return CALL(box->raw, KNOCK, &(struct ucx1_ioc_knock) { .to = to });
}

static int close_box(const struct box *box)
{
	return CALL(box->raw, CLOSE, &(struct ucx1_ioc_plain) {});
}

static int evict(const struct raw *raw, uint32_t id, uint32_t handle)
{
	return CALL(raw, EVICT, (&(struct ucx1_ioc_evict) { 0, UCX1_PORT_LOCAL, id, handle }));
}

static void arm(const struct box *box, uint32_t timeout_ms)
{
	struct ucx1_ioc_arm cmd = { 0, 7, box->raw->status->events, timeout_ms };

	MUST(CALL(box->raw, ARM, &cmd));
}

static bool wakes(const struct box *box, int timeout_ms)
{
	return poll(&(struct pollfd) { box->raw->fd, POLLIN }, 1, timeout_ms) == 1;
}

TEST_F(mailbox, opening_checks_every_field)
{
	struct raw *raw = raw_file();
	const struct ucx1_ioc_open_mailbox good = { 0, self->box.table->fd, 1 };
	const int bad_fds[] = { -1, 999, box_file(""), raw->fd, self->box.raw->fd };
	struct ucx1_ioc_open_mailbox cmd = good;

	for (size_t i = 0; i < ARRAY_SIZE(bad_fds); i++) {
		cmd.exports_fd = bad_fds[i];
		EXPECT_EQ(-EBADF, CALL(raw, OPEN_MAILBOX, &cmd));
	}
	cmd = good;
	cmd.max_endpoints = 0;
	EXPECT_EQ(-EINVAL, CALL(raw, OPEN_MAILBOX, &cmd));
	cmd.max_endpoints = (1 << UCX1_ENDPOINT_INDEX_BITS) + 1;
	EXPECT_EQ(-EINVAL, CALL(raw, OPEN_MAILBOX, &cmd));
	cmd.max_endpoints--;
	cmd.reserved = 1;
	EXPECT_EQ(-EINVAL, CALL(raw, OPEN_MAILBOX, &cmd));
	EXPECT_EQ(-EINVAL, CALL(raw, OPEN_EXPORTS, &(struct ucx1_ioc_plain) { .reserved = 1 }));

	cmd.reserved = 0;
	EXPECT_EQ(-EBADFD, CALL(self->box.table, OPEN_MAILBOX, &cmd));
	ASSERT_EQ(0, CALL(raw, OPEN_MAILBOX, &cmd));
	EXPECT_EQ(self->box.host, cmd.out_host);
	EXPECT_NE(self->box.name.cookie, cmd.out_name.cookie);
	EXPECT_EQ(-EBADFD, CALL(raw, OPEN_MAILBOX, &cmd));
	EXPECT_EQ(-EBADFD, CALL(raw, OPEN_EXPORTS, &(struct ucx1_ioc_plain) {}));
	EXPECT_EQ(NULL, raw_map(raw, &cmd.out_status, PROT_WRITE));
}

static void borrow_table(struct child *parent, void *arg)
{
	struct ucx1_ioc_open_mailbox cmd = { 0, ((struct raw *)arg)->fd, 1 };

	if (CALL(raw_file(), OPEN_MAILBOX, &cmd) != -EPERM)
		FAIL("a child may use its parent's table");
}

TEST_F(mailbox, needs_a_table_of_its_own_address_space)
{
	EXPECT_EQ(0, child_run(borrow_table, self->box.table));
}

TEST_F(mailbox, files_go_once_each_way_and_in_order)
{
	struct box *a = &self->box, b = box_open(), c = box_open();

	EXPECT_TRUE(is_empty(a));
	ASSERT_EQ(0, box_post(&c, a->name));
	ASSERT_EQ(0, box_post(a, a->name));
	ASSERT_EQ(0, box_post(&b, a->name));
	ASSERT_EQ(0, box_post(a, b.name));
	EXPECT_EQ(3, a->raw->status->events);
	EXPECT_TRUE(gets_files(a, c.name));
	EXPECT_TRUE(gets_files(a, a->name));
	EXPECT_TRUE(gets_files(a, b.name));
	EXPECT_TRUE(gets_files(&b, a->name));

	EXPECT_EQ(-EEXIST, box_post(a, a->name));
	EXPECT_EQ(-EEXIST, box_post(a, b.name));
	EXPECT_EQ(-EEXIST, box_post(&b, a->name));
	EXPECT_TRUE(is_empty(a) && is_empty(&b) && is_empty(&c));
}

TEST_F(mailbox, a_wrong_name_reaches_nothing)
{
	struct box other = box_open();
	struct ucx1_ioc_name name = other.name;

	name.cookie ^= 1ULL << 63;
	EXPECT_EQ(-ENOENT, box_post(&self->box, name));
	EXPECT_EQ(-ENOENT, knock(&self->box, name));
	name = (struct ucx1_ioc_name) { other.name.cookie, self->box.name.id };
	EXPECT_EQ(-ENOENT, box_post(&self->box, name));
	name = other.name;
	name.reserved = 1;
	EXPECT_EQ(-EINVAL, box_post(&self->box, name));
	EXPECT_EQ(-EINVAL, knock(&self->box, name));
	EXPECT_EQ(-EINVAL,
		  CALL(self->box.raw, KNOCK, (&(struct ucx1_ioc_knock) { 0, 1, other.name })));
	EXPECT_EQ(0, other.raw->status->events);

	ASSERT_EQ(0, close_box(&other));
	EXPECT_EQ(-ENOENT, box_post(&self->box, other.name));
	EXPECT_EQ(-ENOENT, knock(&self->box, other.name));
	EXPECT_EQ(-ENODEV, knock(&other, self->box.name));
	EXPECT_TRUE(is_empty(&self->box));
}

TEST_F(mailbox, only_shared_memory_is_posted)
{
	const int bad_fds[] = { -1, 999, self->box.raw->fd, socket(AF_UNIX, SOCK_STREAM, 0),
				open("/dev", O_RDONLY) };
	struct box other = box_open();
	struct ucx1_ioc_post cmd = { .to = other.name };
	int good = box_file("");

	for (size_t i = 0; i < 2 * ARRAY_SIZE(bad_fds); i++) {
		cmd.fds[i % 2] = bad_fds[i / 2];
		cmd.fds[!(i % 2)] = good;
		EXPECT_EQ(-EBADF, CALL(self->box.raw, POST, &cmd));
	}
	cmd = (struct ucx1_ioc_post) { 0, 1, other.name, { good, good } };
	EXPECT_EQ(-EINVAL, CALL(self->box.raw, POST, &cmd));
	/* A refused POST has not made them known to each other. */
	ASSERT_EQ(0, close_box(&self->box));
	EXPECT_TRUE(is_empty(&other));
}

TEST_F(mailbox, a_letter_outlasts_a_failed_collect)
{
	static const struct ucx1_ioc_collect constant = { .size = sizeof(constant) };
	struct rlimit usual, tight;
	int lowest;

	ASSERT_EQ(0, box_post(&self->box, self->box.name));
	lowest = box_file("");
	close(lowest);
	getrlimit(RLIMIT_NOFILE, &usual);
	for (int room = 0; room < UCX1_LETTER_FILES; room++) {
		tight = (struct rlimit) { lowest + room, usual.rlim_max };
		ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &tight));
		EXPECT_EQ(-EMFILE, CALL(self->box.raw, COLLECT, &(struct ucx1_ioc_collect) {}));
	}
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &usual));
	EXPECT_EQ(-EFAULT, CALL(self->box.raw, COLLECT, (struct ucx1_ioc_collect *)&constant));
	EXPECT_EQ(lowest, box_file(""));
	EXPECT_TRUE(gets_files(&self->box, self->box.name));
}

TEST_F(mailbox, letters_knocks_and_timeouts_wake)
{
	struct box *box = &self->box, other = box_open();

	for (int cause = 0; cause < 5; cause++) {
		arm(box, 0);
		EXPECT_FALSE(wakes(box, 0));
		if (cause == 0)
			MUST(box_post(&other, box->name));
		else if (cause == 1)
			MUST(knock(&other, box->name));
		else if (cause == 2)
			MUST(close_box(&other));
		else if (cause == 3)
			MUST(CALL(box->raw, WAKE, &(struct ucx1_ioc_plain) {}));
		else
			arm(box, 1);
		EXPECT_TRUE(wakes(box, PATIENCE_MS));
	}
}

TEST_F(mailbox, an_end_is_announced_once_and_after_the_files)
{
	struct box *box = &self->box, closed = box_open(), dropped = box_open();
	struct box evicted = box_open(), unknown = box_open();

	ASSERT_EQ(0, box_post(&closed, box->name));
	ASSERT_EQ(0, box_post(box, closed.name));
	ASSERT_EQ(0, box_post(box, dropped.name));
	ASSERT_EQ(0, close_box(&closed));
	ASSERT_EQ(0, box_post(&evicted, box->name));
	raw_drop(dropped.raw);
	ASSERT_EQ(0, evict(box->raw, evicted.name.id, 0));
	ASSERT_EQ(0, close_box(&unknown));
	EXPECT_TRUE(closed.raw->status->lost && !closed.raw->status->evicted);
	EXPECT_TRUE(evicted.raw->status->lost && evicted.raw->status->evicted);
	raw_drop(closed.raw);

	EXPECT_TRUE(gets_files(box, closed.name));
	EXPECT_EQ(UCX1_FAILURE_WORKER_CLOSED, gets_failure(box, closed.name));
	EXPECT_TRUE(gets_files(box, evicted.name));
	EXPECT_EQ(UCX1_FAILURE_WORKER_DIED, gets_failure(box, dropped.name));
	EXPECT_EQ(UCX1_FAILURE_EVICTED, gets_failure(box, evicted.name));
	EXPECT_TRUE(is_empty(box));
}

enum death {
	EXITS,
	EXECS,
	IS_KILLED,
	LEAVES_ITS_FILE,
	LEAVES_ITS_MEMORY,
	DEATHS
};

struct victim {
	struct ucx1_ioc_name peer;
	enum death death;
};

/* Lasts until the test closes its end of the socket. */
static int linger(void *parent)
{
	return (int)read(((struct child *)parent)->socket, &(char) { 0 }, 1);
}

static void post_and_die(struct child *parent, void *arg)
{
	static struct child to_test;
	struct victim *victim = arg;
	struct box box = box_open();

	to_test = *parent;
	MUST(box_post(&box, victim->peer));
	if (victim->death == LEAVES_ITS_FILE && !fork())
		_exit(linger(&to_test));
	if (victim->death == LEAVES_ITS_MEMORY)
		MUST(clone(linger, (char *)zalloc(STACK_BYTES) + STACK_BYTES, CLONE_VM, &to_test));
	child_send(parent, &box.name, sizeof(box.name));
	if (victim->death == EXECS) {
		fcntl(box.raw->fd, F_SETFD, 0);
		execlp("sleep", "sleep", "60", NULL);
	}
	if (victim->death == IS_KILLED)
		pause();
}

TEST_F(mailbox, a_death_is_announced_before_wait_returns)
{
	for (enum death death = 0; death < DEATHS; death++) {
		struct victim victim = { self->box.name, death };
		uint32_t events = self->box.raw->status->events;
		struct child child = child_start(post_and_die, &victim);
		struct ucx1_ioc_name name;

		child_receive(&child, &name, sizeof(name));
		if (death == EXECS)
			SLEEP_UNTIL(self->box.raw->status->events == events + 2);
		if (death == EXECS || death == IS_KILLED)
			kill(child.pid, SIGKILL);
		waitpid(child.pid, NULL, 0);
		EXPECT_EQ(events + 2, self->box.raw->status->events)
		TH_LOG("death %d", death);
		EXPECT_EQ(-ENOENT, knock(&self->box, name));
		EXPECT_TRUE(gets_files(&self->box, name));
		EXPECT_EQ(UCX1_FAILURE_WORKER_DIED, gets_failure(&self->box, name));
		SLEEP_UNTIL(!sysfs_text("context%u/pid", name.id));
		close(child.socket);
	}
}

static void answer_from_afar(struct child *parent, void *arg)
{
	const struct box *other = arg;
	struct ucx1_ioc_list_contexts list = { 0, UCX1_PORT_LOCAL, other->name.id };
	struct box box;

	become_user(STRANGER, MEMLOCK);
	box = box_open();
	MUST(CALL(box.raw, LIST_CONTEXTS, &list));
	if (list.id != box.name.id || evict(box.raw, other->name.id, 0) != -ENOENT)
		FAIL("a user sees another's mailbox");
	child_send(parent, &box.name, sizeof(box.name));
	child_receive(parent, &(char) { 0 }, 1);
	if (box.host != other->host || !gets_files(&box, other->name))
		FAIL("the files have not come");
	MUST(box_post(&box, other->name));
	MUST(close_box(&box));
}

static void enter_container(struct child *parent, void *arg)
{
	int status;

	MUST(unshare(CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC));
	if (!fork()) {
		answer_from_afar(parent, arg);
		_exit(EXIT_SUCCESS);
	}
	wait(&status);
	_exit(!!status);
}

TEST_F(mailbox, works_between_users_and_containers)
{
	struct child child = child_start(enter_container, &self->box);
	struct ucx1_ioc_name name;

	child_receive(&child, &name, sizeof(name));
	ASSERT_EQ(0, box_post(&self->box, name));
	child_send(&child, "", 1);
	ASSERT_EQ(0, child_wait(&child));
	EXPECT_TRUE(gets_files(&self->box, name));
	EXPECT_EQ(UCX1_FAILURE_WORKER_CLOSED, gets_failure(&self->box, name));
}

TEST_F(mailbox, a_stopped_process_gets_its_files)
{
	struct child child = child_start(answer_from_afar, &self->box);
	struct ucx1_ioc_name name;

	child_receive(&child, &name, sizeof(name));
	child_signal(&child, SIGSTOP);
	EXPECT_EQ(0, box_post(&self->box, name));
	EXPECT_EQ(0, knock(&self->box, name));
	child_send(&child, "", 1);
	child_signal(&child, SIGCONT);
	EXPECT_EQ(0, child_wait(&child));
}

static void post_too_much(struct child *parent, void *arg)
{
	struct ucx1_ioc_open_mailbox cmd = { .max_endpoints = 1 };
	const struct box *receiver = arg;
	struct box box;

	become_user(STRANGER, MEMLOCK);
	box = box_open();
	cmd.exports_fd = box.table->fd;
	if (CALL(raw_file(), OPEN_MAILBOX, &cmd) != -EUSERS)
		FAIL("a mailbox does not count as a context");
	MUST(box_post(&box, receiver->name));
	MUST(close_box(&box));

	box = box_open();
	if (box_post(&box, receiver->name) != -EUSERS)
		FAIL("the letter of a closed mailbox does not count");
	child_send(parent, "", 1);
	child_receive(parent, &(char) { 0 }, 1);
	MUST(box_post(&box, receiver->name));
}

TEST_F(mailbox, a_user_pays_for_mailboxes_and_for_letters_that_wait)
{
	uint64_t contexts, keys;
	struct child child;

	NEED_GUEST("change a module parameter");
	contexts = box_set_quota(UCX1_QUOTA_CONTEXTS, 1);
	keys = box_set_quota(UCX1_QUOTA_KEYS, 1);
	child = child_start(post_too_much, &self->box);
	SLEEP_UNTIL(child_has_sent(&child));
	EXPECT_EQ(0, CALL(self->box.raw, COLLECT, &(struct ucx1_ioc_collect) {}));
	send(child.socket, "", 1, MSG_NOSIGNAL);
	EXPECT_EQ(0, child_wait(&child));
	box_set_quota(UCX1_QUOTA_CONTEXTS, contexts);
	box_set_quota(UCX1_QUOTA_KEYS, keys);
}

TEST_F(mailbox, is_inspected_through_its_statistics_page)
{
	struct box *box = &self->box, peer = box_open();
	struct ucx1_ioc_context_stats *head = raw_map(box->raw, &box->raw->open.out_stats,
						      PROT_WRITE);
	struct ucx1_ioc_endpoint_stats *entries = (void *)((char *)head + UCX1_STATS_HEAD);
	uint32_t *peers = (uint32_t *)(entries + BOX_ENDPOINTS), last = BOX_ENDPOINTS - 1;
	struct ucx1_ioc_list_contexts context = { 0, UCX1_PORT_LOCAL, box->name.id };
	struct ucx1_ioc_list_endpoints endpoint = { 0, UCX1_PORT_LOCAL, box->name.id };

	ASSERT_NE(NULL, head);
	entries[0].stage = UCX1_STAGE_READY;
	entries[last] = (struct ucx1_ioc_endpoint_stats) { 5, .stage = UCX1_STAGE_READY };
	memset(peers, 0xff, BOX_ENDPOINTS * sizeof(*peers));
	peers[last] = peer.name.id;
	head->endpoints_end = last;
	EXPECT_EQ(1, raw_attribute(box->raw, "endpoints"));
	head->endpoints_end = UINT32_MAX;
	ASSERT_EQ(0, box_post(box, peer.name));
	ASSERT_EQ(0, close_box(&peer));

	ASSERT_EQ(0, CALL(box->raw, LIST_CONTEXTS, &context));
	EXPECT_EQ(box->name.id, context.id);
	EXPECT_EQ(getpid(), context.out_pid);
	EXPECT_EQ(2, context.out_endpoints);
	EXPECT_EQ(1, context.out_unread);
	EXPECT_STREQ("shm", sysfs_text("context%u/port", box->name.id));

	ASSERT_EQ(0, CALL(box->raw, LIST_ENDPOINTS, &endpoint));
	EXPECT_EQ(0, endpoint.index + endpoint.out_failure);
	endpoint.index++;
	ASSERT_EQ(0, CALL(box->raw, LIST_ENDPOINTS, &endpoint));
	EXPECT_EQ(last, endpoint.out_handle);
	EXPECT_EQ(5, endpoint.out_stats.messages);
	EXPECT_EQ(peer.name.id, endpoint.out_peer_context);
	EXPECT_EQ(UCX1_FAILURE_WORKER_CLOSED, endpoint.out_failure);
	endpoint.index++;
	EXPECT_EQ(-ENOENT, CALL(box->raw, LIST_ENDPOINTS, &endpoint));
	EXPECT_EQ(-EOPNOTSUPP, evict(box->raw, box->name.id, last));
	EXPECT_EQ(-ENOENT, evict(box->raw, peer.name.id, 0));
}

TEST_HARNESS_MAIN
