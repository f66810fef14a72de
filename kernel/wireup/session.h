/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sessions. A session is a link between two contexts, by which each learns of the other's end.
 * A host that has sessions is probed, and they time out if it stays silent.
 */
#ifndef UCX1_WIREUP_SESSION_H
#define UCX1_WIREUP_SESSION_H

#include "wireup/link.h"

struct ucx1_link *ucx1_session_get(struct ucx1_peer *peer);
void ucx1_session_fail(struct ucx1_peer *peer, enum ucx1_ioc_failure reason,
		       enum ucx1_ioc_failure wire_reason);
void ucx1_session_fail_host(struct ucx1_host *host, enum ucx1_ioc_failure reason);

#endif
