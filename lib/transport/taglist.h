/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's list of tagged buffers, and the completions of a worker that frames. */
#ifndef UCX1_TRANSPORT_TAGLIST_H
#define UCX1_TRANSPORT_TAGLIST_H

#include "transport/message.h"

struct tag_entry;

int taglist_create(struct ucx1_worker *worker);
void taglist_destroy(struct ucx1_worker *worker);
bool taglist_has_room(const struct ucx1_worker *worker);
struct tag_entry *taglist_add(struct ucx1_worker *worker, struct ucx1_match match,
			      const struct ucx1_iov *buffer, void *receive);
void taglist_cancel(struct ucx1_worker *worker, struct tag_entry *entry);
void taglist_take_back(struct ucx1_worker *worker, struct tag_entry *entry);
void taglist_complete(struct ucx1_worker *worker, const struct mlx5_cqe64 *cqe);
void taglist_end(struct ucx1_worker *worker, int error);

#endif
