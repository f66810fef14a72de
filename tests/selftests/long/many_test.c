// SPDX-License-Identifier: GPL-2.0-only
/* Counts that take too long for every run. */
#include "common/duo.h"
#include "common/loads.h"
#include "common/transports.h"

/* clang-format off */
FIXTURE(cache) {};
/* clang-format on */

FIXTURE_SETUP(cache)
{
	fixture_begin();
}

FIXTURE_TEARDOWN(cache)
{
	fixture_end();
}

TEST_F_TIMEOUT(on, last_of_100000_unexpected_sends, 550)
{
	receive_last_first(variant->settings, 100000);
}

TEST_F_TIMEOUT(cache, million_maps_and_unmaps_leave_memory_flat, 550)
{
	churn_mappings(1000000);
}

TEST_HARNESS_MAIN
