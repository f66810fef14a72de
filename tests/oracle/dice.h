/* SPDX-License-Identifier: GPL-2.0-only */
/* Seeded choices. Each process has a sequence of its own. */
#ifndef ORACLE_DICE_H
#define ORACLE_DICE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/clock.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

extern uint64_t dice;

static inline uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
	return value ^ value >> 31;
}

static inline unsigned int below(unsigned int limit)
{
	dice += 0x9e3779b97f4a7c15ULL;
	return mix(dice) % limit;
}

static inline unsigned int between(unsigned int least, unsigned int most)
{
	return least + below(most - least + 1);
}

static inline bool one_in(unsigned int times)
{
	return !below(times);
}

static inline uint64_t now_ms(void)
{
	return now_ns() / NS_PER_MS;
}

#endif
