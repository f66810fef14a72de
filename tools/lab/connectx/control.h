/* SPDX-License-Identifier: GPL-2.0-only */
/* Lab control: counters and knobs that guest programs can map. */
#ifndef CONNECTX_CONTROL_H
#define CONNECTX_CONTROL_H

#include "adapter.h"

/* Adds the control function beside the adapter, and sets the defaults. */
PCIDevice *cx_control_create(CxAdapter *cx, Error **errp);

#endif
