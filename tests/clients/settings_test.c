// SPDX-License-Identifier: GPL-2.0-only
/* UCX's settings, and what is said when set-up fails. */
#include <kselftest_harness.h>

#include "peers.h"

#define TEXT_SIZE 1024

static const ucp_params_t tags = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				   .features = UCP_FEATURE_TAG };

/* What ucp_config_print() says, or NULL if the settings are refused. */
static const char *printed(const char *prefix, const char *filename)
{
	static char text[TEXT_SIZE];
	ucp_config_t *config;
	FILE *stream;

	if (ucp_config_read(prefix, filename, &config))
		return NULL;
	stream = fmemopen(text, sizeof(text), "w");
	ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
	fclose(stream);
	ucp_config_release(config);
	return text;
}

TEST(values_map_however_they_are_spelt)
{
	/* clang-format off */
	static const struct {
		const char *name, *value, *result;
	} cases[] = {
		{ "UCX_TLS", "rc_x,self,sm", "UCX_TLS=rc,sm,self\n" },
		{ "UCX_TLS", "rc,self", "UCX_TLS=rc\n" },
		{ "UCX_TLS", " DC_MLX5 , ud:aux\r\n", "UCX_TLS=dc\n" },
		{ "UCX_TLS", "\\rc_verbs", "UCX_TLS=rc\n" },
		{ "UCX_TLS", "^dc,tcp", "UCX_TLS=rc,sm,self\n" },
		{ "UCX_TLS", "^dc,sm", "UCX_TLS=rc\n" },
		{ "UCX_TLS", "^tcp", "UCX_TLS=rc,dc,sm,self\n" },
		{ "UCX_TLS", "^posix", "UCX_TLS=rc,dc,sm,self\n" },
		{ "UCX_TLS", "^sm", "UCX_TLS=rc,dc\n" },
		{ "UCX_TLS", "ib", "UCX_TLS=rc,dc\n" },
		{ "UCX_TLS", "ud_x", "UCX_TLS=rc,dc\n" },
		{ "UCX_TLS", "all", "UCX_TLS=rc,dc,sm,self\n" },
		{ "UCX_TLS", "", "UCX_TLS=rc,dc,sm,self\n" },
		{ "UCX_TLS", "tcp,sm", "UCX_TLS=sm,self\n" },
		{ "UCX_TLS", " POSIX , Self", "UCX_TLS=sm,self\n" },
		{ "UCX_TLS", "^ib", "UCX_TLS=sm,self\n" },
		{ "UCX_TLS", "tcp", NULL },
		{ "UCX_TLS", "^ib,shm", NULL },
		{ "UCX_RNDV_THRESH", "8k", "THRESH=8192\n" },
		{ "UCX_RNDV_THRESH", "8 KB", "THRESH=8192\n" },
		{ "UCX_RNDV_THRESH", "1MiB", "THRESH=1048576\n" },
		{ "UCX_RNDV_THRESH", "0", "THRESH=1\n" },
		{ "UCX_RNDV_THRESH", "Inf", "THRESH=16777216\n" },
		{ "UCX_RNDV_THRESH", "99999999999999999999t", "THRESH=16777216\n" },
		{ "UCX_RNDV_THRESH", "auto", "THRESH=auto\n" },
		{ "UCX_RNDV_THRESH", "-1", NULL },
		{ "UCX_RNDV_THRESH", "8x", NULL },
		{ "UCX_IB_GID_INDEX", "3", "INDEX=3\n" },
		{ "UCX_IB_GID_INDEX", "AUTO", "INDEX=auto\n" },
		{ "UCX_IB_GID_INDEX", "third", NULL },
		{ "UCX_IB_SL", "auto", "SL=0\n" },
		{ "UCX_NET_DEVICES", "ALL", "DEVICES=all\n" },
		{ "UCX_LOG_LEVEL", "loud", NULL },
		{ "UCX_MAX_RNDV_RAILS", "4", "UCX_TLS" },
	};
	/* clang-format on */

	unsetenv("UCX1_SHM");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *text, *log;
		bool right;

		setenv(cases[i].name, cases[i].value, 1);
		capture_log();
		text = printed(NULL, NULL);
		log = captured_log();
		if (cases[i].result)
			right = text && strstr(text, cases[i].result);
		else
			right = !text && strstr(log, cases[i].name);
		EXPECT_TRUE(right) TH_LOG("%s=%s", cases[i].name, cases[i].value);
		unsetenv(cases[i].name);
	}
}

