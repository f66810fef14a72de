// SPDX-License-Identifier: GPL-2.0-only
#include "fixture.h"
#include "lab.h"

static struct lab *lab;

/* Opened before the harness forks, so that tests have it after dropping privileges too. */
static void __attribute__((constructor)) find_lab(void)
{
	lab = lab_open();
}

bool in_lab(void)
{
	return lab;
}

uint64_t lab_count(const char *counter)
{
	uint64_t value;

	if (!lab || lab_get(lab, counter, &value))
		FAIL("the adapter has no counter %s", counter);
	return value;
}

void lab_knob(const char *knob, uint64_t value)
{
	if (!lab || lab_set(lab, knob, value))
		FAIL("the adapter has no knob %s that takes %ju", knob, (uintmax_t)value);
}

void lab_restore(void)
{
	if (lab)
		lab_reset_faults(lab);
}
