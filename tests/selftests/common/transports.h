/* SPDX-License-Identifier: GPL-2.0-only */
/* A fixture that runs its tests on each transport. ONLY_ADAPTERS leaves shared memory out. */
#ifndef SELFTESTS_TRANSPORTS_H
#define SELFTESTS_TRANSPORTS_H

#include "fixture.h"
#include "kselftest_harness.h"

/* clang-format off */
FIXTURE(on) {};

FIXTURE_VARIANT(on)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(on, rc) { "transport=rc" };
FIXTURE_VARIANT_ADD(on, dc) { "transport=dc" };
/* So low that the move to RC comes in the middle of the traffic. */
FIXTURE_VARIANT_ADD(on, auto) { "transport=auto rc_threshold=8" };
#ifndef ONLY_ADAPTERS
FIXTURE_VARIANT_ADD(on, shm) { LOCAL };
#endif
/* clang-format on */

FIXTURE_SETUP(on)
{
	NEED_TRANSPORT(variant->settings);
	fixture_begin();
}

FIXTURE_TEARDOWN(on)
{
	fixture_end();
}

#endif
