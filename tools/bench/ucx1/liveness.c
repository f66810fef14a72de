// SPDX-License-Identifier: BSD-2-Clause
/* Control packets between two idle hosts. Host 0 makes the endpoints, and counts. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "subject.h"

#define HOST_1 "192.0.2.2"
#define TCP_PORT 7000
#define MANY_ENDPOINTS 1000
#define SETTLE_S 2
#define IDLE_S 30
#define COUNTERS "/sys/class/ucx1/mlx5_0:1/control/"

static struct sockaddr_in meeting_place(void)
{
	return (struct sockaddr_in) {
		.sin_family = AF_INET,
		.sin_port = htons(TCP_PORT),
		.sin_addr.s_addr = inet_addr(HOST_1),
	};
}

static void on_message(uint64_t payload)
{
	if (payload != PAYLOAD)
		errx(1, "a message arrived changed");
}

/* Hands out the worker's address, and receives until host 0 hangs up. */
static void serve(void)
{
	struct sockaddr_in place = meeting_place();
	int fd, listener = socket(AF_INET, SOCK_STREAM, 0);
	char address[ADDRESS_MAX];
	ssize_t length;

	node_open(NODE_SLEEPS, on_message);
	length = node_address(address);
	if (bind(listener, (struct sockaddr *)&place, sizeof(place)) || listen(listener, 1))
		err(1, "listening");
	fd = accept(listener, NULL, NULL);
	if (fd < 0 || write(fd, address, length) != length || shutdown(fd, SHUT_WR))
		err(1, "sending the address");
	while (recv(fd, address, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
		node_wait();
}

static int call_host_1(void)
{
	struct sockaddr_in place = meeting_place();

	for (int tries = 0; tries < PATIENCE_S; tries++) {
		int fd = socket(AF_INET, SOCK_STREAM, 0);

		if (!connect(fd, (struct sockaddr *)&place, sizeof(place)))
			return fd;
		close(fd);
		sleep(1);
	}
	errx(1, "host 1 does not answer");
}

static double control_packets(void)
{
	return read_number(COUNTERS "sent", "") + read_number(COUNTERS "received", "");
}

static double count_while_idle(void)
{
	double before;

	sleep(SETTLE_S);
	before = control_packets();
	sleep(IDLE_S);
	return control_packets() - before;
}

static void watch(void)
{
	int fd = call_host_1();
	char address[ADDRESS_MAX];
	ssize_t length = recv(fd, address, sizeof(address), MSG_WAITALL);

	if (length <= 0)
		errx(1, "host 1 sent no address");
	node_open(NODE_SLEEPS | NODE_WATCHES, NULL);
	node_greet(address, length);
	report("idle_one", count_while_idle());
	for (int i = 1; i < MANY_ENDPOINTS; i++)
		node_greet(address, length);
	report("idle_many", count_while_idle());

	/* A peer that had been given up would have been quiet too. */
	node_wait();
	if (node_lost_peer())
		errx(1, "host 1 was lost");
	close(fd);
}

void measure_liveness(void)
{
	if (strcmp(getenv("LAB_HOSTS") ?: "", "2"))
		errx(1, "this needs tools/lab/run --hosts 2");
	if (strcmp(getenv("LAB_HOST") ?: "", "0"))
		serve();
	else
		watch();
}
