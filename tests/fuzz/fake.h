/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for the module and a DC adapter, so that one whole worker runs on the host. */
#ifndef FUZZ_FAKE_H
#define FUZZ_FAKE_H

#include <stdbool.h>
#include <ucx1.h>

#include "fuzz.h"

#define FAKE_SEGMENT 512
#define FAKE_ENDPOINTS 4 /* their handles count from 1 */

extern bool fake_has_module; /* a fuzzer clears this to get the sockets of shared memory */

struct ucx1_worker *fake_open(const char *transport, bool framed);
/* Tells the worker that the endpoint is paired, or has failed. It need not have made it. */
void fake_announce(uint32_t handle, uint32_t failure);
/* Drops the message if the worker has no buffer. */
void fake_deliver(uint8_t opcode, uint32_t immediate, const void *bytes, size_t length);
/* Carries out what has been posted: a read fills its buffers. A @syndrome fails it instead. */
void fake_complete(uint8_t syndrome);

#endif
