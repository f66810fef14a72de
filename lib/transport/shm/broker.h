/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UCX1_SHM_BROKER_H
#define UCX1_SHM_BROKER_H

#include "transport/shm/types.h"

extern const struct broker mailbox_broker, socket_broker;

#endif
