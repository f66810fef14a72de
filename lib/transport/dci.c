// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every WQE on a DCI asks for a completion, so a DCI is free the moment it is
 * idle. It stays with its last endpoint until another wants it, which keeps a
 * steady sender on the fast path.
 *
 * Nothing orders two QPs, and an acknowledged put may not be in memory yet. So
 * an endpoint that has put is tied to that DCI until a flush has confirmed it.
 */
#include "transport/channel.h"
#include "transport/dci.h"
#include "transport/schedule.h"

/* Of their own, so that no grant waits behind data or breaks a shared DCI. */
#define GRANT_DCIS 2

void dci_init_pools(struct ucx1_worker *worker)
{
	worker->lends_quickly = worker->options.dci_policy != UCX1_DCI_RAND &&
				worker->options.threads != UCX1_THREADS_MULTI &&
				!worker_frames(worker);
	for (size_t i = 0; i < ARRAY_SIZE(worker->pools); i++) {
		waitq_init(&worker->pools[i].waiters);
		worker->pools[i].limit = i == GRANT_POOL ? GRANT_DCIS : worker->options.dci_count;
	}
}

static int create(struct ucx1_ep *ep, struct dci_pool *pool, struct channel **dci)
{
	struct ucx1_worker *worker = ep->worker;
	struct ucx1_ioc_create_queue cmd = {};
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

/* The DCI that the endpoint has to go on using, if any. Parked work may hold a flush's read. */
static struct channel *tied_to(const struct ucx1_ep *ep)
{
	struct channel *dci;

	if (!(ep->flags & EP_HAD_DCI) || !(ep->unconfirmed || ep_has_parked(ep)))
		return NULL;
	dci = ep->worker->channels[ep->dci];
	return dci && dci->pool == &ep->worker->pools[ep->pool] ? dci : NULL;
}

static struct channel *find_idle(struct dci_pool *pool)
{
	for (uint32_t i = 0; i < pool->count; i++) {
		struct channel *dci = dci_next(pool);

		if (dci_is_idle(dci) && dci_is_spare(pool, dci))
			return dci;
	}
	return NULL;
}

static void start_quotas(const struct ucx1_worker *worker, struct dci_pool *pool)
{
	pool->refused = true;
	for (uint32_t i = 0; i < pool->count; i++)
		dci_limit_fast_path(worker, pool->dcis[i]);
}

static int refuse(struct ucx1_ep *ep, struct dci_pool *pool, struct waitq *waitq)
{
	if (!pool->refused)
		start_quotas(ep->worker, pool);
	ep_refuse(ep, waitq);
	return -EAGAIN;
}

/* Claimants have been through the pool's line, so neither kind of waiter starves the other. */
static int choose(struct ucx1_ep *ep, struct dci_pool *pool, struct channel **result)
{
	struct channel *dci = tied_to(ep);

	if (must_queue(ep, &pool->waiters) && !(dci && is_served_from(ep, &dci->claimants)))
		return refuse(ep, pool, &pool->waiters);
	if (dci && (!dci_is_idle(dci) || must_queue(ep, &dci->claimants)))
		return refuse(ep, pool, &dci->claimants);

	*result = dci ?: find_idle(pool);
	if (!*result && pool->count < pool->limit) {
		int err = create(ep, pool, result);

		if (err && !pool->count)
			return err;
		if (err)
			*result = find_idle(pool);
	}
	return *result ? 0 : refuse(ep, pool, &pool->waiters);
}

static int borrow(struct ucx1_ep *ep, struct dci_pool *pool)
{
	struct channel *dci = NULL;
	int err = choose(ep, pool, &dci);

	if (!err)
		dci_lend(dci, ep);
	return err;
}

/* An endpoint keeps to one DCI, which keeps its work in order. */
static int share(struct ucx1_ep *ep, struct dci_pool *pool)
{
	uint32_t choice = handle_index(ep->handle) % pool->limit;
	struct channel *dci;

	if (ep->channel)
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

/* Only while others want it. Under any policy a claimant does, or it could starve. */
static bool has_quota(const struct ucx1_worker *worker, const struct channel *dci)
{
	return !waitq_empty(&dci->claimants) ||
	       (worker->options.dci_policy == UCX1_DCI_DCS_QUOTA &&
		(dci->pool->refused || !waitq_empty(&dci->pool->waiters)));
}

static uint32_t quota_left(const struct ucx1_worker *worker, const struct channel *dci)
{
	uint32_t quota = worker->options.dci_quota;

	return quota - smaller(dci->sq.head - dci->borrowed_at, quota);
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
	if (!has_quota(worker, dci) || quota_left(worker, dci))
		return 0;
	if (!sq_idle(&dci->sq))
		return ep_refuse(ep, &dci->room);
	dci_release(ep);
	if (!waitq_empty(&pool->waiters) || !waitq_empty(&dci->claimants))
		return borrow(ep, pool);
	/* The other sender retries instead of queuing, so it needs a gap to find the DCI free. */
	pool->refused = false;
	return ep_refuse(ep, &worker->ready);
}

/* The owner comes back to dci_acquire() when its quota is spent. */
void dci_limit_fast_path(const struct ucx1_worker *worker, struct channel *dci)
{
	uint32_t end = dci->sq.head + quota_left(worker, dci);

	if (has_quota(worker, dci) && (int32_t)(end - dci->fast_end) < 0)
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
