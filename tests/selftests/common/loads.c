// SPDX-License-Identifier: GPL-2.0-only
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "duo.h"
#include "loads.h"

#define WINDOW 128
#define LIMIT KIB(64)
#define SLAB_SLACK_KIB 1024

long proc_number(const char *path, const char *name)
{
	FILE *file = fopen(path, "r");
	char line[256];

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, name, strlen(name))) {
			fclose(file);
			return strtol(line + strlen(name), NULL, 10);
		}
	}
	FAIL("%s has no line %s", path, name);
}

static void count_end(struct ucx1_request *request, int status, void *pending)
{
	CHECK_EQ(0, status);
	--*(size_t *)pending;
}

static void receive_number(struct node *node, size_t number)
{
	uint8_t bytes[COPIED_BYTES];
	struct payload target = { .length = sizeof(bytes), .bytes = bytes };
	struct job job = {};

	tag_receive(node, &target, EXACTLY(number), &job);
	WAIT_WITHIN(30 * PATIENCE_MS, job.ended);
	CHECK_EQ(0, job.status);
	CHECK(is_woven(bytes, sizeof(bytes), number));
}

void receive_last_first(const char *settings, size_t count)
{
	struct duo duo = duo_open("%s unexpected_limit=%zu window=%d", settings, LIMIT, WINDOW);
	uint8_t *source = zalloc(count + COPIED_BYTES);
	size_t pending = 0;
	struct ucx1_request_options options = { .size = sizeof(options),
						.done = count_end,
						.user = &pending };

	weave(source, count + COPIED_BYTES, 0);
	for (size_t i = 0; i < count; i++)
		pending += MUST(ucx1_tag_send(duo.from->ep, source + i, COPIED_BYTES, i, &options,
					      NULL));
	receive_number(duo.to->node, count - 1);
	CHECK_EQ(count - 1, node_info(duo.to->node).unexpected_messages);
	CHECK(node_info(duo.to->node).unexpected_bytes <= LIMIT);

	/* From the back, where a search from the front would take longest. */
	for (size_t i = count - 1; i--;)
		receive_number(duo.to->node, i);
	WAIT_FOR(!pending);
	CHECK_EQ(0, node_info(duo.to->node).unexpected_bytes);
	free(source);
}

void churn_mappings(size_t count)
{
	struct duo duo = duo_open("%s", "");
	uint8_t *source = map_pages(RENDEZVOUS_BYTES), *target = map_pages(RENDEZVOUS_BYTES);
	long slab, pinned;
	size_t heap;

	weave(source, RENDEZVOUS_BYTES, 0);
	duo_carry(duo, source, target, RENDEZVOUS_BYTES);
	CHECK_EQ(1, node_info(duo.from->node).cache_entries);
	slab = proc_number("/proc/meminfo", "SUnreclaim:");
	pinned = proc_number("/proc/self/status", "VmPin:");
	heap = mallinfo2().uordblks;
	for (size_t i = 0; i < count; i++) {
		CHECK(!munmap(source, RENDEZVOUS_BYTES));
		CHECK(mmap(source, RENDEZVOUS_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == source);
	}
	CHECK_EQ(heap, mallinfo2().uordblks);
	CHECK(proc_number("/proc/self/status", "VmPin:") <= pinned);
	/* The freed areas wait for a grace period. Elsewhere, other programs use slabs too. */
	if (in_lab())
		WAIT_FOR(proc_number("/proc/meminfo", "SUnreclaim:") < slab + SLAB_SLACK_KIB);

	weave(source, RENDEZVOUS_BYTES, 1);
	duo_carry(duo, source, target, RENDEZVOUS_BYTES);
	CHECK(is_woven(target, RENDEZVOUS_BYTES, 1));
	CHECK_EQ(1, node_info(duo.from->node).cache_entries);
}
