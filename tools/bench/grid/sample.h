/* SPDX-License-Identifier: BSD-2-Clause */
/* Warming a cell up, and measuring it over enough rounds. */
#ifndef GRID_SAMPLE_H
#define GRID_SAMPLE_H

#include "cells.h"

/* Means for one operation. */
struct costs {
	double instructions, doorbells, dma_reads;
	double fences, locked; /* only with @step */
};

/* Leaves the workers open for the next cell. */
struct costs sample_cell(const struct cell *cell, bool step);
void sample_finish(void);

#endif
