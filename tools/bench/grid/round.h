/* SPDX-License-Identifier: BSD-2-Clause */
/* A round starts IN_FLIGHT operations of a cell, sees them end, and checks their data. */
#ifndef GRID_ROUND_H
#define GRID_ROUND_H

#include "cells.h"

/* The pair's first @endpoints take turns. Ends the process if anything goes wrong. */
void round_run(const struct cell *cell, unsigned int endpoints);

#endif
