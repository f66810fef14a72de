// SPDX-License-Identifier: BSD-2-Clause
/* Runs one scenario in a lab guest, and prints a line "LIBRARY.TRANSPORT.NAME VALUE" a figure. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench.h"
#include "lab.h"

const char *transport;
static struct lab *lab;

static const struct scenario common_scenarios[] = {
	{ "startup", measure_startup },	  { "connections", measure_connections },
	{ "pinned", measure_pinned },	  { "death", measure_death },
	{ "everyone", measure_everyone }, { 0 },
};

void report(const char *name, double value)
{
	printf("%s.%s.%s %.4f\n", library_name, transport, name, value);
	fflush(stdout);
}

bool on_soft_roce(void)
{
	return !lab;
}

double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

double read_number(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	char line[256];

	if (!file)
		err(1, "%s", path);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key))) {
			fclose(file);
			return strtod(line + strlen(key), NULL);
		}
	}
	errx(1, "%s has no %s", path, key);
}

uint64_t adapter_counter(const char *name)
{
	uint64_t value;

	if (!lab || lab_get(lab, name, &value))
		errx(1, "the adapter does not count %s", name);
	return value;
}

void set_command_delay(unsigned int us)
{
	if (!lab || lab_set(lab, "command_delay_us", us))
		errx(1, "the adapter cannot delay commands by %u us", us);
}

static const struct scenario *find(const struct scenario *scenario, const char *name)
{
	for (; scenario->name; scenario++)
		if (!strcmp(scenario->name, name))
			return scenario;
	return NULL;
}

int main(int argc, char **argv)
{
	const struct scenario *scenario;

	if (argc != 3 || (strcmp(argv[2], "rc") && strcmp(argv[2], "dc")))
		errx(2, "takes a scenario, and rc or dc");
	scenario = find(common_scenarios, argv[1]) ?: find(library_scenarios, argv[1]);
	if (!scenario)
		errx(2, "there is no scenario '%s'", argv[1]);
	if (!getenv("LAB_NIC"))
		errx(1, "this runs only as root in a lab guest; try 'make bench'");
	lab = lab_open();

	transport = argv[2];
	scenario->run();
	if (lab)
		lab_close(lab);
	return 0;
}
