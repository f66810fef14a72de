/* SPDX-License-Identifier: GPL-2.0-only */
/* What the whole run has done, and what it has found. */
#ifndef ORACLE_SCORE_H
#define ORACLE_SCORE_H

#include "ledger.h"

#define DIAGNOSIS_MAX 2048

enum rule {
	RULE_PREFIX,
	RULE_CANCEL,
	RULE_BYTES,
	RULE_CONNECTION,
	RULE_CONFIRMED,
	RULE_CLOSE,
	RULE_CAUSE,
	RULE_ENDING,
	RULES
};

enum deed {
	VERIFIED,
	VERIFIED_TAGGED,
	VERIFIED_ACTIVE,
	VERIFIED_STREAM,
	VERIFIED_RAW,
	VERIFIED_LONG,
	CONFIRMED,
	ENDPOINTS,
	CLOSES,
	CANCELS,
	NAPS,
	KILLS,
	STOPS,
	/* A good run may have none of these. */
	CUTS,
	WORKER_CLOSES,
	WITHDRAWN,
	LATE_READS,
	FAILURES,
	TIMEOUTS,
	DEEDS
};

struct score {
	unsigned int seed, round;
	atomic_uint violations[RULES];
	char first[RULES][DIAGNOSIS_MAX]; /* repeated with the result, where tests/run looks */
	atomic_ulong deeds[DEEDS];
};

extern struct score *score;

void score_init(unsigned int seed);
/* @end and @message say what it is about, and may be NULL. */
void violation(enum rule rule, const struct end *end, const struct message *message,
	       const char *format, ...) __attribute__((format(printf, 4, 5)));
const char *status_name(int status);
bool score_report(bool cuts);

#endif
