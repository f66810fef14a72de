// SPDX-License-Identifier: GPL-2.0-only
/* Matching and cancelling among so many that the library hashes them. */
#include "common/duo.h"
#include "common/transports.h"

#define CROWD 600
#define MASKS 24 /* more than are hashed */
#define TAG_BITS 0x3f

/* A receive or a message, as the reference sees it. */
struct entry {
	struct ucx1_match match;
	struct ucx1_request *request;
	uint32_t serial; /* of the message that it has got */
	bool taken;
};

static struct entry entries[CROWD];
static unsigned int seed = 1;

static struct ucx1_match draw_match(unsigned int masks)
{
	uint64_t choice = rand_r(&seed) % masks;

	return (struct ucx1_match) { rand_r(&seed) & TAG_BITS,
				     choice ? TAG_BITS - 2 * choice : UINT64_MAX };
}

static bool matches(uint64_t tag, struct ucx1_match match)
{
	return !((tag ^ match.tag) & match.mask);
}

static void send_serial(struct duo duo, uint64_t tag, uint32_t serial)
{
	struct ucx1_request *request = NULL;

	MUST(ucx1_tag_send(duo.from->ep, &serial, sizeof(serial), tag, NULL, &request));
	if (!request)
		return;
	WAIT_FOR(!ucx1_request_status(request));
	MUST(ucx1_request_release(request, 0));
}

static void await_unexpected(struct duo duo, uint64_t count)
{
	WAIT_FOR(node_info(duo.to->node).unexpected_messages == count);
}

TEST_F(on, oldest_of_many_masked_receives_gets_a_message)
{
	struct duo duo = duo_open("%s", variant->settings);

	for (struct entry *entry = entries; entry < entries + CROWD; entry++) {
		entry->match = draw_match(MASKS);
		MUST(ucx1_tag_receive(duo.to->node->worker, &entry->serial, sizeof(entry->serial),
				      entry->match, NULL, &entry->request));
	}
	for (uint32_t serial = 1; serial < CROWD / 2; serial++) {
		struct entry *cancelled = &entries[rand_r(&seed) % CROWD], *owed = entries;
		uint64_t tag = rand_r(&seed) & TAG_BITS;

		MUST(ucx1_request_cancel(cancelled->request));
		cancelled->taken = true;
		while (owed < entries + CROWD && (owed->taken || !matches(tag, owed->match)))
			owed++;
		if (owed == entries + CROWD)
			continue;
		send_serial(duo, tag, serial);
		WAIT_FOR(!ucx1_request_status(owed->request));
		ASSERT_EQ(serial, owed->serial);
		ASSERT_EQ(tag, ucx1_request_result(owed->request).tag);
		owed->taken = true;
	}
}

/* Takes the oldest message that @match fits, if the reference has one. */
static bool takes_what_is_owed(struct duo duo, struct ucx1_match match, uint32_t sent)
{
	struct ucx1_incoming *message;
	uint32_t owed = 0;
	int err = ucx1_tag_probe(duo.to->node->worker, match, true, &message);

	while (owed < sent && (entries[owed].taken || !matches(entries[owed].match.tag, match)))
		owed++;
	CHECK_EQ(owed < sent ? 0 : -ENOMSG, err);
	if (err)
		return false;
	CHECK(!memcmp(message->data, &owed, sizeof(owed)));
	entries[owed].taken = true;
	MUST(ucx1_incoming_release(message));
	return true;
}

TEST_F(on, masked_search_finds_the_oldest_of_many_messages)
{
	struct duo duo = duo_open("%s", variant->settings);
	uint64_t held = 0;

	for (uint32_t sent = 0; sent < CROWD; sent++) {
		/* Those at the front match little, so that every search is long. */
		entries[sent].match.tag = sent < CROWD / 6 ? 0 : rand_r(&seed) & TAG_BITS;
		send_serial(duo, entries[sent].match.tag, sent);
		await_unexpected(duo, ++held);
		if (sent > CROWD / 3)
			held -= takes_what_is_owed(duo, draw_match(8), sent + 1);
	}
	while (takes_what_is_owed(duo, ANY_TAG, CROWD))
		held--;
	EXPECT_EQ(0, held);
}

/* Cancels most sends in a random order, and expects just the others to arrive. */
static void cancel_most(struct duo duo, bool queued)
{
	struct ucx1_request_options options = { sizeof(options), UCX1_SYNC };
	struct ucx1_incoming *message;

	for (uint64_t i = 0; i < CROWD; i++)
		MUST(ucx1_tag_send(duo.from->ep, NULL, 0, i, &options, &entries[i].request));
	if (!queued)
		await_unexpected(duo, CROWD);
	for (int i = 0; i < CROWD; i++) {
		struct entry *entry = &entries[rand_r(&seed) % CROWD];

		MUST(ucx1_request_cancel(entry->request));
		entry->taken = true;
	}
	for (int i = 0; i < CROWD; i++)
		WAIT_FOR(!entries[i].taken ||
			 ucx1_request_status(entries[i].request) == -ECANCELED);
	for (uint64_t i = 0; i < CROWD; i++) {
		if (entries[i].taken)
			continue;
		WAIT_FOR(!ucx1_tag_probe(duo.to->node->worker, ANY_TAG, true, &message));
		CHECK_EQ(i, message->tag);
		MUST(ucx1_incoming_release(message));
		WAIT_FOR(!ucx1_request_status(entries[i].request));
	}
}

TEST_F(on, queued_sends_are_cancelled_in_any_order)
{
	cancel_most(duo_open("%s window=2", variant->settings), true);
}

TEST_F(on, arrived_sends_are_cancelled_in_any_order)
{
	cancel_most(duo_open("%s", variant->settings), false);
}

TEST_HARNESS_MAIN
