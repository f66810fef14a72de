// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tagged messages between two members. Buffers that are used again would hide a message that was
 * never copied, so each cell ends with one more step that carries a new pattern.
 */
#include "base/compiler.h"
#include "batch.h"
#include "buffers.h"
#include "cells.h"
#include "node.h"
#include "syscalls.h"

/* Of the count of system calls. */
#define COUNTED_MESSAGES 4096
#define COUNTED_BYTES (256 << 20)

enum {
	TAG_DATA,
	TAG_READY
};

static ucp_ep_h peer;
static size_t length;

/* Round trips */
static void *outgoing, *incoming;
static bool echoes;

/* Streams */
static void *slots[WINDOW_MAX];
static unsigned int window;

static void open_pair(size_t bytes)
{
	peer = node_open_pair(UCP_FEATURE_TAG);
	length = bytes;
}

static void open_trips(bool echo)
{
	echoes = echo;
	outgoing = buffer_create(length);
	incoming = buffer_create(length);
	buffer_fill(outgoing, length, team.rank);
}

static void finish_receive(void *request)
{
	void *received = incoming;

	node_wait(request);
	if (echoes) {
		incoming = outgoing;
		outgoing = received;
	}
}

static void send_and_receive(void)
{
	void *send = node_send(peer, outgoing, length, TAG_DATA);
	void *receive = node_receive(incoming, length, TAG_DATA);

	node_wait(send);
	finish_receive(receive);
}

static void make_trips(uint64_t count)
{
	if (team.rank) {
		finish_receive(node_receive(incoming, length, TAG_DATA));
		count--;
	}
	while (count--)
		send_and_receive();
	if (team.rank)
		node_wait(node_send(peer, outgoing, length, TAG_DATA));
}

/* Each member began by sending the pattern of @seed plus its rank. */
static void check_trip(uint64_t seed)
{
	if (echoes)
		buffer_check(outgoing, length, seed);
	else
		buffer_check(incoming, length, seed + !team.rank);
}

static void check_trips(void)
{
	check_trip(0);
	buffer_fill(outgoing, length, team.size + team.rank);
	make_trips(1);
	team_poll(node_progress);
	check_trip(team.size);
}

static double time_trips(size_t bytes, bool echo)
{
	double ns;

	open_pair(bytes);
	open_trips(echo);
	ns = time_pair(make_trips, node_progress);
	check_trips();
	return ns;
}

double measure_round_trip(size_t bytes)
{
	return time_trips(bytes, true);
}

double measure_repeat(size_t bytes)
{
	return time_trips(bytes, false);
}

static void fill_slots(uint64_t seed)
{
	for (unsigned int i = 0; !team.rank && i < window; i++)
		buffer_fill(slots[i], length, seed + i);
}

static void check_slots(uint64_t seed)
{
	for (unsigned int i = 0; i < window; i++)
		buffer_check(slots[i], length, seed + i);
}

static void open_stream(void)
{
	window = window_for(length);
	for (unsigned int i = 0; i < window; i++)
		slots[i] = buffer_create(length);
	fill_slots(0);
}

/* The leader sends a window when the other member says that it has posted the receives. */
static void stream(uint64_t windows)
{
	const unsigned int count = window;
	void *requests[WINDOW_MAX];

	while (windows--) {
		if (team.rank) {
			for (unsigned int i = 0; i < count; i++)
				requests[i] = node_receive(slots[i], length, TAG_DATA);
			node_wait(node_send(peer, NULL, 0, TAG_READY));
		} else {
			node_wait(node_receive(NULL, 0, TAG_READY));
			for (unsigned int i = 0; i < count; i++)
				requests[i] = node_send(peer, slots[i], length, TAG_DATA);
		}
		for (unsigned int i = 0; i < count; i++)
			node_wait(requests[i]);
	}
}

static void check_stream(void)
{
	check_slots(0);
	fill_slots(window);
	stream(1);
	team_poll(node_progress);
	check_slots(window);
}

double measure_stream(size_t bytes)
{
	double ns;

	open_pair(bytes);
	open_stream();
	ns = time_pair(stream, node_progress) / window;
	check_stream();
	return ns;
}

/* Half of the messages make round trips, and half are streamed. Returns how many there were. */
static uint64_t mix_traffic(void)
{
	uint64_t windows = larger(smaller(COUNTED_MESSAGES, COUNTED_BYTES / length) / 2 / window,
				  2);

	make_trips(windows * window / 2);
	stream(windows);
	team_poll(node_progress);
	return windows * window / 2 * 2 + windows * window;
}

double measure_calls(size_t bytes)
{
	uint64_t before, messages, calls;

	open_pair(bytes);
	open_trips(true);
	open_stream();
	syscalls_watch();
	/* The first pass lets the library grow its pools. */
	mix_traffic();
	before = syscalls_count();
	messages = mix_traffic();
	calls = syscalls_count() - before;
	check_trips();
	check_stream();
	return (double)team_sum(calls) / messages;
}
