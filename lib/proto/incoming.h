/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages that have begun to arrive, from then until a receive or nobody has them. */
#ifndef UCX1_PROTO_INCOMING_H
#define UCX1_PROTO_INCOMING_H

#include "proto/request.h"

static inline bool incoming_is_remote(const struct incoming *message)
{
	return message->flags & WIRE_RENDEZVOUS;
}

/* Whether all of its bytes are at shown.data, or have been stored by its receive. */
static inline bool incoming_is_whole(const struct incoming *message)
{
	return message->arrived == message->shown.length && !incoming_is_remote(message);
}

void incoming_borrow(struct incoming *message, struct ucx1_worker *worker, enum wire_kind kind,
		     const struct ucx1_message *from);
struct incoming *incoming_own(struct incoming *borrowed, bool with_payload);
void incoming_acknowledge(struct incoming *message, uint64_t flags);
void incoming_free(struct incoming *message);
void incoming_drop(struct incoming *message);
void incoming_deliver(struct incoming *message, struct ucx1_request *request);
void incoming_finish(struct incoming *message, int error);
void incoming_append(struct incoming *message, const void *data, size_t length);
void incoming_lose(struct incoming *message);
void incoming_give_up(struct incoming *message);
void incoming_fail(struct incoming *message);

/* How a receive that has had its whole message ends. */
static HOT_INLINE int receive_status(const struct ucx1_request *request)
{
	return request->message_length > request->data.length ? -EMSGSIZE : 0;
}

int receive_check_data(struct ucx1_request *request);

static HOT_INLINE int receive_create(struct ucx1_worker *worker, struct call call,
				     struct ucx1_request **request)
{
	int err = request_create(worker, call, request);

	if (unlikely(!err && (*request)->data.type >= UCX1_PACKED))
		return receive_check_data(*request);
	return err;
}

#endif
