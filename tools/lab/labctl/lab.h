/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Counters and fault knobs of an emulated adapter, for programs in a lab guest.
 * Documentation/connectx-model.md lists the names.
 */
#ifndef LAB_H
#define LAB_H

#include <stdbool.h>
#include <stdint.h>

struct lab;

/*
 * Opening needs root. It gives NULL with errno set, to ENODEV where there is no
 * emulated adapter: on hardware and on Soft-RoCE. A handle makes no system call
 * until it is closed, so it keeps working after fork(), without privileges and
 * under seccomp.
 */
struct lab *lab_open(void);
struct lab *lab_open_adapter(unsigned int adapter);
void lab_close(struct lab *lab);

/* 0, -ENOENT (no such name), -EPERM (not a knob) or -ERANGE. */
int lab_get(struct lab *lab, const char *name, uint64_t *value);
int lab_set(struct lab *lab, const char *name, uint64_t value);

/* Gives every knob its default, which releases whatever was held back. */
void lab_reset_faults(struct lab *lab);

/* The name of each counter and knob in turn, then NULL. */
const char *lab_name(struct lab *lab, unsigned int index);
bool lab_is_knob(struct lab *lab, const char *name);

#endif /* LAB_H */
