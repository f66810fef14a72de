// SPDX-License-Identifier: BSD-2-Clause
#include "proto/incoming.h"
#include "proto/landing.h"
#include "transport/endpoint.h"
#include "transport/schedule.h"

static int open_loopback(struct ucx1_worker *worker)
{
	const struct ucx1_ep_options options = { .size = sizeof(options),
						 .flags = UCX1_EP_ONE_WAY };
	struct ucx1_ep **loopback = &worker->proto->loopback;
	uint8_t address[UCX1_ADDRESS_MAX];
	int length, err;

	if (*loopback && (*loopback)->stage != STAGE_FAILED)
		return 0;
	if (*loopback)
		ucx1_ep_close(*loopback, UCX1_CANCEL, NULL);
	*loopback = NULL;
	length = address_pack_rail(worker, address, sizeof(address));
	err = length < 0 ? length : ucx1_connect(worker, address, length, &options, loopback);
	if (!err)
		ep_hide(*loopback);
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
		.length = smaller(shadow->length - receive->end,
				  cache_reach(receive->pinned, from)),
		.mem = receive->data.dmabuf,
	};
	struct ucx1_rkey rkey = {
		.keys[0].key = receive->pinned->mem->keys[0],
		.keys[0].owner = receive->ep->peer_life,
		.address = (uintptr_t)from,
		.length = smaller(to.length, UCX1_ZCOPY_MAX),
		.access = UCX1_MEM_REMOTE_READ,
		.rails = 1,
	};
	int err;

	to.length = rkey.length;
	err = ucx1_get_zcopy(receive->ep, &to, 1, rkey.address, &rkey, &receive->completion);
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
	receive->pinned = cache_get(&worker->proto->cache, shadow->bytes + receive->end,
				    shadow->length - receive->end, CACHE_SOURCE);
	err = worker->lost ? -ENODEV : receive->pinned ? open_loopback(worker) : -ENOMEM;
	if (!err) {
		receive->ep = worker->proto->loopback;
		receive->item.resume = resume;
		err = ep_join_line(receive->ep, &receive->item);
	}
	if (err)
		end(receive, err);
}

/* Ends a receive into a dma-buf that has had its whole message, or @error. */
void landing_start(struct ucx1_request *receive, int error)
{
	/* It is too late to cancel. */
	receive->flags |= REQUEST_ENDING;
	receive->completion = (struct ucx1_completion) { .done = landed };
	receive->pinned = NULL;
	receive->end = 0;
	if (error || receive->data.shadow.incomplete)
		end(receive, error ?: -ENOMEM);
	else
		land_next(receive);
}
