// SPDX-License-Identifier: BSD-2-Clause
/* labctl: read an emulated adapter's counters and set its fault knobs. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lab.h"

#define EXIT_USAGE 2
#define OBJECTS_PREFIX "objects."

struct command {
	const char *name;
	int arguments;
	int (*run)(struct lab *lab, char **argv);
};

static int show_help(FILE *out, int status)
{
	fputs("usage: labctl [-a ADAPTER] [COMMAND]\n"
	      "  list            every counter and knob (the default)\n"
	      "  get NAME        one value\n"
	      "  set NAME VALUE  change a knob\n"
	      "  reset           give every knob its default\n"
	      "  objects         live firmware objects by type\n",
	      out);
	return status;
}

static bool parse_number(const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, 0);
	if (isdigit((unsigned char)*text) && !*end && !errno)
		return true;
	fprintf(stderr, "labctl: '%s' is not a number\n", text);
	return false;
}

static int report(const char *name, int err)
{
	const char *why = "the value is too large";

	if (!err)
		return EXIT_SUCCESS;
	if (err == -ENOENT)
		why = "no such name; 'labctl list' shows them";
	else if (err == -EPERM)
		why = "a counter cannot be set";
	fprintf(stderr, "labctl: %s: %s\n", name, why);
	return EXIT_FAILURE;
}

static int print_matching(struct lab *lab, const char *prefix)
{
	size_t skip = strlen(prefix);
	const char *name;
	uint64_t value;

	for (unsigned int i = 0; (name = lab_name(lab, i)); i++)
		if (!strncmp(name, prefix, skip) && !lab_get(lab, name, &value))
			printf("%s %" PRIu64 "%s\n", name + skip, value,
			       lab_is_knob(lab, name) ? " (knob)" : "");
	return EXIT_SUCCESS;
}

static int run_list(struct lab *lab, char **argv)
{
	(void)argv;
	return print_matching(lab, "");
}

static int run_objects(struct lab *lab, char **argv)
{
	(void)argv;
	return print_matching(lab, OBJECTS_PREFIX);
}

static int run_get(struct lab *lab, char **argv)
{
	uint64_t value;
	int err = lab_get(lab, argv[0], &value);

	if (!err)
		printf("%" PRIu64 "\n", value);
	return report(argv[0], err);
}

static int run_set(struct lab *lab, char **argv)
{
	uint64_t value;

	if (!parse_number(argv[1], &value))
		return EXIT_USAGE;
	return report(argv[0], lab_set(lab, argv[0], value));
}

static int run_reset(struct lab *lab, char **argv)
{
	(void)argv;
	lab_reset_faults(lab);
	return EXIT_SUCCESS;
}

static const struct command commands[] = { { .name = "list", .run = run_list },
					   { .name = "get", .arguments = 1, .run = run_get },
					   { .name = "set", .arguments = 2, .run = run_set },
					   { .name = "reset", .run = run_reset },
					   { .name = "objects", .run = run_objects },
					   {} };

static const struct command *find_command(int argc, char **argv)
{
	if (!argc)
		return commands;
	for (const struct command *c = commands; c->name; c++)
		if (!strcmp(c->name, argv[0]) && c->arguments == argc - 1)
			return c;
	return NULL;
}

int main(int argc, char **argv)
{
	const struct command *command;
	uint64_t adapter = 0;
	struct lab *lab;
	int option, status;

	while ((option = getopt(argc, argv, "+a:h")) != -1) {
		if (option == 'h')
			return show_help(stdout, EXIT_SUCCESS);
		if (option != 'a' || !parse_number(optarg, &adapter) || adapter > UINT_MAX)
			return show_help(stderr, EXIT_USAGE);
	}
	command = find_command(argc - optind, argv + optind);
	if (!command)
		return show_help(stderr, EXIT_USAGE);

	lab = lab_open_adapter(adapter);
	if (!lab) {
		fprintf(stderr, "labctl: adapter %" PRIu64 ": %s (this needs %s)\n", adapter,
			strerror(errno), errno == ENODEV ? "an emulated ConnectX" : "root");
		return EXIT_FAILURE;
	}
	status = command->run(lab, argv + optind + 1);
	lab_close(lab);
	return status;
}
