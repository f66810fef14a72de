// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "raw.h"

static struct ucx1_ioc_query_port port;
static bool loaded;

/* Before the harness forks, so that tests may hide or remove the device. */
static void __attribute__((constructor)) find_port(void)
{
	int fd = open("/dev/ucx1", O_RDWR);

	if (fd < 0)
		return;
	loaded = true;
	raw_find_port(fd, &port);
	close(fd);
}

bool device_has(unsigned int capability)
{
	return port.out_caps & capability;
}

bool on_ethernet(void)
{
	return port.out_reach != UCX1_REACH_FABRIC;
}

bool device_suits(const char *settings)
{
	return device_has(UCX1_CAP_DC) || !strstr(settings, "transport=dc");
}

bool is_local(const char *settings)
{
	return strstr(settings, LOCAL);
}

bool has_module(void)
{
	return loaded;
}

bool puts_can_wait(const char *settings)
{
	return !is_local(settings) || !loaded;
}

const char *paced(const char *settings)
{
	return is_local(settings) ? LOCAL " window=2" : settings;
}

const char *dc_if_any(void)
{
	return device_has(UCX1_CAP_DC) ? "transport=dc" : "transport=auto";
}

bool offloads_tags(void)
{
	struct ucx1_options options;

	return !ucx1_options_init(&options, sizeof(options)) && options.tag_offload;
}

bool in_guest(void)
{
	return getenv("LAB_NIC");
}
