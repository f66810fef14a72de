/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules that can be judged only once a round has come to rest. */
#ifndef ORACLE_AUDIT_H
#define ORACLE_AUDIT_H

#include <stdbool.h>

/* Whether a confirmed message has yet to be received. */
bool audit_is_owed(void);
/* Once no player is left. */
void audit(void);

#endif
