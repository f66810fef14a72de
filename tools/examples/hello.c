// SPDX-License-Identifier: BSD-2-Clause
/* A process sends its parent a message. The parent's address reaches it through fork(). */
#include <err.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucx1.h>
#include <unistd.h>

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", ucx1_last_error());
	return result;
}

static void on_message(void *received, const struct ucx1_message *message)
{
	printf("received: %.*s\n", (int)message->length, (const char *)message->data);
	*(int *)received = 1;
}

int main(void)
{
	struct ucx1_completion closed = { 0 };
	char address[UCX1_ADDRESS_MAX];
	int length, status, received = 0;
	struct ucx1_worker *worker;
	struct ucx1_ep *ep;

	check(ucx1_worker_open(NULL, &worker));
	check(ucx1_am_set_handler(worker, 0, on_message, &received));
	length = check(ucx1_worker_address(worker, address, sizeof(address)));

	if (fork() == 0) {
		check(ucx1_worker_open(NULL, &worker));
		check(ucx1_connect(worker, address, length, NULL, &ep));
		check(ucx1_am_short(ep, 0, 0, "hello, world", 12));
		check(ucx1_ep_close(ep, 0, &closed));
		check(ucx1_worker_wait(worker, &closed, 10000));
		return check(ucx1_worker_close(worker));
	}
	while (!received)
		check(ucx1_worker_wait(worker, NULL, 10000));
	wait(&status);
	check(ucx1_worker_close(worker));
	return status != 0;
}
