// SPDX-License-Identifier: GPL-2.0-only
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "local.h"

#define NOBODY 65534

struct child child_start(void (*body)(struct child *parent, void *arg), void *arg)
{
	int sockets[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets))
		FAIL("socketpair: %m");
	pid = fork();
	if (pid < 0)
		FAIL("fork: %m");
	if (pid) {
		close(sockets[1]);
		return (struct child) { pid, sockets[0] };
	}
	close(sockets[0]);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	nodes_forget();
	body(&(struct child) { 0, sockets[1] }, arg);
	_exit(EXIT_SUCCESS);
}

void child_send(struct child *child, const void *data, size_t length)
{
	if (send(child->socket, data, length, MSG_NOSIGNAL) != (ssize_t)length)
		FAIL("cannot write to the other process: %m");
}

static bool readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd) { .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

bool child_has_sent(struct child *child)
{
	return readable(child->socket, 0);
}

void child_receive(struct child *child, void *data, size_t length)
{
	WAIT_FOR(readable(child->socket, 1));
	if (recv(child->socket, data, length, MSG_TRUNC) != (ssize_t)length)
		FAIL("the other process ended, or did not send %zu bytes", length);
}

static bool changed_state(pid_t pid, int *status, int options)
{
	pid_t result = waitpid(pid, status, options | WNOHANG);

	if (result < 0)
		FAIL("waitpid: %m");
	if (!result)
		usleep(1000);
	return result;
}

int child_wait(struct child *child)
{
	int status;

	WAIT_FOR(changed_state(child->pid, &status, 0));
	close(child->socket);
	return status;
}

int child_run(void (*body)(struct child *parent, void *arg), const void *arg)
{
	struct child child = child_start(body, (void *)arg);

	/* Its end closes the socket. */
	WAIT_WITHIN(BULK_PATIENCE_MS, readable(child.socket, 10));
	return child_wait(&child);
}

void child_signal(struct child *child, int signal)
{
	int status;

	if (child->pid <= 0 || kill(child->pid, signal))
		FAIL("cannot signal process %d", child->pid);
	if (signal == SIGKILL)
		child_wait(child);
	else if (signal == SIGSTOP)
		WAIT_FOR(changed_state(child->pid, &status, WUNTRACED));
}

void become_user(uid_t uid, size_t memlock)
{
	int death_signal;

	prctl(PR_GET_PDEATHSIG, &death_signal);
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { memlock, memlock }) ||
	    setgroups(0, NULL) || setgid(uid) || setuid(uid))
		FAIL("cannot become an ordinary user: %m");
	/* A change of user clears it. */
	prctl(PR_SET_PDEATHSIG, death_signal);
}

void drop_privileges(size_t memlock)
{
	become_user(NOBODY, memlock);
}

const char *sysfs_text(const char *path, ...)
{
	static char text[4096];
	char name[256] = "/sys/class/ucx1/";
	size_t length = strlen(name);
	va_list args;
	FILE *file;

	va_start(args, path);
	vsnprintf(name + length, sizeof(name) - length, path, args);
	va_end(args);
	file = fopen(name, "r");
	if (!file)
		return NULL;
	length = fread(text, 1, sizeof(text) - 1, file);
	fclose(file);
	if (length && text[length - 1] == '\n')
		length--;
	text[length] = '\0';
	return text;
}

uint64_t sysfs_number(struct node *node, const char *attribute)
{
	const char *text = sysfs_text("context%u/%s", node_info(node).id, attribute);

	if (!text)
		FAIL("the context has no attribute %s", attribute);
	return strtoull(text, NULL, 0);
}

uint64_t endpoints_held(struct node *node)
{
	return local_conns(node->worker) +
	       (node_info(node).rails ? sysfs_number(node, "endpoints") : 0);
}
