/* SPDX-License-Identifier: GPL-2.0-only */
/* Host 0 runs the tests, and host 1 their puppets. They talk over the lab's IP link. */
#ifndef SELFTESTS_OTHER_HOST_H
#define SELFTESTS_OTHER_HOST_H

#include <netinet/in.h>

/* Host 1's IPv4 or IPv6 address with this port. Returns its length. */
socklen_t other_host_address(int family, uint16_t port, struct sockaddr_storage *address);
/* On host 0: from here on, puppets start on host 1. */
void other_host_use(void);
/* On host 1: returns when host 0 has finished. */
void other_host_serve(void);

#endif
