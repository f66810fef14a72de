/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending active messages with any id, the library's own included. */
#ifndef UCX1_TRANSPORT_AM_H
#define UCX1_TRANSPORT_AM_H

#include "transport/message.h"
#include "transport/post.h"

int am_check_id(unsigned int id);
int am_probe(struct ucx1_ep *ep);
int am_short(struct ucx1_ep *ep, struct head head, const void *data, size_t length);
int am_copy(struct ucx1_ep *ep, struct head head, ucx1_pack_fn *pack, void *arg);
bool am_try_copy(struct ucx1_ep *ep, struct head head, const void *data, size_t length);
int am_zcopy(struct ucx1_ep *ep, struct head head, const struct ucx1_iov *iov, size_t count,
	     struct ucx1_completion *completion);

static inline struct head plain_head(unsigned int id, uint64_t header)
{
	return (struct head) { .id = id, .header = header };
}

static HOT_INLINE bool am_takes_word(const struct ucx1_ep *ep, const void *data, size_t length)
{
	return post_takes_word(ep, data, length) && likely(ep->credits > 0) && likely(!ep->stamps);
}

static HOT_INLINE int am_send_word(struct ucx1_ep *ep, unsigned int id, uint64_t header,
				   const void *data)
{
	struct word_wqe wqe = word_message(id, header, word_at(data));

	ep->credits--;
	ep_count_message(ep, sizeof(uint64_t));
	post_word(ep, wqe);
	return 0;
}

/* The channel, if this short message may go with no further thought. */
static HOT_INLINE struct channel *am_fast_channel(struct ucx1_ep *ep, const void *data,
						  size_t length)
{
	if (unlikely(!ep || ep->credits <= 0 || length > UCX1_SHORT_MAX || (!data && length)))
		return NULL;
	return post_fast_channel(ep);
}

static HOT_INLINE int am_send_fast(struct ucx1_ep *ep, struct channel *channel, unsigned int id,
				   uint64_t header, const void *data, size_t length)
{
	uint8_t *wqe = sq_at(&channel->sq, channel->sq.head), *at;
	uint32_t blocks;

	ep->credits--;
	ep_count_message(ep, length);
	at = message_add_inline(ep, post_body(ep, wqe), header, data, length);
	blocks = sq_append(&channel->sq, wqe, at, message_control(ep_peer_tag(ep) | id));
	return channel_ring(ep->worker, channel, wqe, blocks);
}

#endif
