/* SPDX-License-Identifier: GPL-2.0-only */
/* The check of the MPI programs, which keep their rank in a variable of that name. */
#ifndef CLIENTS_EXPECT_H
#define CLIENTS_EXPECT_H

#include <mpi.h>
#include <stdio.h>

#define EXPECT(condition)                                                             \
	do {                                                                          \
		if (!(condition)) {                                                   \
			printf("rank %d, line %d: %s\n", rank, __LINE__, #condition); \
			MPI_Abort(MPI_COMM_WORLD, 1);                                 \
		}                                                                     \
	} while (0)

#endif
