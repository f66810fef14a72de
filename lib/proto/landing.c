// SPDX-License-Identifier: BSD-2-Clause
#include "proto/landing.h"
#include "proto/request.h"
#include "worker/pending.h"
#include "worker/table.h"

/* It leads from the first rail to the first rail. */
static int open_loopback(struct ucx1_worker *worker)
{
	const struct ucx1_ep_options options = { .size = sizeof(options),
						 .flags = UCX1_EP_ONE_WAY };
	struct ucx1_ep **loopback = &worker->proto->loopback;
	struct rail *rail = worker->group.first;
	uint8_t address[ADDRESS_RECORD_MAX];
	int length, err;

	if (*loopback && !ep_has_failed(*loopback))
		return 0;
	if (*loopback)
		ucx1_ep_close(*loopback, UCX1_CANCEL, NULL);
	*loopback = NULL;
	length = rail->transport->pack(rail, 0, address);
	err = length < 0 ? length : ucx1_connect(worker, address, length, &options, loopback);
	if (!err)
		ep_become(*loopback, EP_OPEN, OWNER_LIBRARY);
	return err;
}

static void end(struct ucx1_request *receive, int error)
{
	request_unpin(receive);
	free(receive->data.shadow.bytes);
	request_end(receive, error ?: receive_status(receive));
}

static void land_next(struct ucx1_request *receive);

static void landed(struct ucx1_completion *completion)
{
	struct ucx1_request *receive = container_of(completion, struct ucx1_request, completion);

	if (completion->status)
		end(receive, completion->status);
	else
		land_next(receive);
}

/* The receive's @end counts the bytes of the shadow that have gone. */
static int post_get(struct ucx1_request *receive)
{
	const struct shadow *shadow = &receive->data.shadow;
	uint8_t *from = shadow->bytes + receive->end;
	struct ucx1_iov to = {
		.buffer = (uint8_t *)receive->data.buffer + shadow->offset + receive->end,
		.length = smaller(smaller(shadow->length - receive->end, UCX1_ZCOPY_MAX),
				  cache_reach(receive->pinned, from)),
		.mem = receive->data.dmabuf,
	};
	struct rma rma = { FORM_ZCOPY, .address = (uintptr_t)from,
			   .completion = &receive->completion };
	int err;

	receive->keys[0] = receive->pinned->mem->keys[0].value;
	err = request_post(receive, receive->ep->conn, &to, rma);
	if (err >= 0)
		receive->end += to.length;
	return err;
}

static int resume(struct ucx1_pending *item, int status)
{
	struct ucx1_request *receive = container_of(item, struct ucx1_request, item);
	int err = status ?: post_get(receive);

	if (err < 0 && err != -EAGAIN)
		end(receive, err);
	return err;
}

static void land_next(struct ucx1_request *receive)
{
	const struct shadow *shadow = &receive->data.shadow;
	struct ucx1_worker *worker = receive->worker;
	int err;

	if (receive->end == shadow->length) {
		end(receive, 0);
		return;
	}
	request_unpin(receive);
	receive->pinned = cache_get(&worker->cache, shadow->bytes + receive->end,
				    shadow->length - receive->end, CACHE_SOURCE);
	err = worker_is_lost(worker) ? -ENODEV : receive->pinned ? open_loopback(worker) : -ENOMEM;
	if (err) {
		end(receive, err);
		return;
	}
	receive->ep = worker->proto->loopback;
	receive->item.resume = resume;
	ep_enqueue(receive->ep, &receive->item, ITEM_REQUEST);
}

/* Ends a receive into a dma-buf that has had its whole message, or @error. */
COLD void landing_start(struct ucx1_request *receive, int error)
{
	/* It is too late to cancel. */
	receive->state = REQUEST_ENDING;
	receive->completion = (struct ucx1_completion) { .done = landed };
	receive->pinned = NULL;
	receive->end = 0;
	if (error || receive->data.shadow.incomplete)
		end(receive, error ?: -ENOMEM);
	else
		land_next(receive);
}
