// SPDX-License-Identifier: GPL-2.0-only
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "puppet.h"
#include "scene.h"

/* Shell commands include loading the module. */
#define ANSWER_MS (3 * PATIENCE_MS)

int (*puppet_dial)(void);
static struct puppet *puppets;

/* The puppet's own side. */
struct stage {
	struct node *node;
	struct inbox *inbox;
	struct region *region;
	struct link *links[PUPPET_LINKS];
	unsigned int link_count, sent, seed;
	bool ignoring;
};

static bool receive_all(int socket, void *data, size_t length)
{
	return recv(socket, data, length, MSG_WAITALL) == (ssize_t)length;
}

static bool send_all(int socket, const void *data, size_t length)
{
	return send(socket, data, length, MSG_NOSIGNAL) == (ssize_t)length;
}

static bool readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd) { .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

static void open_stage(struct stage *stage, const struct order *order)
{
	stage->node = node_open(LIGHT " %s", order->text);
	stage->inbox = inbox_open(stage->node, PUPPET_ID);
	stage->region = region_open(stage->node, PUPPET_BYTES, UCX1_MEM_ALL);
	stage->seed = order->number;
	/* A prefix is enough to tell one puppet from another. */
	pattern_fill(stage->region->bytes, getpagesize(), stage->seed);
}

static int send_messages(struct stage *stage, struct ucx1_ep *ep, unsigned int count)
{
	for (; count; count--, stage->sent++) {
		int result = RETRY(ucx1_am_short(ep, PUPPET_ID, stage->sent, NULL, 0));

		if (result < 0)
			return result;
	}
	return ep_flush(ep);
}

static int close_link(struct link *link, unsigned int flags)
{
	struct ucx1_completion completion = {};
	int result = ucx1_ep_close(link->ep, flags, &completion);

	link->ep = NULL;
	return result == UCX1_IN_PROGRESS ? await(&completion) : result;
}

static void let_in(void *worker, struct ucx1_conn_request *request,
		   const struct ucx1_conn_info *info)
{
	struct ucx1_ep *ep;

	MUST(ucx1_accept(request, worker, NULL, &ep));
}

static void listen_on(struct ucx1_worker *worker, uint16_t port)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	struct ucx1_listener *listener;

	MUST(ucx1_listen(worker, (struct sockaddr *)&any, sizeof(any), let_in, worker, &listener));
}

static int obey(struct stage *stage, const struct order *order)
{
	pid_t pid;

	if (order->type == ORDER_OPEN) {
		open_stage(stage, order);
	} else if (order->type == ORDER_CONNECT) {
		if (stage->link_count == PUPPET_LINKS)
			FAIL("too many links");
		stage->links[stage->link_count] = link_open(stage->node, &order->address,
							    order->number);
		return (int)stage->link_count++;
	} else if (order->type == ORDER_LISTEN) {
		listen_on(stage->node->worker, order->number);
	} else if (order->type == ORDER_SEND) {
		return send_messages(stage, stage->links[order->link]->ep, order->number);
	} else if (order->type == ORDER_CLOSE_LINK) {
		return close_link(stage->links[order->link], order->number);
	} else if (order->type == ORDER_CLOSE_WORKER) {
		node_close(stage->node);
		stage->node = NULL;
	} else if (order->type == ORDER_IGNORE) {
		stage->ignoring = true;
	} else if (order->type == ORDER_FORK) {
		pid = fork();
		if (!pid)
			_exit(pause());
		return pid;
	} else if (order->type == ORDER_EXIT) {
		_exit(EXIT_SUCCESS);
	}
	return 0;
}

static void describe(struct stage *stage, const struct order *order, struct report *report)
{
	const struct link *link = stage->links[order->link];

	report->address.length = MUST(ucx1_worker_address(stage->node->worker,
							  report->address.bytes, UCX1_ADDRESS_MAX));
	report->key = stage->region->packed;
	report->received = stage->inbox->count;
	if (order->type == ORDER_REPORT) {
		report->in_order = inbox_in_order(stage->inbox, stage->inbox->count);
		report->memory_intact = pattern_matches(stage->region->bytes, getpagesize(),
							stage->seed);
	}
	if (link && link->ep) {
		report->error = link->error;
		report->transport = ep_info(link->ep).transport;
	}
}

/* Sleeps when it can, as it may share one CPU with the test. */
static void await_order(struct stage *stage, int socket)
{
	while (stage->node && !stage->ignoring) {
		struct ucx1_worker *worker = stage->node->worker;
		struct pollfd fds[] = { { .fd = socket, .events = POLLIN },
					{ .fd = ucx1_worker_fd(worker), .events = POLLIN } };
		int events = ucx1_worker_progress(worker);

		if (events < 0)
			return;
		if (events || ucx1_worker_arm(worker) == -EBUSY)
			continue;
		if (poll(fds, 2, -1) > 0 && fds[0].revents && !fds[1].revents)
			return;
	}
}

static void perform(int socket)
{
	struct stage stage = {};
	struct order order;

	nodes_forget();
	while (receive_all(socket, &order, sizeof(order))) {
		struct report report = { .result = obey(&stage, &order) };

		if (stage.node)
			describe(&stage, &order, &report);
		if (!send_all(socket, &report, sizeof(report)))
			break;
		await_order(&stage, socket);
	}
}

