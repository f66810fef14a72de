// SPDX-License-Identifier: GPL-2.0-only
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "common/puppet.h"
#include "common/scene.h"
#include "other_host.h"

#define AGENT_PORT 7100
#define LONGEST_TEST_MS 300000

socklen_t other_host_address(int family, uint16_t port, struct sockaddr_storage *address)
{
	struct sockaddr_in6 *v6 = (void *)address;
	struct sockaddr_in *v4 = (void *)address;

	*address = (struct sockaddr_storage) { .ss_family = family };
	if (family == AF_INET) {
		v4->sin_port = htons(port);
		inet_pton(family, "192.0.2.2", &v4->sin_addr);
		return sizeof(*v4);
	}
	v6->sin6_port = htons(port);
	inet_pton(family, "2001:db8::2", &v6->sin6_addr);
	return sizeof(*v6);
}

static int without_delay(int fd)
{
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int) { 1 }, sizeof(int)))
		FAIL("no socket: %m");
	return fd;
}

static int try_dial(void)
{
	int fd = without_delay(socket(AF_INET, SOCK_STREAM, 0));
	struct sockaddr_storage address;
	socklen_t length = other_host_address(AF_INET, AGENT_PORT, &address);

	if (!connect(fd, (struct sockaddr *)&address, length))
		return fd;
	close(fd);
	return -1;
}

static int dial(void)
{
	int fd;

	SLEEP_UNTIL((fd = try_dial()) >= 0);
	return fd;
}

void other_host_use(void)
{
	/* The first connection is only there to end with this program. */
	dial();
	puppet_dial = dial;
}

/* -1 once @lifeline has ended. */
static int next_connection(int listener, int lifeline)
{
	struct pollfd fds[] = { { listener, POLLIN, 0 }, { lifeline, POLLIN, 0 } };

	if (poll(fds, 2, LONGEST_TEST_MS) <= 0)
		FAIL("host 0 has gone silent");
	return fds[1].revents ? -1 : without_delay(accept(listener, NULL, NULL));
}

void other_host_serve(void)
{
	int listener = without_delay(socket(AF_INET, SOCK_STREAM, 0)), lifeline, keeper, own;
	struct sockaddr_storage address;
	socklen_t length = other_host_address(AF_INET, AGENT_PORT, &address);

	if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, SOMAXCONN))
		FAIL("cannot listen: %m");
	lifeline = next_connection(listener, -1);
	signal(SIGCHLD, SIG_IGN);
	while ((keeper = next_connection(listener, lifeline)) >= 0 &&
	       (own = next_connection(listener, lifeline)) >= 0) {
		if (!fork()) {
			signal(SIGCHLD, SIG_DFL);
			puppet_keep(keeper, own);
		}
		close(keeper);
		close(own);
	}
}
