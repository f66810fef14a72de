/* SPDX-License-Identifier: GPL-2.0-only */
/* Ethernet frames for the driver's network interface, in and out. */
#ifndef CONNECTX_NETDEV_H
#define CONNECTX_NETDEV_H

#include "qp.h"

/* Runs a WQE of an SQ, and sets its syndrome if it fails. */
void cx_netdev_send(CxQp *sq, CxWqe *wqe);
void cx_netdev_receive(CxPort *port, const uint8_t *frame, size_t size);

#endif