static int keep(pid_t pid, const struct order *order)
{
	int change = WEXITED;
	siginfo_t info;

	if (order->type == ORDER_SHELL)
		return system(order->text); /* NOLINT(cert-env33-c): the tests' own commands */
	if (order->type == ORDER_LIVENESS) {
		set_liveness(order->number);
		return 0;
	}
	if (order->type == ORDER_KNOB) {
		lab_knob(order->text, order->number);
		return 0;
	}
	if (order->type == ORDER_RESTORE) {
		scene_begin();
		return 0;
	}
	if (kill(pid, (int)order->number))
		return -errno;
	if (order->number == SIGSTOP)
		change = WSTOPPED;
	else if (order->number == SIGCONT)
		change = WCONTINUED;
	/* It is not reaped yet, so that its number still names its group. */
	return waitid(P_PID, pid, &info, change | WNOWAIT);
}

void puppet_keep(int keeper, int socket)
{
	struct order order;
	pid_t pid;

	/* Copies of the test's descriptors would keep its contexts and other puppets alive. */
	socket = dup2(socket, 1000);
	keeper = dup2(keeper, 3);
	socket = dup2(socket, 4);
	closefrom(5);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	pid = fork();
	if (pid < 0)
		FAIL("fork: %m");
	if (!pid) {
		close(keeper);
		setpgid(0, 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		perform(socket);
		_exit(EXIT_SUCCESS);
	}
	close(socket);
	setpgid(pid, pid);

	while (receive_all(keeper, &order, sizeof(order)))
		send_all(keeper, &(struct report) { .result = keep(pid, &order) },
			 sizeof(struct report));
	kill(-pid, SIGKILL);
	while (wait(NULL) > 0)
		;
	_exit(EXIT_SUCCESS);
}

static void start_here(struct puppet *puppet)
{
	int keeper[2], own[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, keeper) || socketpair(AF_UNIX, SOCK_STREAM, 0, own))
		FAIL("socketpair: %m");
	puppet->pid = fork();
	if (puppet->pid < 0)
		FAIL("fork: %m");
	if (!puppet->pid)
		puppet_keep(keeper[1], own[1]);
	close(keeper[1]);
	close(own[1]);
	puppet->keeper = keeper[0];
	puppet->socket = own[0];
}

struct puppet *puppet_start(const char *settings, unsigned int seed)
{
	struct order order = { .type = ORDER_OPEN, .number = seed };
	struct puppet *puppet = zalloc(sizeof(*puppet));
	struct report report;

	if (puppet_dial) {
		puppet->keeper = puppet_dial();
		puppet->socket = puppet_dial();
	} else {
		start_here(puppet);
	}
	puppet->next = puppets;
	puppets = puppet;

	snprintf(order.text, sizeof(order.text), "%s", settings);
	report = puppet_ask(puppet, &order);
	puppet->address = report.address;
	puppet->rkey = key_unpack(&report.key);
	puppet->memory = ucx1_rkey_address(puppet->rkey);
	return puppet;
}

static int socket_for(const struct puppet *puppet, enum order_type type)
{
	return type >= ORDER_SIGNAL ? puppet->keeper : puppet->socket;
}

void puppet_post(struct puppet *puppet, const struct order *order)
{
	if (!send_all(socket_for(puppet, order->type), order, sizeof(*order)))
		FAIL("cannot give order %d: %m", order->type);
}

struct report puppet_collect(struct puppet *puppet, enum order_type type)
{
	struct report report;

	WAIT_WITHIN(ANSWER_MS, readable(socket_for(puppet, type), 1));
	if (!receive_all(socket_for(puppet, type), &report, sizeof(report)))
		FAIL("the puppet ended at order %d", type);
	return report;
}

struct report puppet_ask(struct puppet *puppet, const struct order *order)
{
	puppet_post(puppet, order);
	return puppet_collect(puppet, order->type);
}

void puppet_signal(struct puppet *puppet, int signal)
{
	MUST(ASK(puppet, ORDER_SIGNAL, .number = signal).result);
}

unsigned int puppet_connect(struct puppet *puppet, const struct address *to, unsigned int flags)
{
	return ASK(puppet, ORDER_CONNECT, .address = *to, .number = flags).result;
}

struct link *puppet_reach(struct node *node, struct puppet *puppet, unsigned int flags)
{
	struct link *link = link_open(node, &puppet->address, flags);
	static uint64_t word;

	POST(ucx1_get_copy(link->ep, &word, sizeof(word), puppet->memory, puppet->rkey, NULL));
	MUST(ep_flush(link->ep));
	return link;
}

void puppet_abandon(struct puppet *puppet)
{
	struct puppet **place = &puppets;

	while (*place != puppet)
		place = &(*place)->next;
	*place = puppet->next;
	close(puppet->keeper);
	close(puppet->socket);
	ucx1_rkey_free(puppet->rkey);
	free(puppet);
}

void puppet_end(struct puppet *puppet)
{
	/* The keeper's end closes once the puppet and its children are gone. */
	if (!shutdown(puppet->keeper, SHUT_WR) && !readable(puppet->keeper, ANSWER_MS))
		FAIL("a puppet does not end");
	if (puppet->pid)
		waitpid(puppet->pid, NULL, 0);
	puppet_abandon(puppet);
}

void puppets_end(void)
{
	if (puppets && puppet_dial)
		ASK(puppets, ORDER_RESTORE);
	while (puppets)
		puppet_end(puppets);
}
