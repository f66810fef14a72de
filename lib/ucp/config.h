/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's settings, as those of libucx1. */
#ifndef UCX1_UCP_CONFIG_H
#define UCX1_UCP_CONFIG_H

#include "ucp/types.h"

#define LIST_SEPARATORS ", \t"

ucs_status_t config_load(struct ucp_config *config, const char *prefix, const char *filename);

#endif
