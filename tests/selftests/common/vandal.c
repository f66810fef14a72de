// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <unistd.h>

#include "transport/shm/room.h"
#include "vandal.h"
#include "worker/types.h"

static struct link *link_of(struct ucx1_ep *ep)
{
	return to_conn(ep->conn)->link;
}

bool vandal_is_ready(struct ucx1_ep *ep)
{
	const struct link *link = link_of(ep);

	return link->peer_bell && link->out && SHARED_READ(link->out->attention);
}

void vandal_damage(struct ucx1_ep *ep, enum damage damage)
{
	const uint32_t channel = CHANNEL(UCX1_MATCH_IN_ORDER, 0);
	struct link *link = link_of(ep);

	if (damage == MESSAGE_TOO_LONG)
		room_commit(link, LABEL(0, link->rail->longest_record + 1, 0), 0);
	else if (damage == RELAY_BEYOND_THE_FILE)
		room_commit(link, LABEL(RECORD_RELAY, RING_BYTES, 0), 0);
	else if (damage == UNKNOWN_CONTROL)
		room_commit(link, LABEL(RECORD_CONTROL, 0, channel), CONTROL_CLOSE + 1);
	else if (damage == CONTROL_WITHOUT_CHANNEL)
		room_commit(link, LABEL(RECORD_CONTROL, 0, 0), CONTROL_OPEN);
	else if (damage == TAIL_AHEAD)
		link->in->tail = link->read + 2ULL * RING_LAP;
	else
		link->in->tail = damage == TAIL_BEHIND ? RING_START : link->read + 1;
	vandal_set_bell(ep, UINT64_MAX);
}

void vandal_set_bell(struct ucx1_ep *ep, uint64_t bits)
{
	SHARED_WRITE(*link_of(ep)->peer_bell, bits);
}

void vandal_take_request(struct ucx1_ep *ep)
{
	SHARED_WRITE(link_of(ep)->in->wanted, 0);
}

static int make_file(size_t size, bool sealed)
{
	int fd = memfd_create("vandal", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (ftruncate(fd, (off_t)size) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL | (sealed ? F_SEAL_SHRINK : 0)))
		abort();
	return fd;
}

void vandal_offer(struct ucx1_ep *ep, enum bad_file kind, bool as_bell)
{
	size_t size = kind == UNSEALED ? RING_BYTES : as_bell ? 0 : RING_BYTES - getpagesize();
	int fd = make_file(size, kind != UNSEALED);
	struct link *link = link_of(ep);

	if (as_bell) {
		close(link->rail->bell_fd);
		link->rail->bell_fd = fd;
		return;
	}
	link->ring_fd = fd;
	link->out = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	link->out->tail = RING_START;
	link->head = RING_START;
	link->tail = RING_START;
	link->size = link->rail->least_ring;
	link->touched = link->size;
}
