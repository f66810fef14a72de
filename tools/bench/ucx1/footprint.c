// SPDX-License-Identifier: BSD-2-Clause
/* What traffic pins, exposes and leaves behind: each at a usual size, and at ten times that. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bench/scale.h"
#include "subject.h"

#define MIB (1UL << 20)
#define USUAL_MEMLOCK (8 * MIB)
#define NOBODY 65534
#define RECORD 20000
#define WARM_ROUNDS 3

static const struct ucx1_match any_tag;
static struct ucx1_worker *sender, *receiver;

static double status_kib(const char *key)
{
	return read_number("/proc/self/status", key);
}

static uint8_t *map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memset(memory, 1, size);
}

static void become_ordinary(size_t memlock)
{
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { memlock, memlock }) || setuid(NOBODY))
		err(1, "becoming an ordinary user");
}

static struct ucx1_ep *connect_to(struct ucx1_worker *from, struct ucx1_worker *to)
{
	char address[UCX1_ADDRESS_MAX];
	int length = check(ucx1_worker_address(to, address, sizeof(address)));
	struct ucx1_ep *ep;

	check(ucx1_connect(from, address, length, NULL, &ep));
	return ep;
}

static struct ucx1_ep *open_pair(void)
{
	sender = open_worker();
	receiver = open_worker();
	return connect_to(sender, receiver);
}

/* False if neither worker has had anything to do, even after a pause. */
static bool progress(void)
{
	if (check(ucx1_worker_progress(sender)) + check(ucx1_worker_progress(receiver)))
		return true;
	usleep(100);
	return check(ucx1_worker_progress(sender)) + check(ucx1_worker_progress(receiver));
}

static void settle(void)
{
	for (unsigned int quiet = 0; quiet < 100; quiet++)
		quiet *= !progress();
}

static void finish(struct ucx1_request *request)
{
	double deadline = now_ms() + PATIENCE_S * 1000;

	while (check(ucx1_request_status(request))) {
		if (!progress() && now_ms() > deadline)
			errx(1, "a message was not delivered");
	}
	check(ucx1_request_release(request, 0));
}

static void receive(void *to, size_t length)
{
	struct ucx1_request *request;

	check(ucx1_tag_receive(receiver, to, length, any_tag, NULL, &request));
	finish(request);
}

static void carry(struct ucx1_ep *ep, const void *from, void *to, size_t length)
{
	struct ucx1_request *send;
	bool waits = check(ucx1_tag_send(ep, from, length, 0, NULL, &send));

	receive(to, length);
	if (waits)
		finish(send);
}

static void resend(unsigned int scale)
{
	size_t size = 16 * MIB * scale;
	uint8_t *from = map(size), *to = map(size);
	struct ucx1_ep *ep;
	uint64_t commands;

	become_ordinary(USUAL_MEMLOCK);
	ep = open_pair();
	for (int round = 0; round < WARM_ROUNDS; round++)
		carry(ep, from, to, size);
	commands = adapter_counter("commands");
	carry(ep, from, to, size);
	report_scaled("resend_commands", scale, (double)(adapter_counter("commands") - commands));
}

static double pages_ever_pinned(void)
{
	return read_number("/proc/vmstat", "nr_foll_pin_acquired");
}

static void pass_over_array(unsigned int scale)
{
	size_t count = 200UL * scale;
	uint8_t *array = map(count * RECORD), *to = map(RECORD);
	struct ucx1_ep *ep = open_pair();
	uint64_t commands;
	double pages;

	carry(ep, map(RECORD), to, RECORD);
	commands = adapter_counter("commands");
	pages = pages_ever_pinned();
	for (size_t i = 0; i < count; i++)
		carry(ep, array + i * RECORD, to, RECORD);
	report_scaled("record_commands", scale,
		      (double)(adapter_counter("commands") - commands) / (double)count);
	report_scaled("record_kib", scale,
		      (pages_ever_pinned() - pages) * getpagesize() / 1024 / (double)count);
}

static void expose(unsigned int scale)
{
	size_t count = 32UL * scale;
	uint8_t *array = map(count * RECORD), *to = map(RECORD);
	struct ucx1_ep *ep = open_pair();
	double before;

	greet(sender, ep);
	before = (double)adapter_counter("exposed_bytes");
	for (size_t i = 0; i < count; i++)
		check(ucx1_tag_send(ep, array + i * RECORD, RECORD, 0, NULL, NULL));
	settle();
	report_scaled("exposed_waiting", scale,
		      ((double)adapter_counter("exposed_bytes") - before) / (double)count);
	for (size_t i = 0; i < count; i++)
		receive(to, RECORD);
	settle();
	report_scaled("exposed_after", scale, (double)adapter_counter("exposed_bytes") - before);
}

static void free_buffers(unsigned int scale)
{
	size_t size = 20 * MIB * scale;
	uint8_t *from = map(size), *to = map(size);
	struct ucx1_ep *ep = open_pair();
	double before;

	carry(ep, map(RECORD), map(RECORD), RECORD);
	before = status_kib("VmPin:");
	carry(ep, from, to, size);
	munmap(from, size);
	munmap(to, size);
	report_scaled("freed_kib", scale, status_kib("VmPin:") - before);
}

static void open_workers(unsigned int scale)
{
	unsigned int count = 12 * scale;

	become_ordinary(USUAL_MEMLOCK * scale);
	for (unsigned int i = 0; i < count; i++) {
		struct ucx1_worker *worker = open_worker();

		greet(worker, connect_to(worker, worker));
	}
	report_scaled("workers_kib", scale, status_kib("VmPin:") / count);
}

struct source {
	struct ucx1_ep *ep;
	struct ucx1_request *send;
};

/* Each endpoint sends one message after another, until all wait for a receive. */
static void flood(const char *name, unsigned int scale, size_t count, size_t length)
{
	struct source *sources = (void *)memset(map(count * sizeof(*sources)), 0,
						count * sizeof(*sources));
	struct ucx1_incoming *message;
	uint8_t *bytes = map(length);
	char label[64];
	double before;
	bool moved;

	sources[0].ep = open_pair();
	for (size_t i = 1; i < count; i++)
		sources[i].ep = connect_to(sender, receiver);
	before = status_kib("RssAnon:");
	do {
		moved = false;
		for (struct source *each = sources; each < sources + count; each++) {
			if (each->send && check(ucx1_request_status(each->send)))
				continue;
			if (each->send)
				check(ucx1_request_release(each->send, 0));
			while (!check(ucx1_tag_send(each->ep, bytes, length, 0, NULL, &each->send)))
				;
			moved = true;
		}
		settle();
	} while (moved);
	report_scaled(name, scale, (status_kib("RssAnon:") - before) / 1024);

	while (!ucx1_tag_probe(receiver, any_tag, true, &message))
		check(ucx1_incoming_release(message));
	settle();
	snprintf(label, sizeof(label), "%s_after", name);
	report_scaled(label, scale, (status_kib("RssAnon:") - before) / 1024);
}

static void flood_with_small(unsigned int scale)
{
	setenv("UCX1_UNEXPECTED_LIMIT", scale == 1 ? "16m" : "160m", 1);
	flood("small_mib", scale, 1, 8);
}

static void flood_from_many(unsigned int scale)
{
	flood("many_mib", scale, 100UL * scale, 8000);
}

void measure_footprint(void)
{
	at_both_scales(resend);
	at_both_scales(pass_over_array);
	at_both_scales(expose);
	at_both_scales(free_buffers);
	at_both_scales(open_workers);
	at_both_scales(flood_with_small);
	at_both_scales(flood_from_many);
}
