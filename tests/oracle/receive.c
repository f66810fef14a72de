// SPDX-License-Identifier: GPL-2.0-only
/* Receiving tagged, active and raw messages, and the checks that are made on arrival. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "player.h"

#define POSTED 4
#define HELD 24

struct receive {
	struct ucx1_request *request;
	uint8_t *buffer;
	unsigned int posted_at;
	struct ucx1_incoming *incoming;
	struct end *sender;
	struct message *message;
};

/* Receives that were posted ahead of their message, and messages that are claimed or kept. */
static struct receive posted[POSTED], *held[HELD];
static unsigned int held_count, ticks;

/* NULL if the message should not have come. */
struct message *note_arrival(uint64_t name, enum kind kind, struct end **sender)
{
	struct message *message = message_find(name, sender);

	if (!message) {
		violation(RULE_BYTES, NULL, NULL, "life %u got %#jx, which nobody sent", me,
			  (uintmax_t)name);
	} else if ((*sender)->peer != me) {
		violation(RULE_CONNECTION, *sender, message, "it came to life %u", me);
	} else if (kind != (message->kind == RAW_COPY ? RAW_SHORT : message->kind)) {
		violation(RULE_BYTES, *sender, message, "it came as another kind, %d", kind);
	} else if (message->seen_at) {
		violation(RULE_PREFIX, *sender, message, "it came twice");
	} else {
		/* Right for a probe. The callback of an earlier receive knows better. */
		if (!message->posted_at)
			message->posted_at = ++ticks;
		message->seen_at = ++ticks;
		return message;
	}
	return NULL;
}

bool check_bytes(const struct end *sender, const struct message *message, size_t offset,
		 const uint8_t *bytes, size_t length)
{
	const uint8_t *expected = pattern_of(message_name(sender, message)) + offset;
	size_t at = 0;

	if (!length || !memcmp(bytes, expected, length))
		return true;
	while (at < length - 1 && bytes[at] == expected[at])
		at++;
	violation(RULE_BYTES, sender, message, "byte %zu is %#x, not %#x", offset + at, bytes[at],
		  expected[at]);
	return false;
}

void note_verified(struct message *message)
{
	message->received = 0;
	score->deeds[VERIFIED]++;
	score->deeds[message->kind > STREAM ? VERIFIED_RAW : VERIFIED_TAGGED + message->kind]++;
	score->deeds[VERIFIED_LONG] += message->length >= RENDEZVOUS_THRESHOLD;
}

static void verify(const struct end *sender, struct message *message, const void *bytes,
		   size_t length)
{
	if (length != message->length)
		violation(RULE_BYTES, sender, message, "it came with %zu bytes", length);
	else if (check_bytes(sender, message, 0, bytes, length))
		note_verified(message);
	if (message->received)
		message->received = -EBADMSG;
}

static void judge(const struct receive *receive, int status, size_t length)
{
	const struct end *sender = receive->sender;

	if (!status) {
		verify(sender, receive->message, receive->buffer, length);
		return;
	}
	receive->message->received = status;
	if (!sender->error && !end_may_fail(sender))
		violation(RULE_CAUSE, sender, receive->message, "a receive fails (last error: %s)",
			  ucx1_last_error());
}

static void check_endpoint(struct ucx1_ep *ep, const struct end *sender,
			   const struct message *message)
{
	const struct link *link = ep ? ucx1_ep_user(ep) : NULL;

	if (link && !end_may_pair(link->end, sender))
		violation(RULE_CONNECTION, sender, message,
			  "it names end %u, which leads to life %u", end_number(link->end),
			  link->end->peer);
}

static void matched(struct ucx1_request *request, int status, void *arg)
{
	struct ucx1_result result = ucx1_request_result(request);
	struct receive *receive = arg;
	struct message *message;

	ucx1_request_release(request, 0);
	receive->request = NULL;
	ledger->lives[me].open_receives--;
	/* No mask covers the mark, so only a match can have set it. */
	if (leaving || (status == -ECANCELED && !(result.tag & NAME_MARK)))
		return;
	message = message_find(result.tag, &receive->sender);
	if (message && !message->seen_at)
		message->posted_at = receive->posted_at;
	receive->message = note_arrival(result.tag, TAGGED, &receive->sender);
	if (receive->message)
		judge(receive, status, result.length);
}

/* Everything, or all of one end, so that no receive can pass over a message of its end. */
static struct ucx1_match choose_match(void)
{
	const struct end *from = link_count ? end_other(links[below(link_count)]->end) : NULL;

	if (!from || !one_in(4))
		return (struct ucx1_match) { 0 };
	return (struct ucx1_match) { (uint64_t)end_number(from) << NAME_END_SHIFT, NAME_END_MASK };
}

