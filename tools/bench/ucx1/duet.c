// SPDX-License-Identifier: BSD-2-Clause
/* The operations of stream.h, as requests. ../ucx/duet.c is its twin. */
#include "bench/stream.h"
#include "subject.h"

#define TAG 7

static struct ucx1_worker *sender, *receiver;
static struct ucx1_request *sending, *receiving;
static struct ucx1_remote word;
static struct ucx1_ep *ep;

void duet_open(void)
{
	char address[UCX1_ADDRESS_MAX], key[UCX1_RKEY_MAX];
	struct ucx1_rkey *rkey;
	struct ucx1_mem *mem;
	int length;

	sender = open_worker();
	receiver = open_worker();
	length = check(ucx1_worker_address(receiver, address, sizeof(address)));
	check(ucx1_connect(sender, address, length, NULL, &ep));
	greet(sender, ep);
	check(ucx1_mem_register(receiver, &stream_word, sizeof(stream_word), UCX1_MEM_ALL, &mem));
	check(ucx1_rkey_unpack(key, check(ucx1_rkey_pack(mem, key, sizeof(key))), &rkey));
	word = (struct ucx1_remote) { (uintptr_t)&stream_word, rkey };
}

static inline void started(int result)
{
	if (result < 0)
		check(result);
}

void duet_tagged(size_t length)
{
	started(ucx1_tag_receive(receiver, stream_sink, length,
				 (struct ucx1_match) { TAG, UINT64_MAX }, NULL, &receiving));
	started(ucx1_tag_send(ep, stream_source, length, TAG, NULL, &sending));
}

void duet_put(size_t length)
{
	started(ucx1_put(ep, stream_source, length, word, NULL, &sending));
}

void duet_get(size_t length)
{
	started(ucx1_get(ep, stream_sink, length, word, NULL, &sending));
}

void duet_fetch_add(size_t length)
{
	static const struct ucx1_atomic add_one = {
		.op = UCX1_ATOMIC_ADD,
		.width = sizeof(uint64_t),
		.value = 1,
		.result = stream_sink,
	};

	started(ucx1_atomic_request(ep, &add_one, word, NULL, &sending));
}

void duet_progress(size_t length)
{
	ucx1_worker_progress(receiver);
	ucx1_worker_progress(sender);
}

static inline void collect(struct ucx1_request **request)
{
	int status = ucx1_request_status(*request);

	if (status) {
		duet_busy = check(status);
		return;
	}
	ucx1_request_release(*request, 0);
	*request = NULL;
}

void duet_collect(size_t length)
{
	duet_busy = false;
	if (receiving)
		collect(&receiving);
	if (sending)
		collect(&sending);
}
