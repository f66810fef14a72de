// SPDX-License-Identifier: BSD-2-Clause
/*
 * Two mailboxes for ucx1ctl to look at, made without the library. The first shows an
 * endpoint 0 to the second, with 5 messages. It prints "ready" and stays.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <uapi/ucx1_inspect.h>
#include <uapi/ucx1_local.h>
#include <unistd.h>

struct page {
	union {
		struct ucx1_ioc_context_stats head;
		char room[UCX1_STATS_HEAD];
	};
	struct ucx1_ioc_endpoint_stats endpoint;
	__u32 peer;
};

static int open_with(unsigned long command, void *argument)
{
	int fd = open("/dev/ucx1", O_RDWR);

	if (fd < 0 || ioctl(fd, command, argument))
		err(EXIT_FAILURE, "/dev/ucx1");
	return fd;
}

int main(void)
{
	struct ucx1_ioc_plain plain = { .size = sizeof(plain) };
	struct ucx1_ioc_open_mailbox first = {
		.size = sizeof(first),
		.exports_fd = open_with(UCX1_IOC(OPEN_EXPORTS), &plain),
		.max_endpoints = 1,
	};
	struct ucx1_ioc_open_mailbox second = first;
	int fd = open_with(UCX1_IOC(OPEN_MAILBOX), &first), memory = memfd_create("ring", 0);
	struct ucx1_ioc_post post = { .size = sizeof(post), .fds = { memory, memory } };
	struct page *page = mmap(NULL, first.out_stats.length, PROT_WRITE, MAP_SHARED, fd,
				 (off_t)first.out_stats.offset);

	open_with(UCX1_IOC(OPEN_MAILBOX), &second);
	post.to = second.out_name;
	if (page == MAP_FAILED || ioctl(fd, UCX1_IOC(POST), &post))
		err(EXIT_FAILURE, "connecting");
	page->endpoint.stage = UCX1_STAGE_READY;
	page->endpoint.credits = INT32_MAX;
	page->endpoint.messages = 5;
	page->peer = second.out_name.id;
	page->head.endpoints_end = 1;
	puts("ready");
	fflush(stdout);
	return pause();
}