void receive_post(void)
{
	for (struct receive *receive = posted; receive < posted + POSTED; receive++) {
		struct ucx1_request_options options = { .size = sizeof(options),
							.done = matched,
							.user = receive };

		if (receive->request)
			continue;
		receive->posted_at = ++ticks;
		ledger->lives[me].open_receives++;
		must(ucx1_tag_receive(worker, receive->buffer, LONGEST, choose_match(), &options,
				      &receive->request),
		     "ucx1_tag_receive()");
	}
}

/* One that has matched ends as it would have. */
void receive_cancel(bool all)
{
	for (struct receive *receive = posted; receive < posted + POSTED; receive++) {
		if (receive->request && (all || one_in(POSTED)))
			ucx1_request_cancel(receive->request);
	}
}

static void end_fetch(struct receive *receive, int status, size_t length)
{
	if (!leaving && receive->message)
		judge(receive, status, length);
	ledger->lives[me].open_receives--;
	free(receive->buffer);
	free(receive);
}

static void fetched(struct ucx1_request *request, int status, void *receive)
{
	end_fetch(receive, status, ucx1_request_result(request).length);
	ucx1_request_release(request, 0);
}

static void fetch(struct receive *receive)
{
	struct ucx1_request_options options = { .size = sizeof(options),
						.done = fetched,
						.user = receive };
	size_t length = receive->incoming->length;
	int result;

	receive->buffer = allocate(length);
	result = ucx1_incoming_receive(receive->incoming, receive->buffer, length, &options,
				       &receive->request);
	if (result != UCX1_IN_PROGRESS)
		end_fetch(receive, result, length);
}

/* Receives it now or later. */
static void take(struct ucx1_incoming *incoming, struct end *sender, struct message *message,
		 bool claimed)
{
	struct receive *receive = allocate(sizeof(*receive));

	*receive = (struct receive) { .incoming = incoming, .sender = sender, .message = message };
	ledger->lives[me].open_receives++;
	if (held_count == HELD || !one_in(3)) {
		fetch(receive);
		return;
	}
	if (!claimed)
		must(ucx1_incoming_keep(incoming, &receive->incoming), "ucx1_incoming_keep()");
	held[held_count++] = receive;
}

bool receive_held(void)
{
	struct receive *receive;
	unsigned int at;

	if (!held_count)
		return false;
	at = below(held_count);
	receive = held[at];
	held[at] = held[--held_count];
	fetch(receive);
	return true;
}

bool receive_claim(void)
{
	struct ucx1_incoming *incoming;
	struct end *sender = NULL;
	struct message *message;

	if (ucx1_tag_probe(worker, (struct ucx1_match) { 0 }, true, &incoming))
		return false;
	message = note_arrival(incoming->tag, TAGGED, &sender);
	take(incoming, sender, message, true);
	return true;
}

static void on_active(void *arg, struct ucx1_incoming *incoming)
{
	struct message *message;
	struct end *sender;
	uint64_t name = 0;

	if (incoming->header_length == sizeof(name))
		memcpy(&name, incoming->header, sizeof(name));
	message = leaving ? NULL : note_arrival(name, ACTIVE, &sender);
	if (!message)
		return;

	/* The other end of a counted one is left for ucx1_connect() to claim. */
	check_endpoint(incoming->reply, sender, message);
	if (incoming->reply && !ucx1_ep_user(incoming->reply) && sender->making == ONE_WAY &&
	    !sender->other)
		link_adopt(incoming->reply, sender);

	if (!incoming->data && message->length && message->length < RENDEZVOUS_THRESHOLD &&
	    !(message->flags & UCX1_RENDEZVOUS))
		violation(RULE_BYTES, sender, message, "a small message came without its data");
	if (incoming->data && one_in(2))
		verify(sender, message, incoming->data, incoming->length);
	else
		take(incoming, sender, message, false);
}

static void on_raw(void *arg, const struct ucx1_message *raw)
{
	struct end *sender;
	struct message *message = leaving ? NULL : note_arrival(raw->header, RAW_SHORT, &sender);

	if (!message)
		return;
	check_endpoint(raw->ep, sender, message);
	verify(sender, message, raw->data, raw->length);
}

void receive_init(void)
{
	for (int i = 0; i < POSTED; i++)
		posted[i].buffer = allocate(LONGEST);
	must(ucx1_am_set_receiver(worker, AM_ID, on_active, NULL), "ucx1_am_set_receiver()");
	must(ucx1_am_set_handler(worker, AM_ID, on_raw, NULL), "ucx1_am_set_handler()");
}
