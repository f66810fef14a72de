/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's life: made, started, connected, moved to RC, failed, freed. */
#ifndef UCX1_TRANSPORT_ENDPOINT_H
#define UCX1_TRANSPORT_ENDPOINT_H

#include "transport/address.h"

/* endpoint.c */
int ep_read_options(const struct ucx1_worker *worker, const struct ucx1_ep_options *given,
		    struct ucx1_ep_options *options);
int ep_create(struct ucx1_worker *worker, struct ucx1_ioc_create_endpoint *cmd,
	      const struct ucx1_ep_options *options, struct ucx1_ep **result);
int ep_set_peer(struct ucx1_ep *ep, const struct address *address, int transport);
int ep_start(struct ucx1_ep *ep);
void ep_hide(struct ucx1_ep *ep);
void ep_borrow(struct ucx1_ep *ep, const struct address *address);
void ep_require_pair(struct ucx1_ep *ep);
int ep_start_connect_timer(struct ucx1_ep *ep);
void ep_stop_connect_timer(struct ucx1_ep *ep);
void ep_drop_socket(struct ucx1_ep *ep);
bool ep_end_in_kernel(struct ucx1_ep *ep, enum ucx1_ioc_ending how);
int ep_await_ready(struct ucx1_ep *ep);
int ep_ask_to_pair(struct ucx1_ep *ep);
int ep_await_pair(struct ucx1_ep *ep);
void ep_ask_to_move(struct ucx1_ep *ep);
void ep_finish_move(struct ucx1_ep *ep);
struct ucx1_ep *ep_update(struct ucx1_worker *worker, const struct ucx1_ioc_endpoint *state,
			  bool map_queue);
void ep_doom(struct ucx1_ep *ep, int failure);
void ep_read_events(struct ucx1_worker *worker);
void ep_destroy(struct ucx1_ep *ep);

/* failure.c */
enum failure failure_of_syndrome(uint8_t syndrome);
int ep_error(const struct ucx1_ep *ep);
int ep_explain(const struct ucx1_ep *ep);
bool ep_peer_is_gone(const struct ucx1_ep *ep);
void worker_tell_loss(struct ucx1_worker *root, int failure);
void ep_lose_work(struct ucx1_ep *ep);
bool ep_has_posted_work(const struct ucx1_ep *ep, bool answers);
void ep_distrust_dci(struct ucx1_ep *ep);
void ep_shut(struct ucx1_ep *ep, int failure, enum ucx1_ioc_ending how);
void ep_announce_failure(struct ucx1_ep *ep);
void ep_fail(struct ucx1_ep *ep, int failure);
void ep_reject(struct ucx1_ep *ep, int failure);
void ep_fail_all(struct ucx1_worker *worker, int failure);
void ep_fail_doomed(struct ucx1_worker *worker);
bool ep_can_report(const struct ucx1_worker *worker);
int ep_report_failures(struct ucx1_worker *worker);
void ep_deadline_passed(struct timer *timer);

/* NULL if the handle is not that of a live endpoint. */
static inline struct ucx1_ep *ep_find(const struct ucx1_worker *worker, uint32_t handle)
{
	struct ucx1_ep *ep;

	if (handle_index(handle) >= worker->endpoints_end)
		return NULL;
	ep = &worker->endpoints[handle_index(handle)];
	return ep->stage != STAGE_FREE && ep->handle == handle ? ep : NULL;
}

/* Whether the backlog's deadline is that of a close, and not that of a dial. */
static inline bool ep_times_close(const struct ucx1_ep *ep)
{
	return (ep->flags & EP_CLOSING) && ep->worker->options.close_timeout;
}

static inline void ep_mark_dirty(struct ucx1_ep *ep)
{
	if (ep->flags & EP_GRANT)
		return;
	bitmap_add(&ep->worker->dirty, handle_index(ep->handle));
	if (ep->worker->lends_quickly)
		ep->flags |= EP_QUICK;
}

#endif
