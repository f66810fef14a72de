// SPDX-License-Identifier: GPL-2.0-only
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

#define ROUNDS_PER_LOOK 32

static struct node *nodes;

void fixture_begin(void)
{
	/* A test that crashed or timed out had no teardown. */
	lab_restore();
}

void fixture_end(void)
{
	lab_restore();
	while (nodes)
		node_close(nodes);
}

void options_parse(struct ucx1_options *options, const char *settings)
{
	char name[64], value[64];
	int used;

	MUST(ucx1_options_init(options, sizeof(*options)));
	for (; sscanf(settings, " %63[^= ]=%63s%n", name, value, &used) == 2; settings += used)
		MUST(ucx1_options_set(options, name, value));
	if (settings[strspn(settings, " ")])
		FAIL("not a setting: %s", settings);
}

struct node *node_open(const char *settings, ...)
{
	struct node *node = zalloc(sizeof(*node));
	struct address *address = &node->address;
	struct ucx1_options options;
	char text[512];
	va_list args;

	va_start(args, settings);
	vsnprintf(text, sizeof(text), settings, args);
	va_end(args);
	options_parse(&options, text);
	MUST(ucx1_worker_open(&options, &node->worker));
	address->length = MUST(ucx1_worker_address(node->worker, address->bytes, UCX1_ADDRESS_MAX));
	node->local = options.shm || options.transport == UCX1_TRANSPORT_SHM;
	node->next = nodes;
	nodes = node;
	return node;
}

void node_close(struct node *node)
{
	struct node **place = &nodes;

	while (*place != node)
		place = &(*place)->next;
	*place = node->next;
	if (!node->local && (node_info(node).shm_operations || node_info(node).shm_received))
		FAIL("traffic that was meant for the adapter went through shared memory");
	MUST(ucx1_worker_close(node->worker));
	free(node);
}

struct ucx1_worker_info node_info(struct node *node)
{
	struct ucx1_worker_info info = { .size = sizeof(info) };

	MUST(ucx1_worker_query(node->worker, &info));
	return info;
}

void nodes_forget(void)
{
	nodes = NULL;
}

struct ucx1_ep *ep_open(struct node *from, const struct address *to, unsigned int flags)
{
	struct ucx1_ep_options options = { .size = sizeof(options), .flags = flags };
	struct ucx1_ep *ep;

	MUST(ucx1_connect(from->worker, to->bytes, to->length, &options, &ep));
	return ep;
}

static void note_error(struct ucx1_ep *ep, int error, void *user)
{
	struct link *link = user;

	if (ep != link->ep)
		FAIL("an error callback names another endpoint");
	link->errors++;
	link->error = error;
	snprintf(link->reason, sizeof(link->reason), "%s", ucx1_last_error());
}

struct ucx1_ep_options link_options(struct link *link, unsigned int flags)
{
	return (struct ucx1_ep_options) {
		.size = sizeof(struct ucx1_ep_options),
		.flags = flags,
		.on_error = note_error,
		.user = link,
	};
}

struct link *link_open(struct node *from, const struct address *to, unsigned int flags)
{
	struct link *link = zalloc(sizeof(*link));
	struct ucx1_ep_options options = link_options(link, flags);

	MUST(ucx1_connect(from->worker, to->bytes, to->length, &options, &link->ep));
	return link;
}

void pair_open(struct node *a, struct node *b, struct link **ab, struct link **ba)
{
	*ab = link_open(a, &b->address, UCX1_EP_PAIRED);
	*ba = link_open(b, &a->address, UCX1_EP_PAIRED);
}

struct ucx1_ep_info ep_info(struct ucx1_ep *ep)
{
	struct ucx1_ep_info info = { .size = sizeof(info) };

	MUST(ucx1_ep_query(ep, &info));
	return info;
}

int close_and_wait(struct ucx1_ep *ep, unsigned int flags)
{
	struct ucx1_completion completion = {};
	int result = ucx1_ep_close(ep, flags, &completion);

	return result == UCX1_IN_PROGRESS ? await(&completion) : result;
}

int ep_flush(struct ucx1_ep *ep)
{
	struct ucx1_completion completion = {};
	int result = ucx1_ep_flush(ep, 0, &completion);

	return result == UCX1_IN_PROGRESS ? await(&completion) : result;
}

int progress_all(void)
{
	int events = 0;

	for (struct node *node = nodes; node; node = node->next)
		if (!node->stopped)
			events += MUST(ucx1_worker_progress(node->worker));
	return events;
}

/* The kernel's workers and the test's children may share the only CPU. */
static void progress_or_yield(unsigned int round)
{
	if (!progress_all() && round % ROUNDS_PER_LOOK == 0)
		sched_yield();
}

void progress_for(unsigned int ms)
{
	uint64_t end = now_ms() + ms;
	unsigned int round = 0;

	/* Ends on progress, however long the process was kept off the CPU. */
	while (now_ms() < end)
		progress_or_yield(++round);
	progress_all();
}

void progress_before(struct deadline *deadline)
{
	progress_or_yield(++deadline->rounds);
	if (deadline->rounds % ROUNDS_PER_LOOK)
		return;
	if (!deadline->end)
		deadline->end = now_ms() + deadline->ms;
	else if (now_ms() > deadline->end)
		fail_at(deadline->file, deadline->line, "waited %u ms in vain for %s", deadline->ms,
			deadline->what);
}

static void note_call(struct ucx1_completion *completion)
{
	((struct request *)completion)->calls++;
}

struct ucx1_completion *request_init(struct request *request)
{
	*request = (struct request) { .completion.done = note_call };
	return &request->completion;
}

int await(struct ucx1_completion *completion)
{
	WAIT_FOR(!completion->count);
	return completion->status;
}
