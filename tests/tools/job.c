// SPDX-License-Identifier: BSD-2-Clause
/*
 * A job with known traffic, for ucx1ctl to look at.
 *
 *   job receive FILE        writes its address to FILE, and calls progress
 *   job send FILE COUNT     10 puts of 100 bytes, then COUNT messages of 8
 *   job stray FILE          3 active messages of id 7, 2 short ones of id 5
 *   job pin MIB             registers that much
 *
 * Each prints "ready" and stays, printing every error that it hears of.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <ucx1.h>

#define PUTS 10
#define PUT_BYTES 100

struct card {
	char address[UCX1_ADDRESS_MAX], key[UCX1_RKEY_MAX];
};

static int must(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", ucx1_last_error());
	return result;
}

static void exchange(struct card *card, const char *path, bool writes)
{
	FILE *file = fopen(path, writes ? "w" : "r");

	if (!file || (writes ? fwrite(card, sizeof(*card), 1, file) :
			       fread(card, sizeof(*card), 1, file)) != 1)
		err(EXIT_FAILURE, "%s", path);
	fclose(file);
}

static void report(struct ucx1_ep *ep, int error, void *user)
{
	printf("endpoint failed: %s\n", ucx1_last_error());
}

static void receive(struct ucx1_worker *worker, const char *path)
{
	static char target[PUT_BYTES];
	struct card card = {};
	struct ucx1_mem *mem;

	must(ucx1_mem_register(worker, target, sizeof(target), UCX1_MEM_ALL, &mem));
	must(ucx1_worker_address(worker, card.address, sizeof(card.address)));
	must(ucx1_rkey_pack(mem, card.key, sizeof(card.key)));
	exchange(&card, path, true);
}

static void send_all(struct ucx1_worker *worker, const char *path, unsigned long count)
{
	const struct ucx1_ep_options options = { .size = sizeof(options), .on_error = report };
	struct ucx1_completion flushed = {};
	static const char bytes[PUT_BYTES];
	struct ucx1_rkey *rkey;
	struct ucx1_ep *ep;
	struct card card;

	exchange(&card, path, false);
	must(ucx1_connect(worker, card.address, sizeof(card.address), &options, &ep));
	must(ucx1_rkey_unpack(card.key, sizeof(card.key), &rkey));
	for (int i = 0; i < PUTS; i++)
		must(ucx1_put_short(ep, bytes, PUT_BYTES, ucx1_rkey_address(rkey), rkey));
	must(ucx1_ep_flush(ep, 0, &flushed));
	must(ucx1_worker_wait(worker, &flushed, -1));
	while (count--)
		must(ucx1_tag_send(ep, bytes, sizeof(uint64_t), 1, NULL, NULL));
}

static void send_strays(struct ucx1_worker *worker, const char *path)
{
	struct ucx1_ep *ep;
	struct card card;

	exchange(&card, path, false);
	must(ucx1_connect(worker, card.address, sizeof(card.address), NULL, &ep));
	for (int i = 0; i < 2; i++)
		must(ucx1_am_short(ep, 5, 0, NULL, 0));
	for (int i = 0; i < 3; i++)
		must(ucx1_am_send(ep, "stray", 5, &(struct ucx1_am) { .id = 7 }, NULL, NULL));
}

static void pin(struct ucx1_worker *worker, size_t length)
{
	static void *memory;
	struct ucx1_mem *mem;

	memory = malloc(length);
	if (ucx1_mem_register(worker, memory, length, 0, &mem))
		puts(ucx1_last_error());
}

int main(int argc, char **argv)
{
	struct ucx1_worker *worker;

	if (argc < 3)
		errx(EXIT_FAILURE, "see the source for the usage");
	setlinebuf(stdout);
	prctl(PR_SET_NAME, getenv("JOB_NAME") ?: "job");
	must(ucx1_worker_open(NULL, &worker));
	if (!strcmp(argv[1], "receive"))
		receive(worker, argv[2]);
	else if (!strcmp(argv[1], "send") && argc > 3)
		send_all(worker, argv[2], strtoul(argv[3], NULL, 0));
	else if (!strcmp(argv[1], "stray"))
		send_strays(worker, argv[2]);
	else
		pin(worker, strtoul(argv[2], NULL, 0) << 20);
	puts("ready");
	for (;;)
		must(ucx1_worker_wait(worker, NULL, -1));
}
