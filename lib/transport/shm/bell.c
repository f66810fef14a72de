// SPDX-License-Identifier: BSD-2-Clause
#include <time.h>

#include "transport/shm/bell.h"

/* A worker that has made this many progress calls since it was armed is taken to poll. */
#define POLLING_CALLS 1024
/* Far longer than a store takes to leave a processor. The wake-up for trimming looks again. */
#define SETTLE_NS 10000

OUT_OF_LINE void bell_ring(struct link *link)
{
	uint32_t attention;
	uint64_t bit;

	full_barrier();
	attention = __atomic_load_n(&link->out->attention, __ATOMIC_ACQUIRE);
	if (attention != ATTENTION_BELL && attention != ATTENTION_ASLEEP)
		return;
	if (!link->peer_bell &&
	    __atomic_load_n(link->rail->events, __ATOMIC_RELAXED) != link->rail->events_collected)
		links_collect(link->rail);
	bit = 1ULL << SHARED_READ(link->out->bell_bit) % BELL_BITS;
	if (link->peer_bell && !(SHARED_READ(*link->peer_bell) & bit))
		__atomic_fetch_or(link->peer_bell, bit, __ATOMIC_RELEASE);
	if (attention == ATTENTION_ASLEEP)
		__atomic_compare_exchange_n(&link->out->attention, &attention, ATTENTION_BELL,
					    false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	if (attention == ATTENTION_ASLEEP || !link->peer_bell)
		link->rail->broker->knock(link);
}

/* Progress has found work on a link that is not hot, so the worker is not armed any more. */
void bell_heat(struct link *link)
{
	struct shm_rail *rail = link->rail;

	if (rail->asleep && rail->calls - rail->calls_at_arm < POLLING_CALLS)
		return;
	if (rail->asleep) {
		rail->asleep = false;
		for_each_link(each, rail) {
			if (link_has_ring(each))
				SHARED_WRITE(each->in->attention, ATTENTION_BELL);
		}
	}
	if (rail->hot_count == HOT_LINKS || !link_has_ring(link))
		return;
	rail->hot[rail->hot_count++] = link;
	link->hot = true;
	link->moved_at_review = 0;
	SHARED_WRITE(link->in->attention, ATTENTION_POLLS);
}

/* Cools the links on which nothing has happened since the last call. */
void bell_review(struct shm_rail *rail)
{
	for (uint32_t i = rail->hot_count; i--;) {
		struct link *link = rail->hot[i];

		if (link->moved_at_review == link->read + link->tail)
			link_cool(link);
		link->moved_at_review = link->read + link->tail;
	}
}

static uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void tell_asleep(struct shm_rail *rail)
{
	while (rail->hot_count)
		link_cool(rail->hot[0]);
	for_each_link(link, rail) {
		if (link_has_ring(link) && SHARED_READ(link->in->attention) != ATTENTION_ASLEEP)
			SHARED_WRITE(link->in->attention, ATTENTION_ASLEEP);
	}
	rail->asleep = true;
	rail->calls_at_arm = rail->calls;
	full_barrier();
}

/* The receiver may have taken the request for room that this side had seen already. */
static void renew_request(struct link *link)
{
	if (!link->waits || SHARED_READ(link->out->wanted))
		return;
	SHARED_WRITE(link->out->wanted, 1);
	link->rail->unfenced = true;
	full_barrier();
}

static bool find_work(struct shm_rail *rail)
{
	for_each_link(link, rail) {
		renew_request(link);
		if (link_has_record(link) || link_has_room(link))
			rail->rung |= 1ULL << link->bell_bit;
	}
	return rail->rung;
}

/* It goes by the rings, because any peer could clear the bell. */
int bell_arm(struct rail *base, unsigned int timeout_ms)
{
	struct shm_rail *rail = to_rail(base);

	if (base->lost)
		return rail->broker->arm(rail, timeout_ms);
	if (rail_has_events(rail) || rail->stuck || !list_empty(&rail->ending) || find_work(rail))
		return -EBUSY;
	tell_asleep(rail);
	for (uint64_t end = rail->unfenced ? now_ns() + SETTLE_NS : 0; end && now_ns() < end;) {
		if (find_work(rail))
			return -EBUSY;
	}
	base->group->grown |= rail->unfenced;
	rail->unfenced = false;
	return find_work(rail) ? -EBUSY : rail->broker->arm(rail, timeout_ms);
}
