/* SPDX-License-Identifier: GPL-2.0-only */
/* The addresses of a guest's RoCE ports. Documentation/lab.md lists those that it starts with. */
#ifndef SELFTESTS_GIDS_H
#define SELFTESTS_GIDS_H

#include "scene.h"

#define OWN_IPV4 "198.51.100.1"
#define OWN_IPV6 "2001:db8:1::1"

/* The index of an address in the first port's table, or -1. @version is of RoCE. */
int gid_find(const char *address, int version);
/* Waits for its RoCE v2 entry. */
int gid_await(const char *address);
/* The address that a worker sends from now, and the entry's version. Valid until the next call. */
const char *node_gid(struct node *node, int *version);
/* Gives rdma0 the addresses, routes and MTU that it started with, and nothing on top. */
void gids_restore(void);

#endif
