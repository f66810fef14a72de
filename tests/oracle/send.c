// SPDX-License-Identifier: GPL-2.0-only
/* Sending messages of every kind and size. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "player.h"

#define SENDS 192
#define SENDS_PER_END 24 /* so that one that is held up leaves slots for the others */
#define SEGMENT 8192

static struct send {
	struct link *link; /* NULL if the slot is free */
	struct message *message;
	struct ucx1_request *request;
	uint64_t name;
	uint8_t *buffer;
	size_t size;
} sends[SENDS];

/* Mostly near where the protocol changes. Headers move those places by some bytes. */
static unsigned int choose_length(void)
{
	unsigned int choice = below(100);

	if (choice < 5)
		return 0;
	if (choice < 35)
		return below(128);
	if (choice < 50)
		return UCX1_SHORT_MAX + 4 - below(40);
	if (choice < 60)
		return below(SEGMENT);
	if (choice < 70)
		return SEGMENT + 8 - below(64);
	if (choice < 80)
		return between(SEGMENT, RENDEZVOUS_THRESHOLD);
	if (choice < 90)
		return RENDEZVOUS_THRESHOLD + 4 - below(12);
	return between(RENDEZVOUS_THRESHOLD, choice < 99 ? 100000 : LONGEST);
}

static void choose(const struct end *end, struct message *message, bool light)
{
	static const enum kind kinds[] = { TAGGED, TAGGED, TAGGED,    ACTIVE,  ACTIVE,
					   STREAM, STREAM, RAW_SHORT, RAW_COPY };

	*message = (struct message) { .kind = kinds[below(COUNT(kinds))],
				      .length = choose_length(),
				      .status = OPEN,
				      .received = OPEN };
	if (message->kind == STREAM && (end->making == ONE_WAY || end->making == REPLY))
		message->kind = TAGGED;

	if (light)
		message->length %= one_in(8) ? RENDEZVOUS_THRESHOLD : 512;

	switch (message->kind) {
	case TAGGED:
		message->flags = !light && one_in(6) ? UCX1_SYNC : 0;
		break;
	case ACTIVE:
		message->flags = one_in(3) ? UCX1_REPLY : 0;
		if (one_in(6))
			message->flags |= one_in(2) ? UCX1_EAGER : UCX1_RENDEZVOUS;
		break;
	case STREAM:
		message->flags = one_in(6) ? UCX1_EAGER : 0;
		/* The other end may never be made, so the send must not wait for it. */
		if (end_is_counted(end) && end_is_shaky(end)) {
			message->flags = UCX1_EAGER;
			message->length %= RENDEZVOUS_THRESHOLD;
		}
		break;
	case RAW_SHORT:
		message->length %= UCX1_SHORT_MAX + 1;
		break;
	case RAW_COPY:
		break;
	}
}

static void free_send(struct send *send)
{
	/* A late read of the buffer then shows as wrong bytes. */
	explicit_bzero(send->buffer, send->size);
	free(send->buffer);
	send->link->end->pending--;
	send->link = NULL;
}

static void end_send(struct send *send, int status)
{
	struct message *message = send->message;
	struct end *end = send->link->end;

	if (leaving)
		return;
	/* What a cancelled endpoint ends in the same way may have arrived. */
	if (status == -ECANCELED && message->cancel_asked && !end->cancelled) {
		message->withdrawn = true;
		score->deeds[WITHDRAWN]++;
	} else if (status) {
		link_failed(send->link, status, "a send");
	}
	message->ended_at = ++end->clock;
	message->status = status;
	free_send(send);
}

static void sent(struct ucx1_request *request, int status, void *send)
{
	end_send(send, status);
	ucx1_request_release(request, 0);
}

static size_t pack(void *to, size_t room, void *arg)
{
	struct send *send = arg;

	if (send->message->length > room)
		send->message->length = room;
	memcpy(to, send->buffer, send->message->length);
	return send->message->length;
}

static int post(struct send *send)
{
	struct ucx1_request_options options = {
		.size = sizeof(options), .flags = send->message->flags, .done = sent, .user = send
	};
	struct ucx1_am am = { AM_ID, sizeof(send->name), &send->name };
	struct ucx1_request **request = &send->request;
	struct ucx1_ep *ep = send->link->ep;

	switch (send->message->kind) {
	case TAGGED:
		return ucx1_tag_send(ep, send->buffer, send->size, send->name, &options, request);
	case ACTIVE:
		return ucx1_am_send(ep, send->buffer, send->size, &am, &options, request);
	case STREAM:
		send->link->end->streams = true;
		return ucx1_stream_send(ep, send->buffer, send->size, &options, request);
	case RAW_SHORT:
		return ucx1_am_short(ep, AM_ID, send->name, send->buffer, send->size);
	default:
		return ucx1_am_copy(ep, AM_ID, send->name, pack, send);
	}
}

static void fill(struct send *send)
{
	size_t ahead = send->message->kind == STREAM ? sizeof(send->name) : 0;

	send->size = ahead + send->message->length;
	send->buffer = allocate(send->size);
	memcpy(send->buffer, &send->name, ahead);
	memcpy(send->buffer + ahead, pattern_of(send->name), send->message->length);
}

void send_one(struct link *link, bool light)
{
	struct end *end = link->end;
	struct send *send = sends;
	int result;

	while (send < sends + SENDS && send->link)
		send++;
	if (send == sends + SENDS || end->count == MESSAGES || end->pending >= SENDS_PER_END)
		return;
	/* An end that is known to have failed gets a send now and then all the same. */
	if (end->error && !one_in(8))
		return;
	*send = (struct send) { .link = link, .message = &end->messages[end->count] };
	send->name = message_name(end, send->message);
	choose(end, send->message, light);
	fill(send);
	end->pending++;
	end->count++;

	result = post(send);
	if (result == -EAGAIN && send->message->kind >= RAW_SHORT) {
		end->count--;
		free_send(send);
	} else if (result != UCX1_IN_PROGRESS) {
		send->message->refused = result < 0;
		end_send(send, result);
	}
}

void send_cancel_one(void)
{
	unsigned int start = below(SENDS);

	for (unsigned int i = 0; i < SENDS; i++) {
		struct send *send = &sends[(start + i) % SENDS];

		if (send->link && !send->message->cancel_asked) {
			send->message->cancel_asked = true;
			ucx1_request_cancel(send->request);
			return;
		}
	}
}
