/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender's side of a ring: room for a record, growing and shrinking. */
#ifndef UCX1_SHM_ROOM_H
#define UCX1_SHM_ROOM_H

#include "transport/shm/bell.h"

bool room_read_tail(struct link *link);
bool room_find(struct link *link, size_t size);
void room_want(struct link *link);
bool room_trim(struct link *link);

static HOT_INLINE struct record *room_next(const struct link *link)
{
	return ring_record(link->out, link->head);
}

/* Hands over the next record, whose data is written. The peer has yet to be notified. */
static HOT_INLINE void room_commit(struct link *link, uint64_t label, uint64_t header)
{
	struct record *record = room_next(link);

	SHARED_WRITE(record->label, label);
	SHARED_WRITE(record->header, header);
	__atomic_store_n(&record->stamp, link->salt_out + link->head, __ATOMIC_RELEASE);
	link->head += record_size(LABEL_LENGTH(label));
}

#endif
