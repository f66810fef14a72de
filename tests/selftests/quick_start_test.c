// SPDX-License-Identifier: GPL-2.0-only
/* How many firmware commands it takes to start and to connect. */
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define ID 3
#define RC_COMMANDS 4
#define CONNECTIONS 64

FIXTURE(starting) {};

FIXTURE_SETUP(starting)
{
	NEED_LAB("count commands");
	NEED_DC();
	scene_begin();
}

FIXTURE_TEARDOWN(starting)
{
	scene_end();
}

static void start_and_send(struct node *receiver, struct inbox *inbox)
{
	struct ucx1_ep *ep = ep_open(node_open("transport=auto"), &receiver->address, 0);

	POST(ucx1_am_short(ep, ID, 0, NULL, 0));
	WAIT_FOR(inbox->count);
}

TEST_F(starting, the_first_dc_message_takes_at_most_16_commands_and_8_in_series)
{
	struct node *receiver = node_open(LIGHT);
	struct inbox *inbox = inbox_open(receiver, ID);
	uint64_t commands = quiet_commands(), serial = lab_count("serial_commands");

	/* Long enough for commands that could overlap to do so on a busy machine. */
	lab_knob("command_delay_us", 100000);
	start_and_send(receiver, inbox);
	commands = lab_count("commands") - commands;
	serial = lab_count("serial_commands") - serial;
	TH_LOG("%ju commands, %ju of them in series", (uintmax_t)commands, (uintmax_t)serial);
	EXPECT_LE(commands, 16);
	EXPECT_LE(serial, 8);
}

TEST_F(starting, an_rc_connection_takes_at_most_4_commands_a_side)
{
	struct node *a = node_open(LIGHT " transport=rc"), *b = node_open(LIGHT " transport=rc");
	struct inbox *inbox = inbox_open(b, ID);
	uint64_t commands = quiet_commands();
	struct link *ab, *ba;

	/* Each side needs four to have a QP in RTS, so the sum bounds both. */
	pair_open(a, b, &ab, &ba);
	POST(ucx1_am_short(ab->ep, ID, 0, NULL, 0));
	WAIT_FOR(inbox->count && ep_info(ba->ep).state == UCX1_EP_READY);
	EXPECT_EQ(commands + 2 * RC_COMMANDS, quiet_commands());
}

TEST_F(starting, many_connections_proceed_at_once)
{
	struct node *a = node_open(LIGHT " transport=rc"), *b = node_open(LIGHT " transport=rc");
	struct inbox *inbox = inbox_open(b, ID);
	uint64_t commands = quiet_commands(), serial = lab_count("serial_commands");

	lab_knob("command_delay_us", 20000);
	for (int i = 0; i < CONNECTIONS; i++)
		MUST(ucx1_am_short(ep_open(a, &b->address, 0), ID, i, NULL, 0));
	SLEEP_UNTIL(lab_count("commands") >= commands + 2 * RC_COMMANDS * CONNECTIONS);
	WAIT_FOR(inbox->count == CONNECTIONS);
	lab_restore();

	serial = lab_count("serial_commands") - serial;
	TH_LOG("%d connections, %ju commands in series", CONNECTIONS, (uintmax_t)serial);
	/* One after another would be eight for each. */
	EXPECT_LT(serial, 2 * CONNECTIONS);
	EXPECT_EQ(commands + 2 * RC_COMMANDS * CONNECTIONS, quiet_commands());
}

TEST_HARNESS_MAIN
