/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Failing, closing and draining endpoints.
 *
 * A DC target accepts messages whatever has become of their endpoint, and the sending process
 * counts them as delivered until it learns of the failure. So a failed endpoint is DRAINING,
 * and still receives, until that process has released it or its context has ended.
 *
 * @reason is what the local process is told. @wire_reason is what the peer is told; with
 * UCX1_FAILURE_NONE no packet is sent.
 */
#ifndef UCX1_WIREUP_TEARDOWN_H
#define UCX1_WIREUP_TEARDOWN_H

#include "wireup/endpoint.h"

void ucx1_endpoint_fail(struct ucx1_endpoint *endpoint, enum ucx1_ioc_failure reason,
			enum ucx1_ioc_failure wire_reason);
void ucx1_endpoint_fail_all(struct ucx1_peer *peer, enum ucx1_ioc_failure reason, bool cut_off);
void ucx1_endpoint_close(struct ucx1_endpoint *endpoint, enum ucx1_ioc_ending how);
void ucx1_endpoint_drop_if_unused(struct ucx1_endpoint *endpoint);
void ucx1_endpoint_remove(struct ucx1_endpoint *endpoint);
void ucx1_endpoint_receive_release(struct ucx1_peer *peer, u32 serial);
bool ucx1_endpoint_may_send(struct ucx1_peer *peer, u32 serial);
void ucx1_endpoint_drain_work(struct work_struct *work); /* takes the lock */

#endif
