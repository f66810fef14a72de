/* SPDX-License-Identifier: GPL-2.0-only */
/* A port's UD control QP: unreliable packets in and out, by in-kernel verbs. */
#ifndef UCX1_WIREUP_CONTROL_H
#define UCX1_WIREUP_CONTROL_H

#include "core/port.h"
#include "wireup/packet.h"

struct ucx1_control;
struct ucx1_route;

/* May sleep. @length is what arrived, and may be more or less than a packet. */
typedef void ucx1_receive_fn(void *owner, const struct ucx1_packet *packet, u32 length,
			     u32 source_qpn);

struct ucx1_control *ucx1_control_create(struct ucx1_port *port, ucx1_receive_fn *receive,
					 void *owner);
int ucx1_control_start(struct ucx1_control *control);
void ucx1_control_stop(struct ucx1_control *control);
void ucx1_control_destroy(struct ucx1_control *control);
u32 ucx1_control_qpn(const struct ucx1_control *control);
int ucx1_control_send(struct ucx1_control *control, struct ucx1_route *route,
		      const struct ucx1_packet *packet);

struct ucx1_route *ucx1_route_create(struct ucx1_control *control,
				     const struct ucx1_ioc_location *to, u32 qpn);
void ucx1_route_put(struct ucx1_route *route);

#endif
