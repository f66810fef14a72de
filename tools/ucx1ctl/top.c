// SPDX-License-Identifier: BSD-2-Clause
/* Rates, from one survey of the contexts to the next. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "ucx1ctl/ctl.h"

#define CLEAR_SCREEN "\033[H\033[J"

/* clang-format off */
static const struct column columns[] = {
	{ "context", "CONTEXT", CELL_COUNT },
	{ "port", "PORT", CELL_TEXT },
	{ "pid", "PID", CELL_COUNT },
	{ "user", "USER", CELL_TEXT },
	{ "command", "COMMAND", CELL_TEXT },
	{ "state", "STATE", CELL_TEXT },
	{ "messages_per_second", "SENT/S", CELL_COUNT },
	{ "received_per_second", "RECEIVED/S", CELL_COUNT },
	{ "remote_operations_per_second", "RMA/S", CELL_COUNT },
	{ "bytes_per_second", "BYTES/S", CELL_BYTES },
	{ "unread", "UNREAD", CELL_COUNT },
	{ "unexpected_messages", "UNEXPECTED", CELL_COUNT },
	{}
};

/* clang-format on */

static struct json_object *find_context(struct json_object *rows, uint64_t id)
{
	struct json_object *row;

	for_each_row(row, rows) {
		if (count_of(row, "context") == id)
			return row;
	}
	return NULL;
}

/* @before is NULL for a new context. An endpoint that closes during a survey can be missed. */
static void add_rates(struct json_object *row, struct json_object *before, double seconds)
{
	static const char *const counters[] = { "messages", "received", "remote_operations",
						"bytes" };

	for (size_t i = 0; i < sizeof(counters) / sizeof(*counters); i++) {
		uint64_t now = count_of(row, counters[i]);
		uint64_t then = before ? count_of(before, counters[i]) : 0;
		char field[64];

		snprintf(field, sizeof(field), "%s_per_second", counters[i]);
		row_count(row, field, now > then ? (uint64_t)((double)(now - then) / seconds) : 0);
	}
}

static int busiest_first(const void *first, const void *second)
{
	struct json_object *a = *(struct json_object *const *)first;
	struct json_object *b = *(struct json_object *const *)second;
	uint64_t rate_a = count_of(a, "bytes_per_second"), rate_b = count_of(b, "bytes_per_second");

	if (rate_a != rate_b)
		return rate_a > rate_b ? -1 : 1;
	return count_of(a, "context") < count_of(b, "context") ? -1 : 1;
}

static void print_round(struct json_object *rows, enum format format, unsigned int round)
{
	if (format == FORMAT_JSON) {
		print_json(rows, true);
		return;
	}
	fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : round ? "\n" : "", stdout);
	if (json_object_array_length(rows))
		print_rows(rows, columns, format);
	else
		puts("No contexts.");
}

static struct json_object *rows_in_state(struct json_object *rows, const char *state)
{
	struct json_object *chosen = rows_create(), *row;

	for_each_row(row, rows) {
		if (!state || !strcmp(text_of(row, "state"), state))
			json_object_array_add(chosen, json_object_get(row));
	}
	return chosen;
}

int run_top(const struct invocation *call)
{
	struct json_object *before, *rows, *row, *shown;
	struct filter filter = call->filter;
	uint64_t then, now;

	/* A context that enters the state needs its earlier counts too. */
	filter.state = NULL;
	before = survey_contexts(&filter);
	then = now_ns();
	for (unsigned int round = 0; (!call->count || round < call->count) && !fflush(stdout);
	     round++) {
		sleep_until(then + call->interval_ms * NS_PER_MS);
		rows = survey_contexts(&filter);
		now = now_ns();
		for_each_row(row, rows)
			add_rates(row, find_context(before, count_of(row, "context")),
				  (double)(now - then) / NS_PER_SECOND);
		json_object_array_sort(rows, busiest_first);
		shown = rows_in_state(rows, call->filter.state);
		print_round(shown, call->format, round);
		json_object_put(shown);
		json_object_put(before);
		before = rows;
		then = now;
	}
	json_object_put(before);
	return EXIT_SUCCESS;
}
