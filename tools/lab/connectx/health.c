/* SPDX-License-Identifier: GPL-2.0-only */
/* Fatal errors: the firmware halts until the driver starts it again. */
#include "qemu/osdep.h"
#include "cmdif.h"
#include "health.h"
#include "port.h"

static void set_halted(CxAdapter *cx, bool halted)
{
    cx->knobs.fatal = cx->halted = halted;
    cx_port_link_changed(cx);
}

void cx_health_knob_changed(CxAdapter *cx)
{
    /* Halting comes first, so that what was held back is lost, not written. */
    set_halted(cx, cx->halted || cx->knobs.fatal);
    if (cx->halted) {
        cx_cmdif_abandon(cx);
        cx_adapter_reset(cx);
    }
}

void cx_health_restart(CxAdapter *cx)
{
    set_halted(cx, false);
}
