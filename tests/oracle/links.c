// SPDX-License-Identifier: GPL-2.0-only
/* Making, flushing and closing endpoints. */
#include <errno.h>
#include <stddef.h>

#include "player.h"

#define CALLS 32

struct link *links[ENDS];
unsigned int link_count;

/* Dials that have had no answer yet. */
static struct call {
	struct ucx1_conn_request *request;
	struct end *caller;
} calls[CALLS];
static unsigned int call_count;

void link_failed(struct link *link, int error, const char *what)
{
	struct end *end = link->end;

	if (leaving || end->error)
		return;
	if (!end_may_fail(end))
		violation(RULE_CAUSE, end, NULL, "%s gives %s (last error: %s)", what,
			  status_name(error), ucx1_last_error());
	end->error = error;
	score->deeds[FAILURES]++;
	score->deeds[TIMEOUTS] += error == -ETIMEDOUT;
}

static void on_error(struct ucx1_ep *ep, int error, void *link)
{
	link_failed(link, error, "on_error");
}

static struct link *link_new(unsigned int peer, enum making making, struct end *other,
			     struct ucx1_ep_options *options)
{
	struct link *link = allocate(sizeof(*link));

	*link = (struct link) { .end = end_add(me, peer, making), .reads = one_in(2) };
	if (other) {
		link->end->other = end_number(other);
		other->other = end_number(link->end);
	}
	other = end_other(link->end);
	link->made_late = other && (other->closed_well || ledger->lives[peer].ending);
	*options = (struct ucx1_ep_options) { .size = sizeof(*options), .user = link };
	if (one_in(2))
		options->on_error = on_error;
	return link;
}

static struct link *link_made(struct link *link, int result, const char *call)
{
	if (result) {
		link_failed(link, result, call);
		link->end->closing = true;
		return NULL;
	}
	links[link_count++] = link;
	score->deeds[ENDPOINTS]++;
	return link;
}

struct link *link_connect(unsigned int peer, enum making making)
{
	struct ucx1_dial_options dial = { .size = sizeof(dial) };
	const struct life *life = &ledger->lives[peer];
	struct ucx1_ep_options options;
	struct link *link = link_new(peer, making, NULL, &options);
	int result;

	if (making == DIALLED) {
		dial.client_id = end_number(link->end);
		result = ucx1_dial(worker, (const struct sockaddr *)&life->listener,
				   sizeof(life->listener), &dial, &options, &link->ep);
		return link_made(link, result, "ucx1_dial()");
	}
	if (making != PLAIN)
		options.flags = making == PAIRED ? UCX1_EP_PAIRED : UCX1_EP_ONE_WAY;
	result = ucx1_connect(worker, life->address, life->address_length, &options, &link->ep);
	return link_made(link, result, "ucx1_connect()");
}

/* Takes on the endpoint that the library has made to answer a one-way end. */
void link_adopt(struct ucx1_ep *ep, struct end *sender)
{
	struct ucx1_ep_options options;
	struct link *link = link_new(sender->owner, REPLY, sender, &options);

	link->ep = ep;
	link_made(link, ucx1_ep_set_handler(ep, options.on_error, link), "ucx1_ep_set_handler()");
}

static void reject(struct call call)
{
	call.caller->rejected = true;
	ucx1_reject(call.request);
}

static void take_call(void *arg, struct ucx1_conn_request *request,
		      const struct ucx1_conn_info *info)
{
	struct call call = { request, &ledger->ends[info->client_id % ENDS] };

	/* The port may have been a dead player's. */
	if (call.caller->peer != me || call_count == CALLS || one_in(12))
		reject(call);
	else
		calls[call_count++] = call;
}

bool links_answer_call(void)
{
	struct ucx1_ep_options options;
	struct link *link;
	struct call call;

	if (!call_count)
		return false;
	call = calls[--call_count];
	link = link_new(call.caller->owner, ACCEPTED, call.caller, &options);
	link_made(link, ucx1_accept(call.request, worker, &options, &link->ep), "ucx1_accept()");
	return true;
}

void links_listen(void)
{
	struct sockaddr_in *address = &ledger->lives[me].listener;
	socklen_t length = sizeof(*address);
	struct ucx1_listener *listener;

	address->sin_family = AF_INET;
	address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	must(ucx1_listen(worker, (struct sockaddr *)address, length, take_call, NULL, &listener),
	     "ucx1_listen()");
	must(ucx1_listener_address(listener, (struct sockaddr *)address, &length),
	     "ucx1_listener_address()");
}

static struct link *link_of(struct ucx1_completion *completion, size_t offset)
{
	return (struct link *)((char *)completion - offset);
}

/* So that a result at once takes the same path as a late one. */
static void follow(struct ucx1_completion *completion, int result)
{
	if (result == UCX1_IN_PROGRESS)
		return;
	completion->status = result;
	completion->done(completion);
}

static void flushed(struct ucx1_completion *completion)
{
	struct link *link = link_of(completion, offsetof(struct link, flush));

	link->flushing = false;
	link->end->pending--;
	if (completion->status)
		link_failed(link, completion->status, "a flush");
	else if (!leaving && !link->end->cancelled)
		link->end->flushed_at = link->flush_began;
}

static void start_flush(struct link *link, unsigned int flags)
{
	link->flushing = true;
	link->flush_began = ++link->end->clock;
	link->flush = (struct ucx1_completion) { .done = flushed };
	link->end->pending++;
	follow(&link->flush, ucx1_ep_flush(link->ep, flags, &link->flush));
}

void link_flush(struct link *link)
{
	if (!link->flushing)
		start_flush(link, 0);
}

static void note_cancel(struct end *end)
{
	score->deeds[CANCELS] += !end->cancelled;
	end->cancelled = true;
}

void link_cancel(struct link *link)
{
	note_cancel(link->end);
	if (link->flushing)
		ucx1_ep_flush(link->ep, UCX1_CANCEL, NULL);
	else
		start_flush(link, UCX1_CANCEL);
}

static void closed(struct ucx1_completion *completion)
{
	struct link *link = link_of(completion, offsetof(struct link, close));

	link->end->pending--;
	if (completion->status) {
		link_failed(link, completion->status, "a close");
	} else if (!leaving && !link->end->cancelled) {
		link->end->closed_well = true;
		score->deeds[CLOSES]++;
	}
}

void link_close(struct link *link, unsigned int flags)
{
	unsigned int at = 0;

	while (links[at] != link)
		at++;
	links[at] = links[--link_count];

	if (flags & UCX1_CANCEL)
		note_cancel(link->end);
	link->end->closing = true;
	link->end->pending++;
	link->close.done = closed;
	follow(&link->close, ucx1_ep_close(link->ep, flags, &link->close));
}
