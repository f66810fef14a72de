// SPDX-License-Identifier: GPL-2.0-only
/*
 * usage: agent PORT PEER_ADDRESS
 * Sends numbered, patterned messages to the agent on that port of the other host, and
 * checks those that it gets, for ever and through any failure. It exits only on a fault.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucx1.h>
#include <unistd.h>

#define CONNECTIONS 8
#define WINDOW 4 /* requests of a connection */
#define LONGEST 40000
#define PAUSE_MS 20
#define REPORT_EVERY 100
#define CLOSE_SECONDS 60

struct transfer {
	struct connection *connection;
	uint64_t number;
	bool open;
	uint8_t bytes[LONGEST];
};

/* One that was dialled sends, and one that was accepted receives. */
static struct connection {
	struct ucx1_ep *ep;
	uint64_t name; /* its tag, which the dialler has drawn */
	uint64_t next;
	time_t failed_at;
	bool sends;
	struct transfer transfers[WINDOW];
	struct ucx1_request *requests[WINDOW];
} connections[CONNECTIONS];

static struct ucx1_worker *worker;
static struct sockaddr_in here = { .sin_family = AF_INET }, there;
static uint64_t verified;

static uint64_t mix(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15ULL;
	return value ^ value >> 29;
}

/* Mostly short, and now and then long enough for every protocol. */
static size_t length_of(const struct transfer *transfer)
{
	uint64_t random = mix(transfer->connection->name + transfer->number);

	return 1 + (random >> 8) % (LONGEST >> random % 10);
}

static uint8_t byte_of(const struct transfer *transfer, size_t at)
{
	return mix(transfer->connection->name + (transfer->number << 20) + at) >> 40;
}

static void verify(const struct transfer *transfer, size_t length)
{
	if (length != length_of(transfer))
		errx(1, "message %ju has %zu bytes: it is lost, repeated or cut",
		     (uintmax_t)transfer->number, length);
	for (size_t at = 0; at < length; at++) {
		if (transfer->bytes[at] != byte_of(transfer, at))
			errx(1, "message %ju is corrupt at byte %zu", (uintmax_t)transfer->number,
			     at);
	}
	if (!(++verified % REPORT_EVERY))
		dprintf(STDOUT_FILENO, "verified %d\n", REPORT_EVERY);
}

static void fail_connection(struct ucx1_ep *ep, int error, void *arg)
{
	struct connection *connection = arg;

	if (connection->failed_at)
		return;
	connection->failed_at = time(NULL);
	dprintf(STDOUT_FILENO, "failed %s\n", strerrorname_np(-error));
}

static void ended(struct ucx1_request *request, int status, void *arg)
{
	struct transfer *transfer = arg;

	if (!transfer->open)
		errx(1, "a callback has run twice");
	transfer->open = false;
	if (status)
		fail_connection(NULL, status, transfer->connection);
	else if (!transfer->connection->sends)
		verify(transfer, ucx1_request_result(request).length);
	ucx1_request_release(request, 0);
}

static void start(struct connection *connection, size_t slot)
{
	struct transfer *transfer = &connection->transfers[slot];
	struct ucx1_request_options options = { sizeof(options), .done = ended, .user = transfer };
	struct ucx1_request **request = &connection->requests[slot];
	int result;

	transfer->connection = connection;
	transfer->number = connection->next++;
	if (connection->sends) {
		for (size_t at = 0; at < length_of(transfer); at++)
			transfer->bytes[at] = byte_of(transfer, at);
		options.flags = transfer->number % 16 ? 0 : UCX1_SYNC;
		result = ucx1_tag_send(connection->ep, transfer->bytes, length_of(transfer),
				       connection->name, &options, request);
	} else {
		result = ucx1_tag_receive(worker, transfer->bytes, LONGEST,
					  (struct ucx1_match) { connection->name, UINT64_MAX },
					  &options, request);
	}
	transfer->open = result == UCX1_IN_PROGRESS;
	if (result < 0)
		fail_connection(NULL, result, connection);
}

