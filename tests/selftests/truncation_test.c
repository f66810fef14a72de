// SPDX-License-Identifier: GPL-2.0-only
/* A message that is longer than its buffer. */
#include "common/duo.h"
#include "common/transports.h"

static void overflow(struct duo duo, enum traffic kind, size_t length, struct payload *target,
		     bool unexpected)
{
	static unsigned int seed;
	struct payload *source = payload_woven(seed % 5 % DATATYPES, length, seed + 1);
	struct job send = {}, receive = {};

	seed++;
	in_case("%s, %zu bytes into %zu, %s to %s, %sexpected", kind_names[kind], length,
		target->length, datatype_names[source->type], datatype_names[target->type],
		unexpected ? "un" : "");
	if (!unexpected)
		side_receive(duo.to, kind, target, &receive);
	side_send(duo.from, kind, source, &send);
	if (unexpected) {
		settle();
		side_receive(duo.to, kind, target, &receive);
	}
	CHECK_EQ(-EMSGSIZE, JOB_AWAIT(&receive));
	CHECK_EQ(0, JOB_AWAIT(&send));
	CHECK_EQ(length, receive.info.message_length);
	CHECK_EQ(target->length, receive.info.length);
	CHECK(payload_holds(target, target->length, seed));
	payload_close(source);
}

static void overflow_each(const char *settings,
			  struct payload *(*open)(enum ucx1_datatype type, size_t length))
{
	struct duo duo = duo_open("%s", settings);

	for (int i = 0; i < LENGTHS * DATATYPES * 3; i++) {
		size_t length = each_length[i % LENGTHS];
		size_t rooms[] = { 0, length / 2, length - 1 };
		struct payload *target = open(i % DATATYPES, rooms[i / LENGTHS / DATATYPES]);

		for (enum traffic kind = TAGGED; kind <= ACTIVE; kind++) {
			overflow(duo, kind, length, target, false);
			overflow(duo, kind, length, target, true);
		}
		payload_close(target);
		/* What was cut off must not turn up in the next message. */
		duo_exchange(duo, TAGGED, length);
	}
	CHECK_EQ(0, duo.from->link->errors + duo.to->link->errors);
	CHECK_EQ(0, node_info(duo.to->node).unexpected_bytes);
}

TEST_F(on, stops_at_a_guard_page)
{
	overflow_each(variant->settings, payload_guarded);
}

/* The adapter cares nothing for a page's protection, and a key may cover whole pages. */
TEST_F(on, leaves_the_next_bytes_alone)
{
	overflow_each(variant->settings, payload_open);
}

TEST_HARNESS_MAIN
