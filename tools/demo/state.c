// SPDX-License-Identifier: BSD-2-Clause
/* The kernel's view of every context, which any user may read. */
#include <err.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "demo.h"

static void show_attribute(const char *context, const char *name)
{
	char path[PATH_MAX], value[64];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", context, name);
	file = fopen(path, "r");
	if (!file || !fgets(value, sizeof(value), file))
		err(1, "%s", path);
	fclose(file);
	printf(" %s=%.*s", name, (int)strcspn(value, "\n"), value);
}

void show_state(void)
{
	static const char *const names[] = { "pid", "uid", "endpoints", "queues", "pinned_bytes" };
	glob_t found;

	if (glob("/sys/class/ucx1/context*", 0, NULL, &found))
		errx(1, "/sys/class/ucx1 shows no context");
	for (size_t i = 0; i < found.gl_pathc; i++) {
		printf("  state     %s:", found.gl_pathv[i]);
		for (size_t j = 0; j < sizeof(names) / sizeof(names[0]); j++)
			show_attribute(found.gl_pathv[i], names[j]);
		putchar('\n');
	}
	globfree(&found);
}