static bool has_open_requests(const struct connection *connection)
{
	for (size_t slot = 0; slot < WINDOW; slot++) {
		if (connection->transfers[slot].open)
			return true;
	}
	return false;
}

/* A receive belongs to no endpoint, so it takes a cancel to end. */
static void wind_up(struct connection *connection)
{
	struct ucx1_match match = { connection->name, UINT64_MAX };
	struct ucx1_incoming *message;

	if (connection->ep)
		ucx1_ep_close(connection->ep, UCX1_CANCEL, NULL);
	connection->ep = NULL;
	for (size_t slot = 0; !connection->sends && slot < WINDOW; slot++) {
		if (connection->transfers[slot].open)
			ucx1_request_cancel(connection->requests[slot]);
	}
	while (!ucx1_tag_probe(worker, match, true, &message))
		ucx1_incoming_release(message);

	if (!has_open_requests(connection))
		connection->name = 0;
	else if (time(NULL) > connection->failed_at + CLOSE_SECONDS)
		errx(1, "a request is still open %d s after its endpoint failed", CLOSE_SECONDS);
}

static struct ucx1_ep_options begin(struct connection *connection, uint64_t name, bool sends)
{
	connection->name = name;
	connection->next = 0;
	connection->failed_at = 0;
	connection->sends = sends;
	return (struct ucx1_ep_options) { sizeof(struct ucx1_ep_options), 0, fail_connection,
					  connection };
}

static void take_call(void *arg, struct ucx1_conn_request *request,
		      const struct ucx1_conn_info *info)
{
	for (size_t i = 1; i < CONNECTIONS; i++) {
		struct connection *connection = &connections[i];
		struct ucx1_ep_options options;

		if (connection->name)
			continue;
		options = begin(connection, info->client_id, false);
		if (ucx1_accept(request, worker, &options, &connection->ep))
			connection->name = 0;
		return;
	}
	ucx1_reject(request);
}

static void dial(struct connection *connection)
{
	struct ucx1_dial_options call = { sizeof(call), .client_id = arc4random() + 1ULL };
	struct ucx1_ep_options options;

	/* At most once a second. */
	if (connection->failed_at == time(NULL))
		return;
	options = begin(connection, call.client_id, true);
	if (ucx1_dial(worker, (struct sockaddr *)&there, sizeof(there), &call, &options,
		      &connection->ep))
		connection->name = 0;
}

static void tend(struct connection *connection)
{
	for (size_t slot = 0; !connection->failed_at && slot < WINDOW; slot++) {
		if (!connection->transfers[slot].open)
			start(connection, slot);
	}
	if (connection->failed_at)
		wind_up(connection);
}

static void work_until_the_device_is_lost(void)
{
	int result;

	do {
		if (!connections[0].name)
			dial(&connections[0]);
		for (size_t i = 0; i < CONNECTIONS; i++) {
			if (connections[i].name)
				tend(&connections[i]);
		}
		usleep(PAUSE_MS * 1000);
		while ((result = ucx1_worker_progress(worker)) > 0)
			;
	} while (!result);
}

int main(int argc, char **argv)
{
	struct ucx1_listener *listener;

	if (argc != 3)
		errx(2, "takes a port and the other host's address");
	here.sin_port = htons(strtoul(argv[1], NULL, 10));
	there = here;
	inet_pton(AF_INET, argv[2], &there.sin_addr);

	for (;; sleep(1)) {
		if (ucx1_worker_open(NULL, &worker))
			continue;
		if (!ucx1_listen(worker, (struct sockaddr *)&here, sizeof(here), take_call, NULL,
				 &listener))
			work_until_the_device_is_lost();
		ucx1_worker_close(worker);
		for (size_t i = 0; i < CONNECTIONS; i++) {
			if (has_open_requests(&connections[i]))
				errx(1, "a request has outlived its worker");
			connections[i].name = 0;
			connections[i].ep = NULL;
		}
	}
}
