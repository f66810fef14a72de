// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <sys/mman.h>

#include "dice.h"
#include "ledger.h"

#define PATTERN_STARTS (1 << 20)

struct ledger *ledger;
uint64_t dice;
static uint64_t pattern[(PATTERN_STARTS + LONGEST) / sizeof(uint64_t)];

void *map_shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

struct end *end_add(unsigned int owner, unsigned int peer, enum making making)
{
	unsigned int number = ++ledger->last_end;
	struct life *life = &ledger->lives[owner];
	struct end *end;

	if (number >= ENDS)
		errx(1, "the ledger is full");
	end = &ledger->ends[number];
	end->owner = owner;
	end->peer = peer;
	end->making = making;
	if (end_is_counted(end)) {
		end->ordinal = life->made[peer];
		life->ends[peer][end->ordinal] = number;
		life->made[peer]++;
	}
	return end;
}

unsigned int end_number(const struct end *end)
{
	return end - ledger->ends;
}

bool end_is_counted(const struct end *end)
{
	return end->making == PLAIN || end->making == PAIRED;
}

/* On a busy machine a short timeout may fire at any time, and the count of pairs restarts. */
bool end_is_shaky(const struct end *end)
{
	return ledger->lives[end->owner].peer_timeout || ledger->lives[end->peer].peer_timeout;
}

/* NULL until it is made. Only a guess if the end is both counted and shaky. */
struct end *end_other(const struct end *end)
{
	unsigned int number = end->other;

	if (end_is_counted(end))
		number = ledger->lives[end->peer].ends[end->owner][end->ordinal];
	return number ? &ledger->ends[number] : NULL;
}

bool end_may_pair(const struct end *end, const struct end *with)
{
	if (end_is_counted(end) && end_is_shaky(end))
		return end_is_counted(with) && with->owner == end->peer && with->peer == end->owner;
	return end_other(end) == with;
}

/* Neither a stop, nor a busy peer, nor a cut that the defaults must survive is a cause. */
bool end_may_fail(const struct end *end)
{
	const struct end *other = end_other(end);

	if (end->cancelled || end->rejected || end_is_shaky(end))
		return true;
	if (ledger->phase == QUIT)
		return true;
	if (ledger->lives[end->owner].ending || ledger->lives[end->peer].ending)
		return true;
	return other && (other->closing || other->cancelled || other->error);
}

uint64_t message_name(const struct end *end, const struct message *message)
{
	return NAME_MARK | (uint64_t)end_number(end) << NAME_END_SHIFT | (message - end->messages);
}

/* NULL if no such message was sent. */
struct message *message_find(uint64_t name, struct end **end)
{
	uint64_t number = (name ^ NAME_MARK) >> NAME_END_SHIFT;
	uint16_t sequence = name;

	if (number >= ENDS || sequence >= ledger->ends[number].count)
		return NULL;
	*end = &ledger->ends[number];
	return &(*end)->messages[sequence];
}

void pattern_init(void)
{
	for (size_t i = 0; i < COUNT(pattern); i++)
		pattern[i] = mix(i + 1);
}

/* Slices of one table, because an emulated CPU would spend the run computing bytes. */
const uint8_t *pattern_of(uint64_t name)
{
	return (const uint8_t *)pattern + mix(name ^ ledger->seed) % PATTERN_STARTS;
}
