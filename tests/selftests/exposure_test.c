// SPDX-License-Identifier: GPL-2.0-only
/* A peer can read exactly the bytes on offer, and none once the send has ended. */
#define ONLY_ADAPTERS

#include "common/duo.h"
#include "common/forge.h"
#include "common/scene.h"
#include "common/transports.h"

#define OFFERED 20001
#define LEAD 4090 /* bytes of the first page that are not on offer */
#define TAG_VALUES 256 /* of a key's low byte */

/* A struct envelope and a struct window of lib/proto/wire.h. */
struct offer {
	uint64_t length, send_id, shape;
	uint64_t address, window_length;
	uint32_t keys[UCX1_RAILS_MAX];
};

/* The receiver plays its part by hand, and so gets to keep the keys. */
struct play {
	struct duo duo;
	struct payload source;
	struct job send;
	struct offer offer;
	bool offered;
};

static void overhear(void *arg, const struct ucx1_message *message)
{
	struct play *play = arg;

	CHECK_EQ(sizeof(play->offer), message->length);
	memcpy(&play->offer, message->data, sizeof(play->offer));
	play->offered = true;
}

static struct play *play_open(struct duo duo)
{
	struct play *play = zalloc(sizeof(*play));

	play->duo = duo;
	play->source.length = OFFERED;
	play->source.bytes = (uint8_t *)map_pages(LEAD + OFFERED + 1) + LEAD;
	weave(play->source.bytes, OFFERED, 1);
	return play;
}

static struct offer make_offer(struct play *play)
{
	forge_divert(play->duo.to->node->worker, FORGED_FIRST, overhear, play);
	play->offered = false;
	play->send = (struct job) { .then = play->send.then, .arg = play->send.arg };
	side_send(play->duo.from, TAGGED, &play->source, &play->send);
	WAIT_FOR(play->offered);
	CHECK_EQ(OFFERED, play->offer.window_length);
	return play->offer;
}

static void say_done(struct play *play)
{
	POST(forge_send(play->duo.to->ep, FORGED_DONE, play->offer.send_id, NULL, 0));
}

/* From a third worker, as a refusal fails the endpoint. Returns the status. */
static int reach(struct play *play, enum traffic kind, uint32_t key, uint64_t address,
		 size_t length)
{
	static struct node *stranger;
	struct payload *copy = payload_open(UCX1_CONTIGUOUS, length);
	struct job job = {};
	struct side *side = zalloc(sizeof(*side));
	int status;

	stranger = stranger ?: node_open(COMPACT " private_memory=yes");
	side->ep = ep_open(stranger, &play->duo.from->node->address, UCX1_EP_ONE_WAY);
	side->remote = (struct ucx1_remote) { address, forge_key(side->ep, address, length, key) };
	side_send(side, kind, copy, &job);
	status = JOB_AWAIT(&job) ?: ep_flush(side->ep);
	if (!status)
		CHECK(!memcmp(copy->bytes, play->source.bytes + (address - play->offer.address),
			      length));
	MUST(ucx1_ep_close(side->ep, UCX1_CANCEL, NULL));
	return status;
}

static int read_first_byte(struct play *play, struct offer offer)
{
	return reach(play, GET, offer.keys[0], offer.address, 1);
}

TEST_F(on, a_peer_reads_the_offer_and_not_a_byte_more)
{
	struct play *play = play_open(duo_open("%s", variant->settings));
	struct offer offer = make_offer(play);
	uint32_t key = offer.keys[0];

	EXPECT_EQ(0, reach(play, GET, key, offer.address, OFFERED));
	EXPECT_EQ(0, reach(play, GET, key, offer.address + OFFERED - 1, 1));
	EXPECT_EQ(-EACCES, reach(play, GET, key, offer.address - 1, 1));
	EXPECT_EQ(-EACCES, reach(play, GET, key, offer.address + OFFERED, 1));
	EXPECT_EQ(-EACCES, reach(play, GET, key, offer.address + 1, OFFERED));
	EXPECT_EQ(-EACCES, reach(play, GET, key, (uintptr_t)play->source.bytes, 1));
	EXPECT_EQ(-EACCES, reach(play, PUT, key, offer.address, 1));
	EXPECT_TRUE(is_woven(play->source.bytes, OFFERED, 1));
}

enum ending {
	RECEIVED,
	TAKEN_BACK,
	SENDER_CANCELS,
	RECEIVER_CANCELS,
	RECEIVER_CLOSES,
	ENDINGS
};

