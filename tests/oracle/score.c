// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "score.h"

#define SHOWN 5 /* violations of each rule */

struct score *score;

static const char *const rules[RULES] = {
	[RULE_PREFIX] = "an endpoint delivers a prefix, in order and once",
	[RULE_CANCEL] = "a send that was cancelled does not arrive",
	[RULE_BYTES] = "a message comes with the bytes that were sent",
	[RULE_CONNECTION] = "nothing reaches another connection",
	[RULE_CONFIRMED] = "a confirmed message is delivered",
	[RULE_CLOSE] = "a graceful close that ends with 0 has abandoned nothing",
	[RULE_CAUSE] = "nothing fails without a cause",
	[RULE_ENDING] = "everything ends in time",
};

static const char *const deeds[DEEDS] = {
	[VERIFIED] = "messages verified",
	[VERIFIED_TAGGED] = "of them tagged",
	[VERIFIED_ACTIVE] = "of them active",
	[VERIFIED_STREAM] = "of them in streams",
	[VERIFIED_RAW] = "of them raw",
	[VERIFIED_LONG] = "of them from 16 KiB up",
	[CONFIRMED] = "messages confirmed",
	[ENDPOINTS] = "endpoints",
	[CLOSES] = "graceful closes that ended with 0",
	[CANCELS] = "endpoints cancelled",
	[NAPS] = "spells of sending without progress",
	[KILLS] = "kills",
	[STOPS] = "stops",
	[CUTS] = "link cuts",
	[WORKER_CLOSES] = "workers closed in mid-play",
	[WITHDRAWN] = "sends cancelled",
	[LATE_READS] = "streams read on an end made after the writer had gone",
	[FAILURES] = "endpoints failed",
	[TIMEOUTS] = "of them timed out",
};

void score_init(unsigned int seed)
{
	score = map_shared(sizeof(*score));
	score->seed = seed;
}

const char *status_name(int status)
{
	if (status >= 0)
		return status ? "open" : "0";
	return strerrorname_np(-status) ?: "an unknown error";
}

static void show_end(FILE *out, const char *role, const struct end *end)
{
	static const char *const makings[] = { "plain",	  "paired",   "one-way",
					       "dialled", "accepted", "reply" };
	const struct life *owner = &ledger->lives[end->owner], *peer = &ledger->lives[end->peer];

	fprintf(out, "#   %s %u: %s", role, end_number(end), makings[end->making]);
	if (end_is_counted(end))
		fprintf(out, " no. %u", end->ordinal);
	fprintf(out, ", life %u (%s%s) to %u (%s%s), %u sent, error %s%s%s%s%s\n", end->owner,
		owner->transport, owner->ending ? ", ended" : "", end->peer, peer->transport,
		peer->ending ? ", ended" : "", end->count, status_name(end->error),
		end_is_shaky(end) ? ", short timeout" : "", end->cancelled ? ", cancelled" : "",
		end->closing ? ", close called" : "", end->closed_well ? " and ended with 0" : "");
}

static void show_message(FILE *out, const struct end *end, const struct message *message)
{
	static const char *const kinds[] = { "tagged", "active", "stream", "short", "copied" };

	fprintf(out, "#   message %td: %s, %u bytes, flags %#x, send %s%s, receive %s\n",
		message - end->messages, kinds[message->kind], message->length, message->flags,
		status_name(message->status), message->cancel_asked ? " after a cancel" : "",
		message->seen_at ? status_name(message->received) : "never began");
}

void violation(enum rule rule, const struct end *end, const struct message *message,
	       const char *format, ...)
{
	unsigned int number = score->violations[rule]++;
	char text[DIAGNOSIS_MAX] = "";
	va_list arguments;
	FILE *out;

	if (number >= SHOWN)
		return;
	out = fmemopen(text, sizeof(text) - 1, "w");
	if (!out)
		err(1, "fmemopen");
	fprintf(out, "# seed %u, round %u breaks \"%s\": ", score->seed, score->round, rules[rule]);
	va_start(arguments, format);
	vfprintf(out, format, arguments);
	va_end(arguments);
	fprintf(out, "\n");
	if (end && message)
		show_message(out, end, message);
	if (end)
		show_end(out, "end", end);
	if (end && end_other(end))
		show_end(out, "other end", end_other(end));
	fclose(out);

	if (!number)
		memcpy(score->first[rule], text, sizeof(text));
	/* In one write, so that two processes do not mix their lines. */
	fputs(text, stdout);
	fflush(stdout);
}

/* Prints the TAP results, and returns whether all are good. */
bool score_report(bool cuts)
{
	bool busy = !cuts || score->deeds[CUTS], good = true;

	for (int deed = 0; deed < DEEDS; deed++) {
		printf("# %8lu %s\n", score->deeds[deed], deeds[deed]);
		if (deed < CUTS && !score->deeds[deed])
			busy = false;
	}
	for (int rule = 0; rule < RULES; rule++) {
		unsigned int count = score->violations[rule];

		if (count) {
			printf("# %u violations with UCX1_TEST_SEED=%u. The first:\n%s", count,
			       score->seed, score->first[rule]);
			good = false;
		}
		printf("%sok %d %s\n", count ? "not " : "", rule + 1, rules[rule]);
	}
	printf("%sok %d the run did some of everything\n", busy ? "" : "not ", RULES + 1);
	printf("1..%d\n", RULES + 1);
	return good && busy;
}
