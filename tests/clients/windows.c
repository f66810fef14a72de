// SPDX-License-Identifier: GPL-2.0-only
/* MPI's one-sided operations, under each kind of synchronization. */
#include <mpi.h>
#include <stdio.h>

#include "expect.h"

#define WORDS 20000
#define ROUNDS 10

static int rank, ranks, next, previous;
static long own[WORDS], fetched[WORDS];

static void put_and_get(MPI_Win window, const long *exposed)
{
	for (int i = 0; i < WORDS; i++)
		own[i] = (long)rank * WORDS + i;
	MPI_Win_fence(0, window);
	MPI_Put(own, WORDS, MPI_LONG, next, 0, WORDS, MPI_LONG, window);
	MPI_Win_fence(0, window);
	MPI_Get(fetched, WORDS, MPI_LONG, next, 0, WORDS, MPI_LONG, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int i = 0; i < WORDS; i++) {
		EXPECT(exposed[i] == (long)previous * WORDS + i);
		EXPECT(fetched[i] == own[i]);
	}
}

static void count_under_locks(MPI_Win window, long *exposed)
{
	const long one = 1, unowned = -1, me = rank;
	long before, winners;

	exposed[0] = 0;
	exposed[1] = 0;
	exposed[2] = unowned;
	MPI_Barrier(MPI_COMM_WORLD);
	for (int round = 0; round < ROUNDS; round++) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
		MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window);
		MPI_Win_unlock(0, window);
		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
		MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 1, MPI_SUM, window);
		MPI_Win_unlock(0, window);
		EXPECT(before >= round && before < (long)ranks * ROUNDS);
	}
	MPI_Win_lock_all(0, window);
	MPI_Compare_and_swap(&me, &unowned, &before, MPI_LONG, 0, 2, window);
	MPI_Win_unlock_all(window);

	before = before == unowned;
	MPI_Allreduce(&before, &winners, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	EXPECT(winners == 1);
	EXPECT(rank || (exposed[0] == (long)ranks * ROUNDS && exposed[1] == exposed[0]));
}

static void put_to_a_posted_window(MPI_Win window, const long *exposed)
{
	MPI_Group world, origin, target;
	const long word = 7000 + rank;

	MPI_Comm_group(MPI_COMM_WORLD, &world);
	MPI_Group_incl(world, 1, &previous, &origin);
	MPI_Group_incl(world, 1, &next, &target);
	MPI_Win_post(origin, 0, window);
	MPI_Win_start(target, 0, window);
	MPI_Put(&word, 1, MPI_LONG, next, 5, 1, MPI_LONG, window);
	MPI_Win_complete(window);
	MPI_Win_wait(window);
	EXPECT(exposed[5] == 7000 + previous);
}

int main(int argc, char **argv)
{
	MPI_Win window;
	long *exposed;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	next = (rank + 1) % ranks;
	previous = (rank + ranks - 1) % ranks;
	MPI_Win_allocate(sizeof(own), sizeof(*own), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed,
			 &window);

	put_and_get(window, exposed);
	count_under_locks(window, exposed);
	put_to_a_posted_window(window, exposed);

	MPI_Win_free(&window);
	return MPI_Finalize();
}
