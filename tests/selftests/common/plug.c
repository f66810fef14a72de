// SPDX-License-Identifier: GPL-2.0-only
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "plug.h"

#define RETURN_MS 60000

static char pci_name[64];

void find_adapter(void)
{
	char path[PATH_MAX], target[PATH_MAX] = "";
	const char *port = port_name();

	if (!in_lab())
		return;
	snprintf(path, sizeof(path), "/sys/class/infiniband/%.*s/device", (int)strcspn(port, ":"),
		 port);
	if (readlink(path, target, sizeof(target) - 1) < 0)
		FAIL("%s: %m", path);
	snprintf(pci_name, sizeof(pci_name), "%s", basename(target));
}

void detach_driver(void)
{
	write_file("/sys/bus/pci/drivers/mlx5_core/unbind", pci_name);
}

void attach_driver(void)
{
	write_file("/sys/bus/pci/drivers/mlx5_core/bind", pci_name);
}

void unplug(void)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/remove", pci_name);
	write_file(path, "1");
}

void plug_in(void)
{
	write_file("/sys/bus/pci/rescan", "1");
}

void delete_link(void)
{
	shell("rdma link delete rxe0");
}

void add_link(void)
{
	shell("rdma link add rxe0 type rxe netdev rdma0");
}

static bool can_open(void)
{
	struct ucx1_worker *worker;

	usleep(10000);
	return !ucx1_worker_open(NULL, &worker) && !ucx1_worker_close(worker);
}

void await_device(void)
{
	WAIT_WITHIN(RETURN_MS, can_open());
}
