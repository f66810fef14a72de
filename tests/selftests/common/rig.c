// SPDX-License-Identifier: GPL-2.0-only
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "rig.h"

#define FILL_LIMIT 100000

static void connect_rig(struct rig *rig)
{
	rig->link = link_open(rig->sender, &rig->receiver->address, 0);
	rig->ep = rig->link->ep;
	POST(ucx1_put_short(rig->ep, "", 0, rig->remote->address, rig->remote->rkey));
	MUST(ep_flush(rig->ep));
}

struct rig rig_open(const char *settings, ...)
{
	struct node *sender;
	char text[256];
	va_list args;

	va_start(args, settings);
	vsnprintf(text, sizeof(text), settings, args);
	va_end(args);
	sender = node_open(SMALL " %s", text);
	return rig_between(sender, node_open(SMALL " %s", text));
}

struct rig rig_between(struct node *sender, struct node *receiver)
{
	struct rig rig = { sender, receiver, .inbox = inbox_open(receiver, RIG_ID) };

	rig_resize(&rig, RIG_BYTES);
	connect_rig(&rig);
	return rig;
}

struct rig rig_sibling(const struct rig *rig)
{
	struct rig sibling = *rig;

	connect_rig(&sibling);
	return sibling;
}

void rig_resize(struct rig *rig, size_t bytes)
{
	rig->local = region_open(rig->sender, bytes, UCX1_MEM_LOCAL_WRITE);
	rig->remote = region_open(rig->receiver, bytes, UCX1_MEM_ALL);
}

int rig_send(const struct rig *rig, uint64_t header)
{
	return ucx1_am_short(rig->ep, RIG_ID, header, NULL, 0);
}

int rig_put(const struct rig *rig, size_t word, uint64_t value)
{
	return ucx1_put_short(rig->ep, &value, sizeof(value),
			      rig->remote->address + word * sizeof(value), rig->remote->rkey);
}

int rig_add(const struct rig *rig, size_t word, struct ucx1_completion *completion)
{
	struct ucx1_atomic add = { .op = UCX1_ATOMIC_ADD, .width = sizeof(uint64_t), .value = 1 };

	return ucx1_atomic(rig->ep, &add, rig->remote->address + word * add.width,
			   rig->remote->rkey, completion);
}

uint64_t rig_word(const struct rig *rig, size_t word)
{
	return __atomic_load_n((uint64_t *)rig->remote->bytes + word, __ATOMIC_ACQUIRE);
}

unsigned int rig_put_blocks(const struct rig *rig)
{
	return on_ethernet() && ep_info(rig->ep).transport == UCX1_TRANSPORT_DC ? 2 : 1;
}

unsigned int rig_fill(const struct rig *rig)
{
	for (unsigned int count = 0; count < FILL_LIMIT; count++) {
		int result = rig_put(rig, 0, count + 1);

		if (result == -EAGAIN)
			return count;
		MUST(result);
	}
	FAIL("an endpoint takes work without limit");
}

size_t form_limit(const struct rig *rig, enum form form)
{
	switch (form) {
	case AM_SHORT:
	case AM_SHORT_IOV:
	case PUT_SHORT:
		return UCX1_SHORT_MAX;
	case PUT_COPY:
	case GET_COPY:
		return ep_info(rig->ep).max_copy;
	case PUT_ZCOPY:
	case GET_ZCOPY:
		return UCX1_ZCOPY_MAX;
	default:
		return ep_info(rig->ep).max_message;
	}
}

static size_t pack(void *to, size_t room, void *arg)
{
	const struct ucx1_iov *from = arg;

	if (from->length > room)
		FAIL("a message of %zu bytes has room for only %zu", from->length, room);
	memcpy(to, from->buffer, from->length);
	return from->length;
}

/* Pieces grow along the list, so a short transfer has empty ones. */
static size_t cut(const struct rig *rig, const struct transfer *transfer, struct ucx1_iov *iov)
{
	size_t count = transfer->pieces ?: 1;
	size_t start = 0;

	for (size_t i = 1; i <= count; i++) {
		size_t end = transfer->length * i * i / (count * count);

		if (transfer->form == AM_ZCOPY_INLINE && i == 1 && count > 1)
			end = transfer->length < UCX1_INLINE_MAX ?
				      transfer->length :
				      transfer->length % (UCX1_INLINE_MAX + 1);
		if (end < start)
			end = start;
		iov[i - 1] = region_iov(rig->local, transfer->offset + start, end - start);
		start = end;
	}
	if (transfer->form == AM_ZCOPY_INLINE && iov[0].length <= UCX1_INLINE_MAX)
		iov[0].mem = NULL;
	return count;
}

int rig_transfer(const struct rig *rig, const struct transfer *transfer,
		 struct ucx1_completion *completion)
{
	struct ucx1_iov whole = region_iov(rig->local, transfer->offset, transfer->length);
	uint64_t address = rig->remote->address + transfer->offset;
	const struct ucx1_rkey *rkey = rig->remote->rkey;
	/* One more than the limit, for tests of the limit. */
	struct ucx1_iov iov[UCX1_IOV_MAX + 1];
	struct iovec plain[UCX1_IOV_MAX + 1];
	size_t count = cut(rig, transfer, iov);
	uint64_t header = transfer->header;
	struct ucx1_ep *ep = rig->ep;

	switch (transfer->form) {
	case AM_SHORT:
		return ucx1_am_short(ep, RIG_ID, header, whole.buffer, whole.length);
	case AM_SHORT_IOV:
		for (size_t i = 0; i < count; i++)
			plain[i] = (struct iovec) { iov[i].buffer, iov[i].length };
		return ucx1_am_short_iov(ep, RIG_ID, header, plain, count);
	case AM_COPY:
		return ucx1_am_copy(ep, RIG_ID, header, pack, &whole);
	case AM_ZCOPY:
	case AM_ZCOPY_INLINE:
		return ucx1_am_zcopy(ep, RIG_ID, header, iov, count, completion);
	case PUT_SHORT:
		return ucx1_put_short(ep, whole.buffer, whole.length, address, rkey);
	case PUT_COPY:
		return ucx1_put_copy(ep, whole.buffer, whole.length, address, rkey);
	case PUT_ZCOPY:
		return ucx1_put_zcopy(ep, iov, count, address, rkey, completion);
	case GET_COPY:
		return ucx1_get_copy(ep, whole.buffer, whole.length, address, rkey, completion);
	default:
		return ucx1_get_zcopy(ep, iov, count, address, rkey, completion);
	}
}

static int resume_stream(struct ucx1_pending *pending, int status)
{
	struct stream *stream = (struct stream *)pending;

	while (status >= 0 && stream->taken < stream->total) {
		status = stream->step ? stream->step(stream) :
					rig_send(&stream->rig, stream->taken);
		if (status == -EAGAIN)
			return status;
		stream->taken += status >= 0;
	}
	stream->status = status < 0 ? status : 0;
	stream->ends++;
	return 0;
}

void stream_start(struct stream *stream)
{
	stream->pending.resume = resume_stream;
	if (resume_stream(&stream->pending, 0) == -EAGAIN)
		MUST(ucx1_ep_queue(stream->rig.ep, &stream->pending));
}
