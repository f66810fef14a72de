// SPDX-License-Identifier: GPL-2.0-only
/* A peer that breaks the request layer's protocols loses its endpoint, and harms nothing else. */
#define ONLY_ADAPTERS

#include "common/duo.h"
#include "common/forge.h"
#include "common/transports.h"

/* The formats of lib/proto/wire.h, as little-endian words. An envelope: length, id, shape. */
#define SHAPE(header, kind, flags) ((header) | (uint64_t)(kind) << 32 | (uint64_t)(flags) << 48)
#define ENVELOPE_BYTES 24
#define WINDOW_BYTES 32
#define PULL_BYTES 32
#define CANCELLED (1ULL << 63)

enum {
	AS_TAG,
	AS_ACTIVE,
	AS_STREAM
};

enum {
	SYNC = 1,
	REPLY = 2,
	REMOTE = 4
};

#define FORGED_BYTES 100 /* that a forged message claims to have */
#define FORGED_NUMBER 1 /* of the pair that carries it */
#define ITS_TAG (DUO_TAG + FORGED_NUMBER)

/* What the victim has under way when the message comes. */
enum stage {
	IDLE,
	ASSEMBLING,
	OFFERING,
	SYNCHRONIZING,
	PULLING,
	PULLING_PACKED
};

struct forgery {
	const char *name;
	enum stage state;
	unsigned int id;
	uint64_t header; /* from OFFERING on, the victim's request id is added */
	size_t length;
	uint64_t words[UCX1_SHORT_MAX / 8];
};

/* clang-format off */
static const struct forgery forgeries[] = {
	{ "short envelope", IDLE, FORGED_FIRST, 0, 23 },
	{ "active id out of range", IDLE, FORGED_ACTIVE, UCX1_RECEIVER_IDS, 0 },
	{ "active header missing", IDLE, FORGED_ACTIVE, 8ULL << 32, 7 },
	{ "active header too long", IDLE, FORGED_ACTIVE, 129ULL << 32, 129 },
	{ "active flag unknown", IDLE, FORGED_ACTIVE, (uint64_t)REMOTE << 48, 0 },
	{ "unknown kind", IDLE, FORGED_FIRST, 0, 24, { 0, 0, SHAPE(0, 3, 0) } },
	{ "unknown flag", IDLE, FORGED_FIRST, 0, 24, { 0, 0, SHAPE(0, AS_TAG, 8) } },
	{ "flag of another kind", IDLE, FORGED_FIRST, 0, 24, { 0, 0, SHAPE(0, AS_TAG, REPLY) } },
	{ "tag with a header", IDLE, FORGED_FIRST, 0, 32, { 0, 0, SHAPE(8, AS_TAG, 0) } },
	{ "id out of range", IDLE, FORGED_FIRST, UCX1_RECEIVER_IDS, 24,
	  { 0, 0, SHAPE(0, AS_ACTIVE, 0) } },
	{ "long header", IDLE, FORGED_FIRST, 0, 24 + 129, { 0, 0, SHAPE(129, AS_ACTIVE, 0) } },
	{ "missing header", IDLE, FORGED_FIRST, 0, 31, { 0, 0, SHAPE(8, AS_ACTIVE, 0) } },
	{ "more data than stated", IDLE, FORGED_FIRST, 0, 33, { 8, 0, SHAPE(0, AS_TAG, 0) } },
	{ "huge eager", IDLE, FORGED_FIRST, 0, 24, { MIB(16) + 1, 0, SHAPE(0, AS_TAG, 0) } },
	{ "endless active", IDLE, FORGED_FIRST, 0, 24, { UINT64_MAX, 0, SHAPE(0, AS_ACTIVE, 0) } },
	{ "eager stream", IDLE, FORGED_FIRST, 0, 32, { 8, 0, SHAPE(0, AS_STREAM, 0) } },
	{ "no window", IDLE, FORGED_FIRST, 0, 55, { 9, 1, SHAPE(0, AS_TAG, REMOTE) } },
	{ "window and data", IDLE, FORGED_FIRST, 0, 57, { 9, 1, SHAPE(0, AS_TAG, REMOTE) } },
	{ "empty offer", IDLE, FORGED_FIRST, 0, 56, { 0, 1, SHAPE(0, AS_STREAM, REMOTE) } },
	{ "offer without id", IDLE, FORGED_FIRST, 0, 56, { 9, 0, SHAPE(0, AS_TAG, REMOTE) } },
	{ "bad address", IDLE, FORGED_HELLO, 0, 80 },
	{ "bad lane", IDLE, FORGED_LANE, 0, 80 },
	{ "stray fragment", IDLE, FORGED_MORE, 0, 8 },
	{ "fragment out of place", ASSEMBLING, FORGED_MORE, 9, 8 },
	{ "fragment past the end", ASSEMBLING, FORGED_MORE, 8, FORGED_BYTES - 7 },
	{ "two at once", ASSEMBLING, FORGED_FIRST, 0, 24, { 9, 0, SHAPE(0, AS_TAG, 0) } },
	{ "short pull", OFFERING, FORGED_PULL, 0, PULL_BYTES - 1, { 1, 0, 1 } },
	{ "empty pull", OFFERING, FORGED_PULL, 0, PULL_BYTES, { 1, 0, 0 } },
	{ "pull past the end", OFFERING, FORGED_PULL, 0, PULL_BYTES, { 1, 1, RENDEZVOUS_BYTES } },
	{ "pull that wraps", OFFERING, FORGED_PULL, 0, PULL_BYTES, { 1, UINT64_MAX, 2 } },
	{ "pull of an eager send", SYNCHRONIZING, FORGED_PULL, 0, PULL_BYTES, { 1, 0, 1 } },
	{ "cancelled unasked", OFFERING, FORGED_DONE, CANCELLED },
	{ "short window", PULLING, FORGED_WINDOW, 0, WINDOW_BYTES - 1, { 0, 1 } },
	{ "empty window", PULLING, FORGED_WINDOW, 0, WINDOW_BYTES },
	{ "window unasked", PULLING_PACKED, FORGED_WINDOW, 0, WINDOW_BYTES, { 0, 1 } },
	{ "more data than pulled", PULLING, FORGED_DATA, 0, FORGED_BYTES + 1 },
};

