// SPDX-License-Identifier: GPL-2.0-only
#include <arpa/inet.h>

#include "lobby.h"

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in) { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
}

static void note_caller(void *arg, struct ucx1_conn_request *request,
			const struct ucx1_conn_info *info)
{
	struct lobby *lobby = arg;

	if (lobby->caller)
		FAIL("a second caller has come");
	lobby->caller = request;
}

struct lobby *lobby_open(struct node *node, uint16_t port)
{
	struct lobby *lobby = zalloc(sizeof(*lobby));
	struct sockaddr_in address = loopback(port);
	socklen_t length = sizeof(address);

	MUST(ucx1_listen(node->worker, (struct sockaddr *)&address, length, note_caller, lobby,
			 &lobby->listener));
	MUST(ucx1_listener_address(lobby->listener, (struct sockaddr *)&address, &length));
	lobby->node = node;
	lobby->port = ntohs(address.sin_port);
	return lobby;
}

struct link *lobby_accept(struct lobby *lobby)
{
	struct link *link = zalloc(sizeof(*link));
	struct ucx1_ep_options options = link_options(link, 0);

	WAIT_FOR(lobby->caller);
	MUST(ucx1_accept(lobby->caller, lobby->node->worker, &options, &link->ep));
	lobby->caller = NULL;
	return link;
}

struct link *dial_loopback(struct node *node, uint16_t port)
{
	struct link *link = zalloc(sizeof(*link));
	struct ucx1_ep_options options = link_options(link, 0);
	struct sockaddr_in address = loopback(port);

	MUST(ucx1_dial(node->worker, (struct sockaddr *)&address, sizeof(address), NULL, &options,
		       &link->ep));
	return link;
}

uint16_t unused_port(struct node *node)
{
	struct lobby *lobby = lobby_open(node, 0);

	MUST(ucx1_listener_close(lobby->listener));
	return lobby->port;
}
