/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a command line. Each of these ends the program if it cannot. */
#ifndef TOOLS_COMMON_USAGE_H
#define TOOLS_COMMON_USAGE_H

#include <stdint.h>

#define EXIT_USAGE 2

struct range {
	uint64_t min, max;
};

void usage_error(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
/* @what is named in the error. Takes k, m and g, in powers of 1024. */
uint64_t parse_count(const char *what, const char *text, struct range range);
/* Seconds, with or without a fraction, or with the unit s or ms. Returns milliseconds. */
unsigned int parse_interval(const char *what, const char *text);
/* Returns the index of @text, whatever its case, among @words, which end with NULL. */
unsigned int parse_word(const char *what, const char *text, const char *const *words);
/* For a getopt_long() that has returned '?' and printed why. */
__attribute__((noreturn)) void usage_hint(void);
/* Returns @status, unless the output could not be written. */
int finish_output(int status);

#endif
