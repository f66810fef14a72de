// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every rank sends to every rank, itself included. The receives take any source, so one queue
 * has to match what comes by different transports.
 */
#include <mpi.h>
#include <stdio.h>

#include "expect.h"

#define MOST_RANKS 8
#define MOST_WORDS 70000 /* go by rendezvous on every transport */

static unsigned int data[MOST_RANKS][MOST_WORDS], room[MOST_WORDS];
static int rank, ranks;

static unsigned int word(int from, int to, int words, int index)
{
	return ((unsigned int)(words + index) * MOST_RANKS + from) * MOST_RANKS + to;
}

static void exchange(int words)
{
	MPI_Request sends[MOST_RANKS];
	unsigned int heard = 0;

	for (int to = 0; to < ranks; to++) {
		for (int i = 0; i < words; i++)
			data[to][i] = word(rank, to, words, i);
		MPI_Isend(data[to], words, MPI_UNSIGNED, to, words, MPI_COMM_WORLD, &sends[to]);
	}
	for (int turn = 0; turn < ranks; turn++) {
		MPI_Status status;

		MPI_Recv(room, words, MPI_UNSIGNED, MPI_ANY_SOURCE, words, MPI_COMM_WORLD, &status);
		heard |= 1U << status.MPI_SOURCE;
		for (int i = 0; i < words; i++)
			EXPECT(room[i] == word(status.MPI_SOURCE, rank, words, i));
	}
	EXPECT(heard == (1U << ranks) - 1);
	for (int to = 0; to < ranks; to++)
		MPI_Wait(&sends[to], MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	EXPECT(ranks <= MOST_RANKS);

	exchange(1);
	exchange(3000);
	exchange(MOST_WORDS);
	printf("rank %d: intact\n", rank);
	return MPI_Finalize();
}