TEST(the_more_specific_source_wins)
{
	char name[] = "/dev/shm/ucx.conf.XXXXXX";
	int file = mkstemp(name);

	dprintf(file, "# UCX_IB_SL=9\nUCX_IB_SL_OTHER=9\n UCX_IB_SL = 1 # first\r\n");
	EXPECT_NE(NULL, strstr(printed("MPI", name), "SL=1\n"));
	setenv("UCX_IB_SL", "2", 1);
	EXPECT_NE(NULL, strstr(printed("MPI", name), "SL=2\n"));
	unlink(name);
	setenv("UCX_MPI_IB_SL", "3", 1);
	EXPECT_NE(NULL, strstr(printed("MPI", name), "SL=3\n"));
	setenv("UCX1_SERVICE_LEVEL", "4", 1);
	EXPECT_NE(NULL, strstr(printed("MPI", name), "SL=4\n"));
	setenv("UCX_TLS", "rc,sm", 1);
	setenv("UCX1_SHM", "off", 1);
	EXPECT_NE(NULL, strstr(printed("MPI", name), "UCX_TLS=rc\n"));
}

TEST(the_first_usable_device_of_a_list_is_taken)
{
	const char *device = strcmp(getenv("LAB_NIC") ?: "", "rxe") ? "mlx5_0:1" : "rxe0:1";
	char text[TEXT_SIZE], wanted[64];
	FILE *stream = fmemopen(text, sizeof(text), "w");
	ucp_context_h context;
	ucp_config_t *config;

	if (!is_in_guest())
		SKIP(return, "needs the lab's adapter");
	snprintf(wanted, sizeof(wanted), "eth0,%s,mlx5_9:1", device);
	MUST(ucp_config_read(NULL, NULL, &config));
	MUST(ucp_config_modify(config, "NET_DEVICES", wanted));
	MUST(ucp_config_modify(config, "TLS", "rc"));
	MUST(ucp_config_modify(config, "ADDRESS_VERSION", "v2"));
	MUST(ucp_init(&tags, config, &context));
	ucp_context_print_info(context, stream);
	fclose(stream);
	EXPECT_NE(NULL, strstr(text, device));
	EXPECT_EQ(NULL, strstr(text, "dc_mlx5"));
	ucp_cleanup(context);
}

TEST(a_failed_set_up_gives_its_reason_unless_silenced)
{
	const char *reason = has_module() ? "no RDMA device matches \"mlx5_9:1\"" : "modprobe ucx1";
	ucp_context_h context;

	unsetenv("UCX_TLS");
	setenv("UCX_NET_DEVICES", "mlx5_9:1", 1);
	capture_log();
	EXPECT_EQ(UCS_ERR_NO_DEVICE, ucp_init(&tags, NULL, &context));
	EXPECT_NE(NULL, strstr(captured_log(), reason));

	setenv("UCX_LOG_LEVEL", "fatal", 1);
	capture_log();
	EXPECT_EQ(UCS_ERR_NO_DEVICE, ucp_init(&tags, NULL, &context));
	EXPECT_STREQ("", captured_log());
}

TEST(an_address_from_ucx_is_named)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
				   .address = (ucp_address_t *)pattern(200, 0) };
	ucp_worker_h worker = worker_open(context_open(0), UCS_THREAD_MODE_SINGLE);
	ucp_ep_h ep;

	capture_log();
	EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_ep_create(worker, &params, &ep));
	EXPECT_NE(NULL, strstr(captured_log(), "every process of a job must use ucx1"));
}

TEST_HARNESS_MAIN
