/* SPDX-License-Identifier: GPL-2.0-only */
/* The sending side: executing WQEs, and recovering from loss. */
#ifndef CONNECTX_REQUESTER_H
#define CONNECTX_REQUESTER_H

#include "qp.h"

void cx_requester_init(CxQp *qp);
void cx_requester_cleanup(CxQp *qp);

/* Does whatever the QP's state and the window allow. */
/* Takes over a WQE that the adapter has made for itself. */
void cx_requester_add_own(CxQp *qp, CxWqe *wqe);
void cx_requester_run(CxQp *qp);
void cx_requester_run_all(CxAdapter *cx);
void cx_requester_response(CxQp *qp, const CxPacket *packet);

#endif
