// SPDX-License-Identifier: GPL-2.0-only
/* Reading streams in pieces that have nothing to do with how they were written. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "player.h"

#define PIECE_MAX (256 << 10)

static bool begin_message(struct link *link)
{
	struct end *writer;
	struct message *message = message_find(link->name, &writer);
	unsigned int reader = end_number(link->end);

	if (!message) {
		violation(RULE_BYTES, link->end, NULL, "its stream has %#jx in place of a name",
			  (uintmax_t)link->name);
		return false;
	}
	if (!end_may_pair(link->end, writer) || (link->writer && link->writer != writer) ||
	    (writer->reader && writer->reader != reader)) {
		violation(RULE_CONNECTION, writer, message,
			  "read on end %u, which leads to life %u", reader, link->end->peer);
		return false;
	}
	score->deeds[LATE_READS] += link->made_late && !link->writer;
	writer->reader = reader;
	link->writer = writer;
	link->message = note_arrival(link->name, STREAM, &writer);
	link->offset = 0;
	return link->message;
}

/* Up to the end of the name or the message. */
static size_t bytes_left(const struct link *link)
{
	return (link->message ? link->message->length : sizeof(link->name)) - link->offset;
}

/* False after a violation, when the rest can make no sense. */
static bool parse(struct link *link, const uint8_t *bytes, size_t length)
{
	while (length) {
		size_t step = length < bytes_left(link) ? length : bytes_left(link);

		if (!link->message)
			memcpy((char *)&link->name + link->offset, bytes, step);
		else if (!check_bytes(link->writer, link->message, link->offset, bytes, step))
			return false;
		link->offset += step;
		bytes += step;
		length -= step;

		if (!link->message && !bytes_left(link) && !begin_message(link))
			return false;
		if (link->message && !bytes_left(link)) {
			note_verified(link->message);
			link->message = NULL;
			link->offset = 0;
		}
	}
	return true;
}

static void end_read(struct link *link, int status, size_t length)
{
	struct end *end = link->end;

	if (leaving || (status && (end->closing || end->cancelled))) {
		link->read_ended = true;
	} else if (status && status != -ECANCELED) {
		link_failed(link, status, "a stream receive");
		link->read_ended = true;
		end->read_out = true;
	} else {
		link->read_ended = !parse(link, link->buffer, length);
	}
	ledger->lives[me].open_receives--;
	free(link->buffer);
	link->read = NULL;
}

static void was_read(struct ucx1_request *request, int status, void *link)
{
	end_read(link, status, ucx1_request_result(request).length);
	ucx1_request_release(request, 0);
}

void stream_read(struct link *link)
{
	struct ucx1_request_options options = { .size = sizeof(options),
						.done = was_read,
						.user = link };
	enum making making = link->end->making;
	size_t length;
	int result;

	if (making == ONE_WAY || making == REPLY)
		link->read_ended = true;
	if (link->read || link->read_ended)
		return;
	length = between(1, one_in(8) ? 64 : 32768);
	/* Never wait for more than is sure to have been sent. */
	if (link->message && one_in(2)) {
		length = bytes_left(link) < PIECE_MAX ? bytes_left(link) : PIECE_MAX;
		options.flags = UCX1_WAIT_ALL;
	}
	link->buffer = allocate(length);
	ledger->lives[me].open_receives++;
	result = ucx1_stream_receive(link->ep, link->buffer, length, &options, &link->read);
	if (result != UCX1_IN_PROGRESS)
		end_read(link, result, 0);
}
