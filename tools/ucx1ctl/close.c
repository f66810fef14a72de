// SPDX-License-Identifier: BSD-2-Clause
/* Closing an endpoint or a context by hand. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "ucx1ctl/ctl.h"

int run_close(const struct invocation *call)
{
	const struct range ids = { 1, UINT32_MAX };
	const struct range handles = { 0, UINT32_MAX };
	const char *endpoint = call->operands[1];
	struct ucx1_ioc_evict cmd = {
		.context = parse_count("CONTEXT", call->operands[0], ids),
		.handle = endpoint ? parse_count("ENDPOINT", endpoint, handles) : 0,
	};
	struct filter filter = { .context = cmd.context, .uid = NO_USER };
	struct json_object *rows = survey_contexts(&filter), *row;
	int result;

	if (!json_object_array_length(rows))
		errx(EXIT_FAILURE, "you have no context %u; see ucx1ctl contexts", cmd.context);
	cmd.port_index = count_of(json_object_array_get_idx(rows, 0), "port_index");
	json_object_put(rows);

	if (endpoint && cmd.port_index == UCX1_PORT_LOCAL)
		errx(EXIT_FAILURE, "a context on " SHM " can only be closed as a whole");
	/* To the module, 0 means the whole context. */
	result = endpoint && !cmd.handle ? -ENOENT : ASK(EVICT, &cmd);
	if (result == -EALREADY)
		errx(EXIT_FAILURE, "endpoint %u has failed already, or has no peer yet",
		     cmd.handle);
	if (result && endpoint)
		errx(EXIT_FAILURE, "context %u has no endpoint %u; see ucx1ctl endpoints",
		     cmd.context, cmd.handle);
	if (call->format == FORMAT_JSON) {
		row = row_create();
		row_count(row, "context", cmd.context);
		if (cmd.handle)
			row_count(row, "endpoint", cmd.handle);
		print_json(row, false);
		json_object_put(row);
	}
	return EXIT_SUCCESS;
}
