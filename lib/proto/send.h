/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender's side of tagged, active and stream messages. */
#ifndef UCX1_PROTO_SEND_H
#define UCX1_PROTO_SEND_H

#include "proto/types.h"

int send_check_id(unsigned int id);
int send_check_am(const struct ucx1_am *am);
void send_receive_done(void *worker, const struct ucx1_message *message);
void send_receive_fetched(struct ucx1_worker *worker, const struct tag_message *message);
void send_receive_pull(void *worker, const struct ucx1_message *message);

#endif
