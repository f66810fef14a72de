/* SPDX-License-Identifier: GPL-2.0-only */
/* A round: fresh players, some seconds of upsets, a winding down and an audit. */
#ifndef ORACLE_ROUND_H
#define ORACLE_ROUND_H

#include <stdbool.h>

#include "lab.h"

struct setup {
	struct lab *lab; /* NULL where the link cannot be cut */
	bool has_dc;
	bool local; /* all traffic goes through shared memory */
	bool long_upsets; /* there is time for stops and cuts of many seconds */
	unsigned int patience_ms; /* for each thing that must end */
};

/* Rounds take turns. */
enum weather {
	CALM, /* no cuts */
	HARSH, /* some workers have a short peer_timeout, and the cut fails their endpoints */
	ROUGH, /* a cut that everything must survive */
	WEATHERS
};

void run_round(const struct setup *setup, enum weather weather);

#endif
