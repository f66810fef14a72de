// SPDX-License-Identifier: GPL-2.0-only
/* Choosing between two RoCE devices, in a guest with --nics 2. */
#include "common/gids.h"
#include "common/rig.h"
#include "kselftest_harness.h"

#define SECOND_DEVICE_IPV4 "198.51.100.51"

static char devices[2][16];

FIXTURE(two) {};

FIXTURE_SETUP(two)
{
	NEED_GUEST("change addresses");
	NEED_ETHERNET();
	for (int i = 0; i < 2; i++)
		snprintf(devices[i], sizeof(*devices), in_lab() ? "mlx5_%d" : "rxe%d", i);
	NEED(sysfs_text("%s:1/state", devices[1]), "two devices");
	scene_begin();
}

FIXTURE_TEARDOWN(two)
{
	scene_end();
	shell("ip route flush dev rdma1 proto boot");
	gids_restore();
}

static bool opens_on(const char *device)
{
	struct node *node = node_open(SMALL);
	bool found = !strcmp(node_info(node).device, device);

	node_close(node);
	return found;
}

TEST_F(two, the_first_serves_unless_another_is_named)
{
	EXPECT_TRUE(opens_on(devices[0]));
	EXPECT_STREQ(SECOND_DEVICE_IPV4, node_gid(node_open(SMALL " device=%s", devices[1]), NULL));
}

TEST_F(two, one_that_is_down_or_has_no_routable_address_is_passed_over)
{
	shell("ip address flush dev rdma0 scope global");
	SLEEP_UNTIL(opens_on(devices[1]));
	gids_restore();
	EXPECT_TRUE(opens_on(devices[0]));
	shell("ip link set rdma0 down");
	SLEEP_UNTIL(opens_on(devices[1]));
}

TEST_F(two, the_routed_one_is_used_and_the_other_says_that_it_has_no_route)
{
	struct node *peer, *node;
	struct ucx1_ep *ep;

	shell("ip address flush dev rdma0 scope global && ip address add 203.0.113.9/24 dev rdma0");
	shell("ip route add default via 198.51.100.254 dev rdma1");
	gid_await("203.0.113.9");
	peer = node_open(SMALL " device=%s", devices[1]);
	EXPECT_TRUE(opens_on(devices[1]));
	rig_between(node_open(SMALL), peer);

	node = node_open(SMALL " device=%s", devices[0]);
	EXPECT_EQ(-EHOSTUNREACH,
		  ucx1_connect(node->worker, peer->address.bytes, peer->address.length, NULL, &ep));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "no route from 203.0.113.9", devices[0],
			     SECOND_DEVICE_IPV4));
}

TEST_F(two, workers_on_different_devices_talk)
{
	struct node *nodes[2];

	/* Soft-RoCE would send these over the loopback interface, where no device listens. */
	NEED_LAB("join two ports of one host");
	for (int i = 0; i < 2; i++)
		nodes[i] = node_open(SMALL " device=%s", devices[i]);
	rig_between(nodes[0], nodes[1]);
	rig_between(nodes[1], nodes[0]);
}

TEST_HARNESS_MAIN