static int end_send(struct play *play, enum ending ending)
{
	if (ending == RECEIVED) {
		say_done(play);
	} else if (ending == TAKEN_BACK) {
		MUST(ucx1_request_cancel(play->send.request));
		play->offer.send_id |= 1ULL << 63;
		say_done(play);
	} else if (ending == RECEIVER_CLOSES) {
		node_close(play->duo.to->node);
	} else {
		MUST(ucx1_ep_close(ending == SENDER_CANCELS ? play->duo.from->ep : play->duo.to->ep,
				   UCX1_CANCEL, NULL));
	}
	return JOB_AWAIT(&play->send);
}

TEST_F(on, the_key_ends_with_the_send_however_that_ends)
{
	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		struct node *from = node_open(COMPACT " %s", variant->settings);
		struct play *play =
			play_open(duo_between(from, node_open(COMPACT " %s", variant->settings),
					      0));
		struct offer offer = make_offer(play);

		in_case("ending %d", ending);
		CHECK_EQ(0, read_first_byte(play, offer));
		CHECK_EQ(ending != RECEIVED, end_send(play, ending) < 0);
		CHECK_EQ(-EACCES, read_first_byte(play, offer));
	}
}

TEST_F_TIMEOUT(on, an_old_key_stays_dead_when_its_number_comes_round, BULK_TIMEOUT_S)
{
	struct play *play = play_open(duo_open("%s", variant->settings));
	struct offer old = make_offer(play), offer;
	int sends = 0;

	do {
		ASSERT_GT(4 * TAG_VALUES, sends++);
		ASSERT_EQ(0, end_send(play, RECEIVED));
		offer = make_offer(play);
	} while (offer.keys[0] != old.keys[0]);
	EXPECT_EQ(0, read_first_byte(play, offer));
	EXPECT_EQ(-EACCES, read_first_byte(play, old));
}

static void count_exposed(struct job *job)
{
	*(uint64_t *)job->arg = lab_count("exposed_bytes");
}

static void check_exposure(struct duo duo, enum traffic kind, enum ucx1_datatype type)
{
	struct payload *source = payload_woven(type, KIB(256) + 1, 1);
	struct payload *target = payload_open(UCX1_CONTIGUOUS, source->length);
	uint64_t before = lab_count("exposed_bytes"), at_end = 0;
	struct job send = { .then = count_exposed, .arg = &at_end }, receive = {};

	in_case("%s, %s", kind_names[kind], datatype_names[type]);
	side_send(duo.from, kind, source, &send);
	MUST(ep_flush(duo.from->ep));
	CHECK(lab_count("exposed_bytes") <= before + source->length);
	if (type == UCX1_CONTIGUOUS)
		CHECK_EQ(before + source->length, lab_count("exposed_bytes"));
	side_receive(duo.to, kind, target, &receive);
	CHECK_EQ(0, JOB_AWAIT(&receive));
	CHECK_EQ(0, JOB_AWAIT(&send));
	CHECK(payload_holds(target, source->length, 1));
	CHECK_EQ(before, at_end);
}

TEST_F(on, the_adapter_exposes_only_what_is_on_offer)
{
	struct duo duo;

	NEED_LAB("count exposed bytes");
	duo = duo_open("%s", variant->settings);
	for (int i = 0; i < MESSAGE_KINDS * DATATYPES; i++)
		check_exposure(duo, i / DATATYPES, i % DATATYPES);
	/* On hardware a bind or a revoke may well outlast the call that posts it. */
	lab_knob("completion_delay_us", 2000);
	for (int i = 0; i < MESSAGE_KINDS * DATATYPES; i++)
		check_exposure(duo, i / DATATYPES, i % DATATYPES);
}

TEST_F(on, a_failed_send_ends_after_its_revoke_and_before_its_close)
{
	struct ucx1_completion closed = {};
	uint64_t before, at_end = 0;
	struct play *play;

	NEED_LAB("hold WQEs back");
	NEED_DOORBELL();
	play = play_open(duo_open("%s rc_threshold=1m", variant->settings));
	before = lab_count("exposed_bytes");
	play->send = (struct job) { .then = count_exposed, .arg = &at_end };
	make_offer(play);
	settle();
	lab_knob("pause", 1);
	EXPECT_EQ(UCX1_IN_PROGRESS, ucx1_ep_close(play->duo.from->ep, UCX1_CANCEL, &closed));
	settle();
	EXPECT_FALSE(play->send.ended);
	EXPECT_EQ(1, closed.count);
	lab_knob("pause", 0);
	EXPECT_EQ(0, await(&closed));
	EXPECT_TRUE(play->send.ended);
	EXPECT_EQ(before, at_end);
}

