// SPDX-License-Identifier: BSD-2-Clause
/* What a put from an unregistered buffer costs, when the cache has the buffer and when not. */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include "bench/count.h"
#include "subject.h"

#define LENGTH 65536

static struct ucx1_worker *worker;
static struct ucx1_ep *ep;
static struct ucx1_remote remote;
static struct ucx1_request_options options = { .size = sizeof(options) };
static uint8_t source[LENGTH] __attribute__((aligned(4096))), target[LENGTH];

static uint32_t sample_put(void)
{
	struct ucx1_completion flushed = { 0 };
	uint32_t start, end;
	int result;

	source[LENGTH - 1]++;
	start = ticks();
	result = ucx1_put(ep, source, LENGTH, remote, &options, NULL);
	end = ticks();

	check(result);
	check(ucx1_ep_flush(ep, 0, &flushed));
	check(ucx1_worker_wait(worker, &flushed, 1000));
	if (target[LENGTH - 1] != source[LENGTH - 1])
		errx(1, "a put was not delivered");
	return end - start;
}

/* Progress drops the stale entry, so the sample holds the registration alone. */
static uint32_t sample_miss(void)
{
	if (madvise(source, 4096, MADV_DONTNEED))
		err(1, "madvise");
	source[0] = 1;
	check(ucx1_worker_progress(worker));
	return sample_put();
}

void measure_cache(void)
{
	char address[UCX1_ADDRESS_MAX], key[UCX1_RKEY_MAX];
	struct ucx1_rkey *rkey;
	struct ucx1_mem *mem;

	memset(source, 1, sizeof(source));
	worker = open_worker();
	check(ucx1_connect(worker, address,
			   check(ucx1_worker_address(worker, address, sizeof(address))), NULL,
			   &ep));
	check(ucx1_mem_register(worker, target, LENGTH, UCX1_MEM_ALL, &mem));
	check(ucx1_rkey_unpack(key, check(ucx1_rkey_pack(mem, key, sizeof(key))), &rkey));
	remote = (struct ucx1_remote) { ucx1_rkey_address(rkey), rkey };

	report("cache_hit", count_instructions(sample_put));
	report("cache_miss", count_instructions(sample_miss));
	check(ucx1_mem_register(worker, source, LENGTH, 0, &options.mem));
	report("cache_unused", count_instructions(sample_put));
	ucx1_rkey_free(rkey);
	check(ucx1_worker_close(worker));
}
