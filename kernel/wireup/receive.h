/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Packets from the fabric, which anyone may have sent. No state is created for one
 * until its format, our epoch and a context's cookie have been checked.
 */
#ifndef UCX1_WIREUP_RECEIVE_H
#define UCX1_WIREUP_RECEIVE_H

#include "wireup/control.h"

ucx1_receive_fn ucx1_receive_packet; /* takes the lock */

#endif
