// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every WQE on a DCI asks for a completion, so a DCI is free the moment it is
 * idle. It stays with its last endpoint until another wants it, which keeps a
 * steady sender on the fast path.
 */
#include "transport/channel.h"
#include "transport/dci.h"
#include "transport/schedule.h"

/* Of their own, so that no grant waits behind data or breaks a shared DCI. */
#define GRANT_DCIS 2

void dci_init_pools(struct ucx1_worker *worker)
{
	for (size_t i = 0; i < ARRAY_SIZE(worker->pools); i++) {
		waitq_init(&worker->pools[i].waiters);
		worker->pools[i].limit = i == GRANT_POOL ? GRANT_DCIS : worker->options.dci_count;
	}
}

static int create(struct ucx1_ep *ep, struct dci_pool *pool, struct channel **dci)
{
	struct ucx1_worker *worker = ep->worker;
	struct ucx1_ioc_create_dci cmd = {};
	int err;

	err = device_command(&worker->device, UCX1_IOC(CREATE_DCI), &cmd, sizeof(cmd));
	if (err)
		err = device_explain(&worker->device, err, "making a DCI",
				     (size_t)worker->options.send_depth * WQE_BLOCK);
	else
		err = channel_create(worker, &cmd.out_queue, dci);
	if (err) {
		/* Make do with what there is, instead of asking the kernel on every send. */
		if (pool->count)
			pool->limit = pool->count;
		return err;
	}

	(*dci)->pool = pool;
	(*dci)->shared = dci_is_shared(ep);
	(*dci)->sq.flags = MLX5_WQE_CTRL_CQ_UPDATE;
	pool->dcis[pool->count++] = *dci;
	return 0;
}

/* The endpoint has nothing outstanding. */
void dci_release(struct ucx1_ep *ep)
{
	if (ep->channel && ep->channel->pool) {
		ep->channel->owner = NULL;
		ep->channel = NULL;
		ep->fast = NULL;
	}
}

static struct channel *find_idle(struct dci_pool *pool)
{
	for (uint32_t i = 0; i < pool->count; i++) {
		struct channel *dci;

		if (++pool->cursor >= pool->count)
			pool->cursor = 0;
		dci = pool->dcis[pool->cursor];
		if (sq_idle(&dci->sq) && !dci->broken)
			return dci;
	}
	return NULL;
}

static int refuse(struct ucx1_ep *ep, struct dci_pool *pool)
{
	pool->refused = true;
	return ep_refuse(ep, &pool->waiters);
}

static int borrow(struct ucx1_ep *ep, struct dci_pool *pool)
{
	struct channel *dci;

	if (!waitq_empty(&pool->waiters) &&
	    !(ep->worker->serving == ep && ep->worker->serving_from == &pool->waiters))
		return refuse(ep, pool);

	dci = find_idle(pool);
	if (!dci && pool->count < pool->limit) {
		int err = create(ep, pool, &dci);

		if (err && !pool->count)
			return err;
	}
	if (!dci)
		return refuse(ep, pool);

	if (dci->owner)
		dci_release(dci->owner);
	dci->owner = ep;
	dci->borrowed_at = dci->sq.head;
	dci->quota_start = dci->sq.head;
	ep->channel = dci;
	pool->refused = false;
	return 0;
}

/* An endpoint keeps to one DCI while it has work outstanding, which keeps that in order. */
static int share(struct ucx1_ep *ep, struct dci_pool *pool)
{
	uint32_t choice = handle_index(ep->handle) % pool->limit;
	struct channel *dci;

	if (ep->shared_ops)
		return 0;
	if (choice >= pool->count) {
		int err = create(ep, pool, &dci);

		if (err && !pool->count)
			return err;
		choice = pool->count - 1;
	}
	ep->channel = pool->dcis[choice];
	return 0;
}

static bool has_quota(const struct ucx1_worker *worker)
{
	return worker->options.dci_policy == UCX1_DCI_DCS_QUOTA;
}

int dci_acquire(struct ucx1_ep *ep)
{
	struct ucx1_worker *worker = ep->worker;
	struct dci_pool *pool = &worker->pools[ep->pool];
	struct channel *dci = ep->channel;

	if (dci_is_shared(ep))
		return share(ep, pool);
	if (!dci)
		return borrow(ep, pool);
	if (!has_quota(worker) || dci->sq.head - dci->quota_start < worker->options.dci_quota)
		return 0;

	if (waitq_empty(&pool->waiters) && !pool->refused) {
		dci->quota_start = dci->sq.head;
		return 0;
	}
	if (!sq_idle(&dci->sq))
		return ep_refuse(ep, &dci->room);
	dci_release(ep);
	return borrow(ep, pool);
}

/* The owner comes back to dci_acquire() when its quota is spent. */
void dci_limit_fast_path(const struct ucx1_worker *worker, struct channel *dci)
{
	uint32_t end = dci->quota_start + worker->options.dci_quota;

	if (has_quota(worker) && (int32_t)(end - dci->fast_end) < 0)
		dci->fast_end = end;
}

/* The kernel has destroyed it, and no work is left on it. */
void dci_destroy(struct ucx1_worker *worker, struct channel *dci)
{
	struct dci_pool *pool = dci->pool;
	uint32_t i = 0;

	/* Idle endpoints still point at a DCI that they shared. */
	for (uint32_t index = 0; dci->shared && index < worker->endpoints_end; index++) {
		if (worker->endpoints[index].channel == dci)
			dci_release(&worker->endpoints[index]);
	}
	if (dci->owner)
		dci_release(dci->owner);

	while (pool->dcis[i] != dci)
		i++;
	pool->dcis[i] = pool->dcis[--pool->count];
	channel_destroy(worker, dci);
}
