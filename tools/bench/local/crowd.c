// SPDX-License-Identifier: BSD-2-Clause
/* What many peers on one host cost. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "batch.h"
#include "buffers.h"
#include "cells.h"
#include "node.h"

#define IDLE_BATCHES 10
#define GREETING_BYTES 8
/* Of an all-to-all. Buffers for all peers at once would take gigabytes. */
#define PEERS_AT_ONCE 32

/* Exchanges a message with each rank from @first up to, and not including, @end. */
static void greet(unsigned int first, unsigned int end)
{
	char greeting[GREETING_BYTES], answer[GREETING_BYTES];

	buffer_fill(greeting, sizeof(greeting), team.rank);
	for (unsigned int rank = first; rank < end; rank++)
		node_connect(rank);
	for (unsigned int rank = first; rank < end; rank++) {
		void *send = node_send(node.eps[rank], greeting, sizeof(greeting), team.rank);

		node_wait(node_receive(answer, sizeof(answer), rank));
		node_wait(send);
		buffer_check(answer, sizeof(answer), rank);
	}
}

static void poll_in_vain(uint64_t count)
{
	while (count--)
		ucp_worker_progress(node.worker);
}

double measure_idle(size_t peers)
{
	node_open(UCP_FEATURE_TAG);
	if (team.rank)
		greet(0, 1);
	else
		greet(1, peers + 1);
	team_poll(node_progress);
	team_sleep();
	/* The others return, and so sleep until the leader has finished. */
	return team.rank ? 0 : time_alone(poll_in_vain, IDLE_BATCHES);
}

static unsigned int rank_above(unsigned int distance)
{
	return (team.rank + distance) % team.size;
}

static unsigned int rank_below(unsigned int distance)
{
	return rank_above(team.size - distance);
}

static void all_to_all(size_t bytes)
{
	void *sends[PEERS_AT_ONCE], *receives[PEERS_AT_ONCE];
	void *incoming = buffer_create(PEERS_AT_ONCE * bytes);
	void *outgoing = buffer_create(bytes);

	buffer_fill(outgoing, bytes, team.rank);
	for (unsigned int first = 1; first < team.size; first += PEERS_AT_ONCE) {
		unsigned int count = smaller(team.size - first, PEERS_AT_ONCE);

		for (unsigned int i = 0; i < count; i++)
			receives[i] = node_receive(incoming + i * bytes, bytes,
						   rank_below(first + i));
		for (unsigned int i = 0; i < count; i++)
			sends[i] = node_send(node.eps[rank_above(first + i)], outgoing, bytes,
					     team.rank);
		for (unsigned int i = 0; i < count; i++) {
			node_wait(sends[i]);
			node_wait(receives[i]);
			buffer_check(incoming + i * bytes, bytes, rank_below(first + i));
		}
	}
}

static uint64_t shared_kib(void)
{
	static const char path[] = "/proc/self/smaps_rollup", key[] = "Pss_Shmem:";
	FILE *file = fopen(path, "r");
	char line[256];

	if (!file)
		err(1, "%s", path);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key))) {
			fclose(file);
			return strtoull(line + strlen(key), NULL, 10);
		}
	}
	errx(1, "%s has no %s", path, key);
}

double measure_memory(size_t bytes)
{
	node_open(UCP_FEATURE_TAG);
	for (unsigned int distance = 1; distance < team.size; distance++)
		node_connect(rank_above(distance));
	all_to_all(bytes);
	team_poll(node_progress);
	/* A member's share of a page changes while others still map it. */
	team_sleep();
	return (double)team_sum(shared_kib()) / team.size;
}
