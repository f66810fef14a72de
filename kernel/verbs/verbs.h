/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef UCX1_VERBS_VERBS_H
#define UCX1_VERBS_VERBS_H

#include "core/engine.h"

/* Runs the rings on any InfiniBand or RoCE device, with in-kernel verbs. */
extern const struct ucx1_engine ucx1_verbs_engine;

#endif
