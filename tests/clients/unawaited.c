// SPDX-License-Identifier: GPL-2.0-only
/*
 * For MPICH, which takes every request that ends for a success. Rank 0 sends to rank 1.
 *
 *   freed BYTES COUNT SECONDS  it frees its sends and finalizes, and rank 1 is that late
 *   cut BYTES                  the link is cut between a message's announcement and its data
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "expect.h"

#define PATIENCE_S 10
#define ROOM (1 << 20)

static unsigned char data[ROOM], room[ROOM];
static int rank;

static void send_and_forget(int bytes, int count)
{
	for (int i = 0; i < count; i++) {
		MPI_Request request;

		MPI_Isend(data + i, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
		MPI_Request_free(&request);
	}
}

static void receive_late(int bytes, int count, int seconds)
{
	sleep(seconds);
	for (int i = 0; i < count; i++) {
		double end = MPI_Wtime() + PATIENCE_S;
		MPI_Request request;
		int ended = 0;

		memset(room, 0, bytes);
		MPI_Irecv(room, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
		while (!ended) {
			EXPECT(MPI_Wtime() < end);
			MPI_Test(&request, &ended, MPI_STATUS_IGNORE);
		}
		EXPECT(!memcmp(room, data + i, bytes));
	}
	printf("%d arrived\n", count);
}

/* Neither call can succeed, and MPICH would report no error, so neither may return. */
static void transfer_across_a_cut(int bytes)
{
	if (rank) {
		MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		/* NOLINTNEXTLINE(cert-env33-c) */
		EXPECT(!system("labctl set link_cut 1"));
		puts("the link is cut");
		MPI_Recv(room, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	} else {
		MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	}
	printf("rank %d has returned\n", rank);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
	int bytes, count, seconds;

	setlinebuf(stdout);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	bytes = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	count = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
	seconds = argc > 4 ? strtol(argv[4], NULL, 10) : 0;
	EXPECT(bytes > 0 && count > 0 && bytes <= ROOM - count);
	/* Each message starts one byte further on. */
	for (int i = 0; i < ROOM; i++)
		data[i] = i % 251 + 1;
	MPI_Barrier(MPI_COMM_WORLD);

	if (!strcmp(argv[1], "cut"))
		transfer_across_a_cut(bytes);
	else if (rank)
		receive_late(bytes, count, seconds);
	else
		send_and_forget(bytes, count);
	return MPI_Finalize();
}
