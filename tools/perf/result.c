// SPDX-License-Identifier: BSD-2-Clause
/* From timings to rows. The fields are ucx1-perf's JSON and CSV. */
#include <stdlib.h>

#include "perf/perf.h"

#define NS_PER_US 1000.0

/* clang-format off */
#define FIRST_COLUMNS				\
	{ "transport", "VIA", CELL_TEXT },	\
	{ "iterations", "ITERATIONS", CELL_COUNT }
#define DATA_COLUMNS				\
	{ "operation", "OP", CELL_TEXT },	\
	{ "size", "SIZE", CELL_BYTES }
#define PERCENTILE_COLUMNS			\
	{ "min_us", "MIN-US", CELL_REAL },	\
	{ "p50_us", "P50-US", CELL_REAL },	\
	{ "p90_us", "P90-US", CELL_REAL },	\
	{ "p99_us", "P99-US", CELL_REAL },	\
	{ "p999_us", "P99.9-US", CELL_REAL },	\
	{ "max_us", "MAX-US", CELL_REAL },	\
	{ "mean_us", "MEAN-US", CELL_REAL }

static const struct column latency_columns[] = {
	DATA_COLUMNS,
	FIRST_COLUMNS,
	PERCENTILE_COLUMNS,
	{ "wrong", "WRONG", CELL_COUNT },
	{}
};

static const struct column throughput_columns[] = {
	DATA_COLUMNS,
	FIRST_COLUMNS,
	{ "window", "WINDOW", CELL_COUNT },
	{ "megabytes_per_second", "MB/S", CELL_REAL },
	{ "messages_per_second", "MESSAGES/S", CELL_COUNT },
	{ "wrong", "WRONG", CELL_COUNT },
	{}
};

static const struct column connect_columns[] = {
	FIRST_COLUMNS,
	PERCENTILE_COLUMNS,
	{ "open_mean_us", "OPEN-US", CELL_REAL },
	{}
};

/* clang-format on */

static int ascending(const void *first, const void *second)
{
	uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;

	return (a > b) - (a < b);
}

/* By nearest rank. A sample has @ns_per_us nanoseconds for each microsecond reported. */
static void add_percentiles(struct json_object *row, struct measurement *measured, double ns_per_us)
{
	static const struct {
		const char *field;
		uint64_t per_mille;
	} points[] = { { "min_us", 0 },	  { "p50_us", 500 },  { "p90_us", 900 },
		       { "p99_us", 990 }, { "p999_us", 999 }, { "max_us", 1000 } };
	uint64_t *samples = measured->samples, count = measured->iterations;
	double sum = 0;

	qsort(samples, count, sizeof(*samples), ascending);
	for (size_t i = 0; i < sizeof(points) / sizeof(*points); i++) {
		uint64_t rank = (count * points[i].per_mille + 999) / 1000;

		row_real(row, points[i].field, (double)samples[rank ? rank - 1 : 0] / ns_per_us);
	}
	for (uint64_t i = 0; i < count; i++)
		sum += (double)samples[i];
	row_real(row, "mean_us", sum / (double)count / ns_per_us);
}

static void add_throughput(struct json_object *row, const struct measurement *measured)
{
	double rate = measured->iterations * (double)NS_PER_SECOND / (double)measured->elapsed;

	row_count(row, "window", measured->window);
	row_real(row, "megabytes_per_second", rate * measured->size / 1e6);
	row_count(row, "messages_per_second", (uint64_t)rate);
}

void result_add(struct json_object *rows, const struct settings *settings, struct side *side,
		struct measurement *measured)
{
	struct ucx1_worker_info worker = { .size = sizeof(worker) };
	struct ucx1_ep_info ep = { .size = sizeof(ep) };
	struct json_object *row = rows_add(rows);
	bool halved = settings->test == TEST_LATENCY && is_message(settings->operation);

	ucx1_ep_query(side->ep, &ep);
	ucx1_worker_query_rail(side->worker, ep.rail, &worker);
	row_text(row, "test", test_names[settings->test]);
	if (ep.transport == UCX1_TRANSPORT_SHM)
		row_text(row, "device", transport_names[ep.transport]);
	else
		row_name(row, "device", worker.device, sizeof(worker.device));
	row_count(row, "lanes", ep.lanes);
	row_text(row, "transport", transport_names[ep.transport]);
	row_count(row, "iterations", measured->iterations);
	if (measured->samples)
		add_percentiles(row, measured, halved ? 2 * NS_PER_US : NS_PER_US);
	else
		add_throughput(row, measured);
	if (settings->test == TEST_CONNECT) {
		row_real(row, "open_mean_us",
			 (double)measured->opening / measured->iterations / NS_PER_US);
		return;
	}
	row_text(row, "operation", operation_names[settings->operation]);
	row_count(row, "size", measured->size);
	row_truth(row, "verified_all", settings->verify);
	row_count(row, "wrong", measured->wrong);
}

void results_print(struct json_object *rows, const struct settings *settings)
{
	static const struct column *const columns[] = { latency_columns, throughput_columns,
							throughput_columns, connect_columns };

	print_rows(rows, columns[settings->test], settings->format);
}
