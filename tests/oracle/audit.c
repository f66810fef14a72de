// SPDX-License-Identifier: GPL-2.0-only
#include "audit.h"
#include "score.h"

static bool was_flushed(const struct end *end, const struct message *message)
{
	return !message->status && message->ended_at < end->flushed_at;
}

static bool is_confirmed(const struct end *end, const struct message *message)
{
	return was_flushed(end, message) || (!message->status && end->closed_well);
}

static bool stream_may_be_discarded(const struct end *end)
{
	const struct end *reader = end->reader ? &ledger->ends[end->reader] : end_other(end);

	/* Once the count has restarted, nobody can tell which end to make. */
	if (end_is_shaky(end) && end_is_counted(end) && !end->reader)
		return true;
	if (!reader)
		return false;
	/* A reader that fails first closes before it can know what is still to come. */
	if (reader->cancelled || (end_is_shaky(end) && reader->error))
		return true;
	return reader->closing && !reader->read_out;
}

/* A flush does not wait for a long send's receiver, and no bytes can follow ones that are lost. */
static bool follows_unsent_bytes(const struct end *end, const struct message *message)
{
	for (const struct message *earlier = end->messages; earlier < message; earlier++) {
		if (earlier->kind == STREAM && earlier->status && earlier->received &&
		    !earlier->withdrawn)
			return true;
	}
	return false;
}

static bool is_owed(const struct end *end, const struct message *message)
{
	if (!is_confirmed(end, message) || !message->received || ledger->lives[end->peer].ending)
		return false;
	if (message->kind != STREAM)
		return true;
	return !stream_may_be_discarded(end) && !follows_unsent_bytes(end, message);
}

bool audit_is_owed(void)
{
	for (const struct end *end = ledger->ends; end <= &ledger->ends[ledger->last_end]; end++) {
		for (unsigned int i = 0; i < end->count; i++) {
			if (end->messages[i].received == OPEN && is_owed(end, &end->messages[i]))
				return true;
		}
	}
	return false;
}

static bool may_be_left_out(const struct end *end, const struct message *message)
{
	/* A cancel may have worked even if the endpoint failed before it could say so. */
	if (message->refused || (message->cancel_asked && message->status))
		return true;
	/* It may have been waiting for a receive, or for the callback of one. */
	return message->kind == TAGGED && (ledger->lives[end->peer].ending || ledger->hung);
}

/* A stream is ordered only in itself, and the other kinds among each other. */
static void audit_order(const struct end *end, bool stream)
{
	const struct message *missing = NULL, *tagged = NULL, *handled = NULL,
			     *first = end->messages;

	for (const struct message *message = first; message < first + end->count; message++) {
		const struct message *overtaken = NULL;

		if (stream ? message->kind != STREAM : message->kind == STREAM)
			continue;
		if (!message->seen_at) {
			if (!missing && !may_be_left_out(end, message))
				missing = message;
			continue;
		}
		if (missing)
			violation(RULE_PREFIX, end, missing, "left out, but message %td arrived",
				  message - first);
		missing = NULL;

		/* Tagged receives end in any order, but match in the order of their posting. */
		if (handled && handled->seen_at > message->seen_at)
			overtaken = handled;
		if (message->kind == TAGGED && tagged && tagged->posted_at > message->posted_at)
			overtaken = tagged;
		if (overtaken)
			violation(RULE_PREFIX, end, overtaken, "overtaken by message %td",
				  message - first);
		if (message->kind == TAGGED)
			tagged = message;
		else
			handled = message;
	}
}

static bool was_abandoned(const struct end *end, const struct message *message)
{
	if (!end->closed_well || message->refused || message->withdrawn)
		return false;
	/* A kill may have come between the two callbacks. */
	return message->status == OPEN ? !ledger->lives[end->owner].ending : message->status;
}

static void audit_message(const struct end *end, const struct message *message)
{
	score->deeds[CONFIRMED] += is_confirmed(end, message);
	if (message->withdrawn && message->seen_at)
		violation(RULE_CANCEL, end, message, "it arrived");
	if (is_owed(end, message) && !ledger->hung)
		violation(RULE_CONFIRMED, end, message, "lost, though a %s ended with 0",
			  was_flushed(end, message) ? "flush" : "close");
	if (was_abandoned(end, message))
		violation(RULE_CLOSE, end, message, "a send did not end with 0");
}

void audit(void)
{
	for (const struct end *end = ledger->ends; end <= &ledger->ends[ledger->last_end]; end++) {
		audit_order(end, false);
		audit_order(end, true);
		for (unsigned int i = 0; i < end->count; i++)
			audit_message(end, &end->messages[i]);
	}
}