/* clang-format on */

static void send_forgery(struct side *side, struct forgery forgery)
{
	for (size_t i = 0; i < ARRAY_SIZE(forgery.words); i++)
		forgery.words[i] = htole64(forgery.words[i]);
	POST(forge_send(side->ep, forgery.id, forgery.header, forgery.words, forgery.length));
}

/* The start of the last message that was diverted. */
static struct {
	bool heard;
	uint64_t words[6];
} overheard;

static void overhear(void *arg, const struct ucx1_message *message)
{
	for (size_t i = 0; i < ARRAY_SIZE(overheard.words) && 8 * i + 8 <= message->length; i++) {
		memcpy(&overheard.words[i], (const uint8_t *)message->data + 8 * i, 8);
		overheard.words[i] = le64toh(overheard.words[i]);
	}
	overheard.heard = true;
}

/* The first worker forges, and sees the second one's offers and pulls only as words. */
static struct duo open_with_a_forger(const char *settings)
{
	struct duo duo = duo_open("%s", settings);

	forge_divert(duo.from->node->worker, FORGED_FIRST, overhear, NULL);
	forge_divert(duo.from->node->worker, FORGED_PULL, overhear, NULL);
	return duo;
}

/* Brings the victim to @state with @job, and returns the id that it has given the forger. */
static uint64_t set_up(struct duo duo, enum stage state, struct job *job)
{
	struct forgery start = { .id = FORGED_FIRST, .header = ITS_TAG };

	overheard.heard = false;
	if (state == IDLE) {
		side_receive(duo.to, STREAMED, payload_open(UCX1_CONTIGUOUS, 1), job);
		return 0;
	}
	if (state == OFFERING || state == SYNCHRONIZING) {
		job->arg = payload_woven(0, state == OFFERING ? RENDEZVOUS_BYTES : INLINE_BYTES, 1);
		side_send(duo.to, SYNCHRONOUS, job->arg, job);
		WAIT_FOR(overheard.heard);
		return overheard.words[1];
	}

	side_receive(duo.to, TAGGED,
		     payload_guarded(state == PULLING_PACKED ? UCX1_PACKED : 0, FORGED_BYTES), job);
	start.words[0] = FORGED_BYTES;
	start.words[1] = 1;
	start.words[2] = SHAPE(0, AS_TAG, state == ASSEMBLING ? 0 : REMOTE);
	start.length = ENVELOPE_BYTES + (state == ASSEMBLING ? 8 : WINDOW_BYTES);
	send_forgery(duo.from, start);
	if (state == ASSEMBLING)
		return 0;
	WAIT_FOR(overheard.heard);
	return overheard.words[0];
}

static struct duo open_sibling(struct duo duo)
{
	return duo_between(duo.from->node, duo.to->node, FORGED_NUMBER);
}

static void close_pair(struct duo duo)
{
	MUST(ucx1_ep_close(duo.to->ep, UCX1_CANCEL, NULL));
	MUST(ucx1_ep_close(duo.from->ep, UCX1_CANCEL, NULL));
}

TEST_F(on, message_fails_its_endpoint_alone)
{
	struct duo lasting = open_with_a_forger(variant->settings);

	for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++) {
		struct payload *target = payload_open(UCX1_CONTIGUOUS, RENDEZVOUS_BYTES);
		struct job job = {}, send = {}, receive = {};
		struct forgery forgery = forgeries[i];
		struct duo duo = open_sibling(lasting);

		in_case("%s", forgery.name);
		side_send(lasting.from, TAGGED, payload_woven(0, RENDEZVOUS_BYTES, i), &send);
		forgery.header += set_up(duo, forgery.state, &job);
		send_forgery(duo.from, forgery);
		CHECK_EQ(-EPROTO, JOB_AWAIT(&job));
		WAIT_FOR(duo.to->link->errors && duo.from->link->errors);
		CHECK_EQ(-EPROTO, duo.to->link->error);
		close_pair(duo);

		side_receive(lasting.to, TAGGED, target, &receive);
		CHECK_EQ(0, JOB_AWAIT(&receive));
		CHECK_EQ(0, JOB_AWAIT(&send));
		CHECK(payload_holds(target, RENDEZVOUS_BYTES, i));
		CHECK_EQ(0, node_info(duo.to->node).unexpected_messages);
		CHECK_EQ(0, node_info(duo.to->node).unexpected_bytes);
	}
}

