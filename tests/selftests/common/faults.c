// SPDX-License-Identifier: GPL-2.0-only
#include "fixture.h"
#include "lab.h"

#define ADAPTERS 2

static struct lab *labs[ADAPTERS];

/* Opened before the harness forks, so that tests have them after dropping privileges too. */
static void __attribute__((constructor)) find_labs(void)
{
	for (unsigned int i = 0; i < ADAPTERS; i++)
		labs[i] = lab_open_adapter(i);
}

bool in_lab(void)
{
	return labs[0];
}

uint64_t lab_count_on(unsigned int adapter, const char *counter)
{
	uint64_t value;

	if (!labs[adapter] || lab_get(labs[adapter], counter, &value))
		FAIL("adapter %u has no counter %s", adapter, counter);
	return value;
}

uint64_t lab_count(const char *counter)
{
	return lab_count_on(0, counter);
}

void lab_knob_on(unsigned int adapter, const char *knob, uint64_t value)
{
	if (!labs[adapter] || lab_set(labs[adapter], knob, value))
		FAIL("adapter %u has no knob %s that takes %ju", adapter, knob, (uintmax_t)value);
}

void lab_knob(const char *knob, uint64_t value)
{
	lab_knob_on(0, knob, value);
}

void lab_restore(void)
{
	for (unsigned int i = 0; i < ADAPTERS && labs[i]; i++)
		lab_reset_faults(labs[i]);
}
