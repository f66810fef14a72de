/* SPDX-License-Identifier: BSD-2-Clause */
/* Figures that are taken twice: at a usual size, and at ten times that. */
#ifndef BENCH_SCALE_H
#define BENCH_SCALE_H

/* Each in a process of its own, without huge pages. */
void at_both_scales(void (*measure)(unsigned int scale));
void report_scaled(const char *name, unsigned int scale, double value);

#endif
