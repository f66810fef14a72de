// SPDX-License-Identifier: BSD-2-Clause
/* Answering credit requests, which needs no endpoint of the program's. */
#include "transport/credit.h"
#include "transport/dci.h"
#include "transport/endpoint.h"
#include "transport/message.h"
#include "transport/op.h"
#include "transport/post.h"
#include "transport/schedule.h"

#define MAX_GRANTS 4096
#define ATTEMPTS 2
/* A grant to a dead peer yields its DCI after this long. A live one would ask again. */
#define PATIENCE 20000U /* us */

struct grant {
	struct list entry;
	struct ucx1_ep ep;
	struct timer patience;
	uint64_t header;
	unsigned int attempts;
};

static struct grant *grant_of(struct ucx1_ep *ep)
{
	return container_of(ep, struct grant, ep);
}

static uint8_t *add_grant(const struct ucx1_worker *worker, uint8_t *at, uint64_t header)
{
	return message_add(worker, at, (struct head) { .id = MESSAGE_GRANT, .header = header },
			   worker->header_size, NULL, 0);
}

/* An RC channel owes one grant at most: only the last request still counts. */
void grant_pay(struct ucx1_worker *worker, struct channel *channel)
{
	struct wqe_control control = message_control(MESSAGE_GRANT);
	uint8_t *body;

	if (!channel_lease(worker, channel)) {
		if (list_empty(&channel->trouble_entry))
			list_move_last(&worker->trouble, &channel->trouble_entry);
		worker_nudge(worker);
		return;
	}
	/* Signalled, so that a later flush has nothing to wait for. */
	control.flags = MLX5_WQE_CTRL_CQ_UPDATE;
	body = sq_at(&channel->sq, channel->sq.head) + WQE_SEGMENT;
	channel_send(worker, channel, add_grant(worker, body, channel->grant_header), control);
	list_remove(&channel->trouble_entry);
	worker->info.grants_sent++;
}

static uint64_t answer_to(const struct ucx1_worker *worker, const struct ucx1_message *request)
{
	return request->header | (worker->root->full ? CREDIT_FULL : 0);
}

static void grant_on_rc(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe, uint64_t header)
{
	struct ucx1_ioc_adopt_endpoint cmd = { .queue_id = cqe_queue_id(cqe) };
	struct channel *channel = channel_of(worker, cqe);

	if (!channel &&
	    !device_command(&worker->device, UCX1_IOC(ADOPT_ENDPOINT), &cmd, sizeof(cmd))) {
		ep_update(worker, &cmd.out_state, true);
		channel = channel_of(worker, cqe);
	}
	/* The queue may have gone since, and its id to another. */
	if (!channel || channel->pool ||
	    (channel->qpn != cqe_qpn(cqe) && channel->matching_qpn != cqe_qpn(cqe)))
		return;
	channel->grant_header = header;
	grant_pay(worker, channel);
}

static void free_grant(struct grant *grant)
{
	struct ucx1_worker *worker = grant->ep.worker;

	ep_end_backlog(&grant->ep, 0);
	dci_release(&grant->ep);
	timer_stop(&grant->patience);
	list_remove(&grant->entry);
	if (worker->refused == &grant->ep)
		worker->refused = NULL;
	worker->grant_count--;
	freelist_put(&worker->spare_grants, grant);
}

static void attempt(struct grant *grant)
{
	struct ucx1_ep *ep = &grant->ep;
	struct op *op = op_create(ep, OP_GRANT, NULL);

	grant->attempts++;
	ep->stage = STAGE_READY;
	ep->failure = 0;
	if (op && (!grant_post(op) || !ep_join_line(ep, &op->node)))
		return;
	if (op)
		op_destroy(ep->worker, op);
	free_grant(grant);
}

static void lose_patience(struct timer *timer)
{
	struct ucx1_ep *ep = &container_of(timer, struct grant, patience)->ep;

	if (ep_busy(ep) && !waitq_empty(&ep->worker->pools[ep->pool].waiters))
		ep_fail(ep, FAILURE_NO_ACK);
	else
		worker_start_timer(ep->worker, timer, PATIENCE);
}

static void grant_on_dc(struct ucx1_worker *worker, const struct ucx1_message *request)
{
	struct credit_return back;
	struct target target;
	struct grant *grant;

	memcpy(&back, request->data, sizeof(back));
	target = (struct target) {
		.key = le64toh(back.key),
		.number = le32toh(back.target),
		.location.lid = le16toh(back.lid),
		.location.flags = le16toh(back.location_flags),
	};
	memcpy(target.location.gid, back.gid, sizeof(back.gid));

	/* A request that gets no grant is repeated. */
	if (worker->grant_count == MAX_GRANTS)
		return;
	grant = freelist_get(&worker->spare_grants, sizeof(*grant));
	if (!grant)
		return;
	*grant = (struct grant) {
		.ep = { .worker = worker, .flags = EP_GRANT, .pool = GRANT_POOL },
		.header = answer_to(worker, request),
	};
	timer_init(&grant->patience, lose_patience);
	list_init(&grant->entry);
	list_move_last(&worker->grants, &grant->entry);
	worker->grant_count++;

	if (ep_aim(&grant->ep, &target) || ep_resolve(&grant->ep))
		free_grant(grant);
	else
		attempt(grant);
}

void grant_receive_request(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe,
			   const struct ucx1_message *request)
{
	bool on_dc = cqe_queue_id(cqe) == UCX1_MAX_QUEUES;

	if (request->header >> CREDIT_VERSION_SHIFT != CREDIT_VERSION ||
	    (on_dc && request->length != sizeof(struct credit_return)))
		worker->shown->dropped++;
	else if (on_dc)
		grant_on_dc(worker, request);
	else
		grant_on_rc(worker, cqe, answer_to(worker, request));
}

int grant_post(struct op *op)
{
	struct grant *grant = grant_of(op->ep);
	struct ucx1_ep *ep = op->ep;
	struct post post;
	int err = post_begin(ep, &post);

	if (err)
		return err;
	post.op = op;
	post_end(ep, &post, add_grant(ep->worker, post.body, grant->header),
		 message_control(MESSAGE_GRANT));
	worker_start_timer(ep->worker, &grant->patience, PATIENCE);
	ep->worker->info.grants_sent++;
	return 0;
}

void grant_finish(struct ucx1_ep *ep, int status)
{
	struct ucx1_worker *worker = ep->worker;
	struct grant *grant = grant_of(ep);

	timer_stop(&grant->patience);
	if (status)
		ep_doubt_path(ep);
	/* If no DCI can be made for grants, they borrow one, unless those are shared. */
	if (status && !worker->pools[GRANT_POOL].count &&
	    worker->options.dci_policy != UCX1_DCI_RAND)
		ep->pool = 0;
	if (status && grant->attempts < ATTEMPTS && !worker->lost)
		attempt(grant);
	else
		free_grant(grant);
}

void grant_cancel_all(struct ucx1_worker *worker)
{
	for (struct list *entry = worker->grants.next; entry != &worker->grants;
	     entry = entry->next)
		ep_fail(&container_of(entry, struct grant, entry)->ep, FAILURE_CANCELLED);
}
