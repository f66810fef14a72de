// SPDX-License-Identifier: BSD-2-Clause
#include "proto/stripe.h"
#include "transport/flush.h"
#include "transport/memory.h"
#include "transport/schedule.h"

#define GRAIN 4096 /* so that stripes keep the alignment of their buffers */

struct share {
	struct ucx1_ep *lane;
	uint64_t speed;
};

static int post(const struct stripe *stripe, struct ucx1_ep *ep, struct ucx1_completion *completion)
{
	const struct ucx1_request *request = stripe->request;

	if (request->kind == REQUEST_PUT)
		return ucx1_put_zcopy(ep, &stripe->iov, 1, stripe->address, &request->rkey,
				      completion);
	return ucx1_get_zcopy(ep, &stripe->iov, 1, stripe->address, &request->rkey, completion);
}

static void leave_to_endpoint(struct stripe *stripe)
{
	stripe->next = stripe->request->stripes;
	stripe->request->stripes = stripe;
}

/* An error comes only once the lane's queue has stopped. */
static void lane_done(struct ucx1_completion *completion)
{
	struct stripe *stripe = container_of(completion, struct stripe, completion);
	struct ucx1_request *request = stripe->request;

	if (completion->status)
		leave_to_endpoint(stripe);
	else
		free(stripe);
	request->stripes_away--;
	lanes_end_stripe(request->ep);
	ep_wake(request->ep);
	if (!--request->completion.count)
		request->completion.done(&request->completion);
}

static int post_on_lane(struct ucx1_pending *item, int status)
{
	struct stripe *stripe = container_of(item, struct stripe, item);
	int err = status ?: post(stripe, stripe->lane, &stripe->completion);

	if (err == -EAGAIN)
		return err;
	/* A flush of the endpoint says nothing of the lane, so the put has to have arrived. */
	if (err >= 0 && stripe->request->kind == REQUEST_PUT)
		err = ucx1_ep_flush(stripe->lane, 0, &stripe->completion);
	if (err < 0)
		stripe->completion.status = err;
	if (!stripe->completion.count)
		lane_done(&stripe->completion);
	return 0;
}

static void send_away(struct stripe *stripe)
{
	struct ucx1_request *request = stripe->request;
	int err;

	stripe->item.resume = post_on_lane;
	stripe->completion.done = lane_done;
	request->completion.count++;
	request->stripes_away++;
	ep_lanes(request->ep)->stripes++;
	if (post_on_lane(&stripe->item, 0) != -EAGAIN)
		return;
	err = ep_join_line(stripe->lane, &stripe->item);
	if (err)
		post_on_lane(&stripe->item, err);
}

static uint64_t slower(uint32_t a, uint32_t b)
{
	return larger(smaller(a, b), 1);
}

/* The first share is the endpoint's own. Returns how many there are. */
static unsigned int find_shares(struct ucx1_request *request, struct ucx1_mem *mem,
				struct share *shares)
{
	struct lanes *lanes = ep_lanes(request->ep);
	unsigned int count = 1;

	shares[0] = (struct share) { NULL,
				     slower(request->ep->worker->info.speed, lanes->peer_speed) };
	for (struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->count; lane++) {
		if (rkey_reaches(&request->rkey, lane->address.rail) &&
		    memory_extend(mem, lane->rail) && lane_use(lane))
			shares[count++] = (struct share) { lane->ep, slower(lane->rail->info.speed,
									    lane->address.speed) };
	}
	return count;
}

/* Nothing orders two queues, so what the program has posted before must be over. */
static int await_earlier_work(struct ucx1_request *request)
{
	if (request->kind > REQUEST_GET)
		return 0;
	if (!(request->flags & REQUEST_CONFIRMED)) {
		int err = ep_confirm(request->ep, &request->completion);

		if (err < 0)
			return err;
		request->flags |= REQUEST_CONFIRMED;
	}
	return request->completion.count ? ep_refuse(request->ep, NULL) : 0;
}

/* Takes on all of @iov, which lies at the request's address, or nothing. Then stripe_finish(). */
int stripe_start(struct ucx1_request *request, const struct ucx1_iov *iov)
{
	struct share shares[UCX1_RAILS_MAX];
	unsigned int count = find_shares(request, iov->mem, shares);
	int err = count > 1 ? await_earlier_work(request) : 0;
	struct stripe *rest;
	uint64_t total = 0;

	if (err)
		return err;
	rest = malloc(sizeof(*rest));
	if (!rest)
		return fail_memory();
	*rest = (struct stripe) { .request = request, .iov = *iov, .address = request->address };

	for (unsigned int i = 0; i < count; i++)
		total += shares[i].speed;
	for (unsigned int i = 1; i < count; i++) {
		size_t length = iov->length * shares[i].speed / total / GRAIN * GRAIN;
		struct stripe *stripe = length ? malloc(sizeof(*stripe)) : NULL;

		if (!stripe)
			continue;
		*stripe = *rest;
		stripe->lane = shares[i].lane;
		stripe->iov.length = length;
		rest->iov.buffer = (uint8_t *)rest->iov.buffer + length;
		rest->iov.length -= length;
		rest->address += length;
		send_away(stripe);
	}
	leave_to_endpoint(rest);
	return 0;
}

/* 0 once every stripe is posted on the endpoint, or has been carried by its lane. */
int stripe_finish(struct ucx1_request *request)
{
	while (request->stripes) {
		struct stripe *stripe = request->stripes;
		int err = post(stripe, request->ep, &request->completion);

		if (err < 0)
			return err;
		request->worker->info.stripes_repeated += !!stripe->lane;
		request->stripes = stripe->next;
		free(stripe);
	}
	return request->stripes_away ? ep_refuse(request->ep, NULL) : 0;
}
