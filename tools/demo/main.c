// SPDX-License-Identifier: BSD-2-Clause
/* A client talks to a server over the given transport, and then sees it die. */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "demo.h"

#define TIME_TO_FALL_ASLEEP_US 200000

static pid_t start_server(const char *transport, int *socket)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		err(1, "socketpair");
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (!pid) {
		close(pair[0]);
		serve(side_open(transport, pair[1]));
		_exit(1);
	}
	close(pair[1]);
	*socket = pair[0];
	return pid;
}

/* A third process does it, so that the client can sleep. Returns where to read when it did. */
static int kill_soon(pid_t victim)
{
	int fds[2];
	double when;
	pid_t pid;

	if (pipe(fds))
		err(1, "pipe");
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (pid) {
		close(fds[1]);
		return fds[0];
	}
	usleep(TIME_TO_FALL_ASLEEP_US);
	when = now_ms();
	_exit(kill(victim, SIGKILL) || write(fds[1], &when, sizeof(when)) != sizeof(when));
}

static void outlive(struct side *side, pid_t server)
{
	int fd = kill_soon(server);
	double killed_at;

	while (!side->peer_error)
		check(ucx1_worker_wait(side->worker, NULL, TIMEOUT_MS));
	if (read(fd, &killed_at, sizeof(killed_at)) != sizeof(killed_at) ||
	    side->failed_at < killed_at || side->peer_error != -ECONNRESET)
		errx(1, "the endpoint failed, but not because of the kill: %s", side->reason);
	close(fd);
	printf("  kill -9   the client, asleep, knew %.2f ms%s later:\n",
	       side->failed_at - killed_at, getenv("LAB_NIC") ? " of emulated time" : "");
	printf("            \"%s\"\n", side->reason);
}

static bool uses_adapter(const struct side *side)
{
	struct ucx1_ep_info info = { .size = sizeof(info) };

	check(ucx1_ep_query(side->ep, &info));
	return info.transport != UCX1_TRANSPORT_SHM;
}

int main(int argc, char **argv)
{
	struct side *side;
	pid_t server;
	int socket;

	if (argc != 2)
		errx(2, "takes one argument: auto, rc, dc or shm");
	setlinebuf(stdout);

	server = start_server(argv[1], &socket);
	side = side_open(argv[1], socket);
	printf("  client %d and server %d run as user %d\n", getpid(), server, getuid());
	exchange(side);
	if (uses_adapter(side))
		show_state();
	outlive(side, server);

	side_close(side);
	while (wait(NULL) > 0)
		;
	return 0;
}
