// SPDX-License-Identifier: BSD-2-Clause
#include "proto/request.h"
#include "proto/stripe.h"
#include "worker/marker.h"

#define GRAIN 4096 /* so that stripes keep the alignment of their buffers */

struct share {
	struct lane *lane;
	uint64_t speed;
};

static int post_blocks(struct stripe *stripe, struct conn *conn, struct ucx1_completion *completion)
{
	while (stripe->blocks_posted < stripe->run.count) {
		struct run rest = { stripe->run.blocks + stripe->blocks_posted,
				    .count = stripe->run.count - stripe->blocks_posted };
		int result = request_post_run(stripe->request, conn, &rest, completion);

		if (result < 0)
			return result;
		stripe->blocks_posted += result;
	}
	return UCX1_IN_PROGRESS;
}

static int post(struct stripe *stripe, struct conn *conn, struct ucx1_completion *completion)
{
	struct rma rma = { FORM_ZCOPY, .address = stripe->address, .completion = completion };

	if (stripe->run.blocks)
		return post_blocks(stripe, conn, completion);
	return request_post(stripe->request, conn, &stripe->iov, rma);
}

static void leave_to_endpoint(struct stripe *stripe)
{
	stripe->blocks_posted = 0;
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
	conn_wake(request->ep->conn);
	completion_end(&request->completion, 0, 0);
}

/* Ends the part of the stripe's completion that has stood for posting it. */
static int flushed(struct ucx1_pending *item, int status)
{
	completion_end(&container_of(item, struct stripe, flush.item)->completion, status, 0);
	return 0;
}

static int post_on_lane(struct ucx1_pending *item, int status)
{
	struct stripe *stripe = container_of(item, struct stripe, item);
	struct conn *conn = stripe->lane->conn;
	int err = status || stripe->posted ? status : post(stripe, conn, &stripe->completion);

	stripe->posted |= err > 0;
	/* A flush of the endpoint says nothing of the lane, so the put has to have arrived. */
	if (err >= 0 && stripe->request->kind == REQUEST_PUT)
		return conn->rail->transport->flush(conn, &stripe->flush);
	return err == -EAGAIN ? err : flushed(&stripe->flush.item, err < 0 ? err : 0);
}

static void send_away(struct stripe *stripe)
{
	struct ucx1_request *request = stripe->request;

	stripe->item.resume = post_on_lane;
	stripe->flush.item.resume = flushed;
	stripe->completion = (struct ucx1_completion) { .done = lane_done, .count = 1 };
	request->completion.count++;
	request->stripes_away++;
	ep_lanes(request->ep)->stripes++;
	if (post_on_lane(&stripe->item, 0))
		lane_enqueue(stripe->lane, &stripe->item);
}

static uint64_t slower(uint32_t a, uint32_t b)
{
	return larger(smaller(a, b), 1);
}

/* The first share is the endpoint's own. Returns how many there are. */
static unsigned int find_shares(struct ucx1_request *request, struct ucx1_mem *mem,
				struct share *shares)
{
	struct ucx1_ep *ep = request->ep;
	struct lanes *lanes = ep_lanes(ep);
	unsigned int count = 1;

	shares[0] = (struct share) { NULL, slower(ep->conn->rail->info.speed, lanes->peer_speed) };
	for (struct lane *lane = lanes->lanes; lane < lanes->lanes + lanes->count; lane++) {
		uint64_t speed = slower(lane->rail->info.speed, lane->address.speed);

		if (request->keys[lane->address.rail] && mem_extend(mem, lane->rail) &&
		    lane_use(ep, lane))
			shares[count++] = (struct share) { lane, speed };
	}
	return count;
}

/* Nothing orders two queues, so what the program has posted before must be over. */
static int await_earlier_work(struct ucx1_request *request)
{
	if (request->kind > REQUEST_GET)
		return 0;
	if (!request->confirmed) {
		int err = ep_confirm(request->ep, &request->completion);

		if (err < 0)
			return err;
		request->confirmed = true;
	}
	return request->completion.count ? conn_refuse(request->ep->conn, NULL) : 0;
}

/* Moves about @length bytes from the front of @rest to @stripe, which is a copy of it. */
static void split(struct stripe *stripe, struct stripe *rest, size_t length)
{
	size_t bytes = 0;

	if (!rest->run.blocks) {
		stripe->iov.length = length;
		rest->iov.buffer = (uint8_t *)rest->iov.buffer + length;
		rest->iov.length -= length;
		rest->address += length;
		return;
	}
	for (stripe->run.count = 0; stripe->run.count < rest->run.count && bytes < length;)
		bytes += rest->run.blocks[stripe->run.count++].length;
	rest->run.blocks += stripe->run.count;
	rest->run.count -= stripe->run.count;
}

/* @whole has the request, the memory and the length, and says what to move. */
static int share_out(const struct stripe *whole)
{
	struct share shares[UCX1_RAILS_MAX];
	unsigned int count = find_shares(whole->request, whole->iov.mem, shares);
	int err = count > 1 ? await_earlier_work(whole->request) : 0;
	struct stripe *rest;
	uint64_t total = 0;

	if (err)
		return err;
	rest = malloc(sizeof(*rest));
	if (!rest)
		return fail_memory();
	*rest = *whole;
	for (unsigned int i = 0; i < count; i++)
		total += shares[i].speed;
	for (unsigned int i = 1; i < count; i++) {
		size_t length = whole->iov.length * shares[i].speed / total / GRAIN * GRAIN;
		struct stripe *stripe = length ? malloc(sizeof(*stripe)) : NULL;

		if (!stripe)
			continue;
		*stripe = *rest;
		stripe->lane = shares[i].lane;
		split(stripe, rest, length);
		send_away(stripe);
	}
	leave_to_endpoint(rest);
	return 0;
}

/* Takes on all of @iov, which lies at the request's address, or nothing. Then stripe_finish(). */
OUT_OF_LINE int stripe_start(struct ucx1_request *request, const struct ucx1_iov *iov)
{
	struct stripe whole = { .request = request, .iov = *iov, .address = request->address };

	return share_out(&whole);
}

/* Likewise for blocks in the request's memory, whose bytes @run gives. */
int stripe_start_blocks(struct ucx1_request *request, struct run run)
{
	struct stripe whole = { .request = request, .run = run };

	whole.iov = (struct ucx1_iov) { NULL, run.bytes, request->mem };
	return share_out(&whole);
}

OUT_OF_LINE int stripe_post_rest(struct ucx1_request *request)
{
	struct conn *conn = request->ep->conn;

	while (request->stripes) {
		struct stripe *stripe = request->stripes;
		int err = post(stripe, conn, &request->completion);

		if (err < 0)
			return err;
		request->worker->group.first->info.stripes_repeated += !!stripe->lane;
		request->stripes = stripe->next;
		free(stripe);
	}
	return request->stripes_away ? conn_refuse(conn, NULL) : 0;
}
