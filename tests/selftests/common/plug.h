/* SPDX-License-Identifier: GPL-2.0-only */
/* Taking a guest's device away, and bringing it back. */
#ifndef SELFTESTS_PLUG_H
#define SELFTESTS_PLUG_H

#include "scene.h"

/* Comes first, while the device is there. */
void find_adapter(void);

/* For the emulated adapter. */
void detach_driver(void);
void attach_driver(void);
void unplug(void);
void plug_in(void);
/* For Soft-RoCE. */
void delete_link(void);
void add_link(void);

/* Until a worker can be opened. */
void await_device(void);

#endif
