// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/usage.h"

#define BLANKS " \t"
#define LONGEST_INTERVAL_MS 86400000

void usage_hint(void)
{
	fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
	exit(EXIT_USAGE);
}

void usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vwarnx(format, args);
	va_end(args);
	usage_hint();
}

static int is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text += strspn(text, BLANKS);
	return !strncasecmp(text, word, length) && !text[length + strspn(text + length, BLANKS)];
}

uint64_t parse_count(const char *what, const char *text, struct range range)
{
	static const char units[] = "kmg";
	const char *start = text + strspn(text, BLANKS), *unit;
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(start, &end, strncasecmp(start, "0x", 2) ? 10 : 16);
	end += strspn(end, BLANKS);
	unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	if (unit) {
		if (__builtin_mul_overflow(value, 1ULL << 10 * (unit - units + 1), &value))
			errno = ERANGE;
		end += 1 + is_word(end + 1, "ib");
	}
	if (!isdigit((unsigned char)*start) || errno || !(is_word(end, "") || is_word(end, "b")) ||
	    value < range.min || value > range.max)
		usage_error("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", what,
			    range.min, range.max, text);
	return value;
}

unsigned int parse_interval(const char *what, const char *text)
{
	char *end;
	double ms = strtod(text, &end);

	if (is_word(end, "") || is_word(end, "s"))
		ms *= 1000;
	else if (!is_word(end, "ms"))
		ms = 0;
	if (!(ms >= 10 && ms <= LONGEST_INTERVAL_MS))
		usage_error("%s takes a time from 10ms to a day, such as 2 or 500ms, not '%s'",
			    what, text);
	return (unsigned int)ms;
}

unsigned int parse_word(const char *what, const char *text, const char *const *words)
{
	char list[256] = "";

	for (unsigned int i = 0; words[i]; i++) {
		if (is_word(text, words[i]))
			return i;
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s",
			 !i	      ? "" :
			 words[i + 1] ? ", " :
					" or ",
			 words[i]);
	}
	usage_error("%s is %s, not '%s'", what, list, text);
}

int finish_output(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	warn("writing the output");
	return EXIT_FAILURE;
}
