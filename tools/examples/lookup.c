// SPDX-License-Identifier: BSD-2-Clause
/*
 * A one-sided key-value read: a child looks its arguments up in its parent's
 * hash table, while the parent sleeps in wait() and makes no progress.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <ucx1.h>
#include <unistd.h>

#define SLOTS 8

struct slot {
	char key[16]; /* empty if the slot is free */
	char value[48];
};

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", ucx1_last_error());
	return result;
}

static size_t home(const char *key)
{
	size_t hash = 0;

	while (*key)
		hash = hash * 31 + (unsigned char)*key++;
	return hash % SLOTS;
}

static void insert(struct slot *table, struct slot entry)
{
	size_t index = home(entry.key);

	while (table[index].key[0])
		index = (index + 1) % SLOTS;
	table[index] = entry;
}

static struct slot fetch(struct ucx1_ep *ep, const struct ucx1_rkey *rkey, size_t index)
{
	struct ucx1_remote from = { ucx1_rkey_address(rkey) + index * sizeof(struct slot), rkey };
	struct ucx1_request *request;
	struct slot slot;

	if (check(ucx1_get(ep, &slot, sizeof(slot), from, NULL, &request)) == UCX1_IN_PROGRESS) {
		check(ucx1_request_wait(request, 10000));
		check(ucx1_request_release(request, 0));
	}
	return slot;
}

static void look_up(struct ucx1_ep *ep, const struct ucx1_rkey *rkey, const char *key)
{
	size_t index = home(key);
	struct slot slot;

	do {
		slot = fetch(ep, rkey, index++ % SLOTS);
	} while (slot.key[0] && strcmp(slot.key, key) != 0);
	printf("%s: %s\n", key, slot.key[0] ? slot.value : "not found");
}

int main(int argc, char **argv)
{
	char address[UCX1_ADDRESS_MAX], key[UCX1_RKEY_MAX];
	int address_length, key_length, status;
	struct ucx1_worker *worker;
	struct ucx1_rkey *rkey;
	struct ucx1_mem *mem;
	struct slot *table;
	struct ucx1_ep *ep;

	if (argc < 2)
		errx(2, "usage: lookup COUNTRY...");
	check(ucx1_worker_open(NULL, &worker));
	/*
	 * With both rights, a peer on this host maps the table. With ucx1.ko loaded, the right
	 * to read would do, and so would any memory given to ucx1_mem_register().
	 */
	check(ucx1_mem_allocate(worker, NULL, SLOTS * sizeof(*table),
				UCX1_MEM_LOCAL_WRITE | UCX1_MEM_REMOTE_READ | UCX1_MEM_REMOTE_WRITE,
				&mem));
	table = ucx1_mem_address(mem);
	insert(table, (struct slot) { "chile", "Santiago" });
	insert(table, (struct slot) { "ghana", "Accra" });
	insert(table, (struct slot) { "japan", "Tokyo" });
	insert(table, (struct slot) { "kenya", "Nairobi" });
	insert(table, (struct slot) { "norway", "Oslo" });

	address_length = check(ucx1_worker_address(worker, address, sizeof(address)));
	key_length = check(ucx1_rkey_pack(mem, key, sizeof(key)));

	if (fork() == 0) {
		check(ucx1_worker_open(NULL, &worker));
		check(ucx1_connect(worker, address, address_length, NULL, &ep));
		check(ucx1_rkey_unpack(key, key_length, &rkey));
		for (int i = 1; i < argc; i++)
			look_up(ep, rkey, argv[i]);
		ucx1_rkey_free(rkey);
		return check(ucx1_worker_close(worker));
	}
	wait(&status);
	check(ucx1_worker_close(worker));
	return status != 0;
}