TEST_F(on, a_worker_closes_while_binds_and_revokes_are_under_way)
{
	struct job sends[40] = {};
	struct play *play;
	uint64_t before;

	NEED_LAB("make completions late");
	NEED_DOORBELL();
	before = lab_count("exposed_bytes");
	play = play_open(duo_open("%s rc_threshold=1m", variant->settings));
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++) {
		if (i == ARRAY_SIZE(sends) - 1) {
			MUST(ep_flush(play->duo.from->ep));
			lab_knob("pause", 1);
		}
		tag_send(play->duo.from->ep, &play->source, i, &sends[i]);
	}
	MUST(ucx1_ep_flush(play->duo.from->ep, UCX1_CANCEL, NULL));
	settle();
	node_close(play->duo.from->node);
	lab_knob("pause", 0);
	node_close(play->duo.to->node);
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
		EXPECT_EQ(-ECANCELED, sends[i].status);
	EXPECT_EQ(before, lab_count("exposed_bytes"));
}

TEST_F(on, offers_cost_no_firmware_command)
{
	uint64_t commands = 0;
	struct duo duo;
	uint8_t *bytes;

	NEED_LAB("count commands");
	duo = duo_open("%s rc_threshold=1m", variant->settings);
	bytes = map_pages(2UL * OFFERED);
	memset(bytes, 1, 2UL * OFFERED);
	for (int i = 0; i < 200 + TAG_VALUES; i++) {
		if (i == 200)
			commands = quiet_commands();
		duo_carry(duo, bytes + i, bytes + OFFERED, OFFERED - i);
	}
	EXPECT_EQ(commands, lab_count("commands"));
	EXPECT_EQ(0, node_info(duo.from->node).am_copy);
}

/* The sender may make no progress while it computes. */
TEST_F(on, an_offer_leaves_within_its_call)
{
	struct duo duo = duo_open("%s rc_threshold=1m", variant->settings);
	struct job sends[4] = {};

	duo_exchange(duo, TAGGED, RENDEZVOUS_BYTES);
	for (int i = 0; i < 200; i++)
		duo_exchange(duo, TAGGED, INLINE_BYTES);
	settle();
	duo.from->node->stopped = true;
	for (size_t i = 0; i < 4; i++)
		tag_send(duo.from->ep, payload_woven(UCX1_CONTIGUOUS, OFFERED, i), i, &sends[i]);
	for (size_t i = 0; i < 4; i++) {
		struct payload *target = payload_open(UCX1_CONTIGUOUS, OFFERED);
		struct job receive = {};

		tag_receive(duo.to->node, target, EXACTLY(i), &receive);
		EXPECT_EQ(0, JOB_AWAIT(&receive));
		EXPECT_TRUE(payload_holds(target, OFFERED, i));
	}
	duo.from->node->stopped = false;
	EXPECT_EQ(0, JOB_AWAIT(&sends[3]));
}

TEST_F(on, a_send_to_a_dead_peer_waits_for_no_other)
{
	struct duo lasting = duo_open("%s", variant->settings);
	struct duo dying = duo_between(lasting.from->node,
				       node_open(COMPACT " %s", variant->settings), 1);
	struct payload *source = payload_woven(UCX1_CONTIGUOUS, OFFERED, 1);
	struct payload *target = payload_open(UCX1_CONTIGUOUS, OFFERED);
	struct job good = {}, bad = {}, receive = {};

	side_send(lasting.from, TAGGED, source, &good);
	side_send(dying.from, TAGGED, source, &bad);
	WAIT_FOR(node_info(lasting.to->node).unexpected_messages);
	EXPECT_EQ(1, node_info(lasting.from->node).cache_entries);
	node_close(dying.to->node);
	WAIT_FOR(dying.from->link->errors);
	EXPECT_TRUE(bad.ended);
	EXPECT_EQ(-ESHUTDOWN, bad.status);

	side_receive(lasting.to, TAGGED, target, &receive);
	EXPECT_EQ(0, JOB_AWAIT(&receive));
	EXPECT_TRUE(payload_holds(target, OFFERED, 1));
	EXPECT_EQ(0, JOB_AWAIT(&good));
}

TEST_HARNESS_MAIN
