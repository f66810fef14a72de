/* SPDX-License-Identifier: GPL-2.0-only */
/* Fatal errors: the firmware halts until the driver starts it again. */
#ifndef CONNECTX_HEALTH_H
#define CONNECTX_HEALTH_H

#include "adapter.h"

void cx_health_knob_changed(CxAdapter *cx);
void cx_health_restart(CxAdapter *cx);

#endif