TEST_F(on, window_with_a_wrong_key_fails_its_endpoint)
{
	struct duo lasting = open_with_a_forger(variant->settings);
	struct duo duo = open_sibling(lasting);
	struct job job = {};
	struct forgery window = { .id = FORGED_WINDOW, .length = WINDOW_BYTES };

	window.words[0] = 4096;
	window.words[1] = FORGED_BYTES;
	window.words[2] = 0x12345678;

	window.header = set_up(duo, PULLING, &job);
	send_forgery(duo.from, window);
	EXPECT_EQ(-EACCES, JOB_AWAIT(&job));
	duo_exchange(lasting, TAGGED, RENDEZVOUS_BYTES);
}

TEST_F(on, peer_cannot_name_the_requests_of_another)
{
	struct duo other = open_with_a_forger(variant->settings);
	struct duo duo = open_sibling(other);
	struct job send = {}, receive = {};
	uint64_t ids[] = { set_up(duo, OFFERING, &send), set_up(duo, PULLING, &receive), 0,
			   UINT32_MAX, INT64_MAX };

	for (unsigned int id = FORGED_CANCEL; id <= FORGED_IDS; id++) {
		/* The header of a whole active message names no request. */
		for (size_t i = 0; id != FORGED_ACTIVE && i < ARRAY_SIZE(ids); i++) {
			struct forgery forgery = { .id = id, ids[i], FORGED_BYTES };

			send_forgery(other.from, forgery);
			/* The right endpoint, but a generation that has passed. */
			forgery.header ^= 1ULL << 40;
			send_forgery(duo.from, forgery);
		}
	}
	duo_exchange(other, TAGGED, COPIED_BYTES);
	MUST(ep_flush(duo.from->ep));
	settle();
	EXPECT_FALSE(send.ended || receive.ended);

	send_forgery(duo.from, (struct forgery) { .id = FORGED_DONE, ids[0] });
	send_forgery(duo.from, (struct forgery) { .id = FORGED_DATA, ids[1], FORGED_BYTES });
	EXPECT_EQ(0, JOB_AWAIT(&send));
	EXPECT_EQ(0, JOB_AWAIT(&receive));
}

TEST_F(on, sender_without_a_pair_is_ignored)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct node *node = node_open(COMPACT " %s", variant->settings);
	struct side stranger = {
		.ep = link_open(node, &duo.to->node->address, UCX1_EP_ONE_WAY)->ep
	};
	uint64_t dropped = node_info(duo.to->node).dropped;

	WAIT_FOR(ep_info(stranger.ep).state == UCX1_EP_READY);
	for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++)
		send_forgery(&stranger, forgeries[i]);
	WAIT_FOR(node_info(duo.to->node).dropped == dropped + ARRAY_SIZE(forgeries));
	duo_exchange(duo, TAGGED, RENDEZVOUS_BYTES);
	EXPECT_EQ(0, node_info(duo.to->node).unexpected_messages);
}

TEST_F(on, message_with_another_token_is_dropped)
{
	struct duo duo = duo_open("%s", variant->settings);
	uint64_t dropped = node_info(duo.to->node).dropped;

	forge_stamp(duo.from->ep, 1, 0);
	POST(forge_send(duo.from->ep, FORGED_STREAM, 0, "stray", 5));
	WAIT_FOR(node_info(duo.to->node).dropped == dropped + 1);
	EXPECT_EQ(0, ucx1_stream_ready(duo.to->ep));

	forge_stamp(duo.from->ep, -1, -1);
	duo_exchange(duo, STREAMED, INLINE_BYTES);
}

TEST_F(on, message_after_a_gap_ends_the_stream)
{
	struct payload *target = payload_open(UCX1_CONTIGUOUS, INLINE_BYTES);
	struct duo duo = duo_open("%s", variant->settings);
	struct job receive = {};

	POST(forge_send(duo.from->ep, FORGED_STREAM, 0, "a", 1));
	forge_stamp(duo.from->ep, 0, 1);
	POST(forge_send(duo.from->ep, FORGED_STREAM, 0, "c", 1));
	/* Not even the message that was missing is taken after that. */
	forge_stamp(duo.from->ep, 0, -2);
	POST(forge_send(duo.from->ep, FORGED_STREAM, 0, "b", 1));
	WAIT_FOR(duo.to->link->errors);
	EXPECT_EQ(-EPROTO, duo.to->link->error);
	settle();
	stream_receive(duo.to->ep, target, &receive);
	EXPECT_EQ(0, JOB_AWAIT(&receive));
	EXPECT_EQ(1, receive.info.length);
}

TEST_HARNESS_MAIN
