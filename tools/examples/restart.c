// SPDX-License-Identifier: BSD-2-Clause
/*
 * A client and a server that outlive each other. The server answers each line
 * of the client's input in capitals. Kill either one, and start it again.
 *
 *   restart server IPV4-ADDRESS PORT
 *   restart client IPV4-ADDRESS PORT
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucx1.h>
#include <unistd.h>

#define LINE 256
#define QUESTION 0
#define RETRY_US 100000

static struct ucx1_worker *worker;

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", ucx1_last_error());
	return result;
}

static void forget_client(struct ucx1_ep *ep, int error, void *user)
{
	printf("lost a client: %s\n", ucx1_last_error());
	ucx1_ep_close(ep, 0, NULL);
}

static void admit(void *arg, struct ucx1_conn_request *request, const struct ucx1_conn_info *info)
{
	struct ucx1_ep_options options = { .size = sizeof(options), .on_error = forget_client };
	struct ucx1_ep *ep;

	if (ucx1_accept(request, worker, &options, &ep))
		warnx("%s", ucx1_last_error());
}

static void free_answer(struct ucx1_request *request, int status, void *text)
{
	free(text);
}

static void answer(void *arg, struct ucx1_incoming *question)
{
	char *text = question->data && question->reply ? calloc(1, LINE) : NULL;
	struct ucx1_request_options options = { .size = sizeof(options),
						.done = free_answer,
						.user = text };

	if (!text)
		return;
	for (size_t i = 0; i < question->length && i < LINE - 1; i++)
		text[i] = (char)toupper(((const unsigned char *)question->data)[i]);
	/* If this fails, forget_client() hears of it. */
	if (ucx1_stream_send(question->reply, text, LINE, &options, NULL) != UCX1_IN_PROGRESS)
		free(text);
}

static void serve(struct sockaddr_in *address)
{
	socklen_t length = sizeof(*address);
	struct ucx1_listener *listener;

	check(ucx1_am_set_receiver(worker, QUESTION, answer, NULL));
	check(ucx1_listen(worker, (struct sockaddr *)address, length, admit, NULL, &listener));
	check(ucx1_listener_address(listener, (struct sockaddr *)address, &length));
	printf("listening on port %d\n", ntohs(address->sin_port));
	for (;;)
		check(ucx1_worker_wait(worker, NULL, -1));
}

/* Needs no timeout: the requests of an endpoint end when its peer dies. */
static int finish(int result, struct ucx1_request **request)
{
	if (result == UCX1_IN_PROGRESS) {
		result = ucx1_request_wait(*request, -1);
		ucx1_request_release(*request, 0);
	}
	return result;
}

static int ask(struct ucx1_ep *ep, const char *line, char *reply)
{
	struct ucx1_request_options options = { .size = sizeof(options), .flags = UCX1_REPLY };
	struct ucx1_am am = { .id = QUESTION };
	struct ucx1_request *request;
	int error = finish(ucx1_am_send(ep, line, strlen(line), &am, &options, &request), &request);

	if (error)
		return error;
	options.flags = UCX1_WAIT_ALL;
	return finish(ucx1_stream_receive(ep, reply, LINE, &options, &request), &request);
}

static void converse(const struct sockaddr_in *address)
{
	char line[LINE], reply[LINE];
	struct ucx1_ep *ep = NULL;

	while (fgets(line, sizeof(line), stdin)) {
		/* The old server may have had the question, so asking twice must be harmless. */
		for (;;) {
			int error;

			if (!ep)
				check(ucx1_dial(worker, (const struct sockaddr *)address,
						sizeof(*address), NULL, NULL, &ep));
			error = ask(ep, line, reply);
			if (!error)
				break;
			warnx("trying again: %s", strerror(-error));
			ucx1_ep_close(ep, UCX1_CANCEL, NULL);
			ep = NULL;
			usleep(RETRY_US);
		}
		printf("%.*s", LINE, reply);
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	if (argc != 4 || (strcmp(argv[1], "server") != 0 && strcmp(argv[1], "client") != 0) ||
	    inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
		errx(2, "usage: restart server|client IPV4-ADDRESS PORT");
	address.sin_port = htons(strtoul(argv[3], NULL, 10));
	setlinebuf(stdout);

	check(ucx1_worker_open(NULL, &worker));
	if (!strcmp(argv[1], "server"))
		serve(&address);
	else
		converse(&address);
	return check(ucx1_worker_close(worker));
}
