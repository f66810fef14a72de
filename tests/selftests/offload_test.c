// SPDX-License-Identifier: GPL-2.0-only
/* Tag matching in the adapter. The other tests of tags run with it too, in a group of their own. */
#define ONLY_ADAPTERS

#include "common/duo.h"
#include "common/raw.h"
#include "common/transports.h"

#define OFFLOAD "tag_offload=on tag_key=0x5eed"
#define BYTES RENDEZVOUS_BYTES
#define NEED_MATCHING() NEED(device_has(UCX1_CAP_TAG_DC), "tag matching in the adapter")

static struct duo open_matching(const char *settings, const char *more)
{
	struct duo duo = duo_open(OFFLOAD " %s %s", settings, more);

	/* Now the two have greeted. */
	duo_exchange(duo, SYNCHRONOUS, 1);
	settle();
	return duo;
}

static uint64_t offloaded(struct duo duo)
{
	return node_info(duo.to->node).tags_offloaded;
}

static uint64_t matched(struct duo duo)
{
	return node_info(duo.to->node).tags_matched;
}

struct receive {
	struct payload *payload;
	struct job job;
};

static struct receive *post(struct duo duo, size_t room, struct ucx1_match match)
{
	struct receive *receive = zalloc(sizeof(*receive));

	receive->payload = payload_open(UCX1_CONTIGUOUS, room);
	tag_receive(duo.to->node, receive->payload, match, &receive->job);
	return receive;
}

static struct job *send_woven(struct duo duo, size_t length, uint64_t tag, uint64_t seed)
{
	struct job *job = zalloc(sizeof(*job));

	tag_send(duo.from->ep, payload_woven(UCX1_CONTIGUOUS, length, seed), tag, job);
	return job;
}

static void expect(struct receive *receive, size_t length, uint64_t seed)
{
	CHECK_EQ(0, JOB_AWAIT(&receive->job));
	CHECK_EQ(length, receive->job.info.length);
	CHECK(payload_holds(receive->payload, length, seed));
}

TEST_F(on, it_is_off_by_default)
{
	struct duo duo = duo_open("%s", variant->settings);

	NEED(!offloads_tags(), "the default settings");
	duo_exchange(duo, TAGGED, BYTES);
	EXPECT_EQ(0, node_info(duo.to->node).tag_entries + offloaded(duo));
}

TEST_F(on, every_kind_of_traffic_works_with_it_whatever_the_adapter)
{
	struct duo duo = open_matching(variant->settings, "window=4");

	for (enum traffic kind = 0; kind < MESSAGE_KINDS; kind++) {
		for (size_t i = 0; i < LENGTHS; i++)
			duo_exchange(duo, kind, each_length[i]);
	}
	EXPECT_EQ(device_has(UCX1_CAP_TAG_DC), matched(duo) > 0);
	if (strstr(variant->settings, "auto") && device_has(UCX1_CAP_DC))
		EXPECT_EQ(UCX1_TRANSPORT_DC, ep_info(duo.from->ep).transport);
}

TEST_F(on, adapter_matches_every_form_of_send)
{
	const size_t lengths[] = {
		0, 1, 32, 64, 65, COPIED_BYTES, ZCOPY_BYTES, SEGMENT - 16, SEGMENT - 15, BYTES
	};
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "");
	for (unsigned int form = 0; form < 2 * DATATYPES; form++) {
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			struct payload *source = payload_woven(form / 2, lengths[i], i);
			struct job send = { .flags = form & 1 ? UCX1_SYNC : 0 };
			struct receive *receive = post(duo, BYTES, (struct ucx1_match) { 5, 0xff });
			uint64_t before = matched(duo);

			in_case("form %u, %zu bytes", form, lengths[i]);
			settle();
			tag_send(duo.from->ep, source, DUO_TAG << 8 | 5, &send);
			expect(receive, lengths[i], i);
			CHECK_EQ(DUO_TAG << 8 | 5, receive->job.info.tag);
			CHECK_EQ(0, JOB_AWAIT(&send));
			CHECK_EQ(before + 1, matched(duo));
		}
	}
}

TEST_F(on, large_message_lands_while_the_receiver_makes_no_progress)
{
	uint64_t before = in_lab() ? lab_count("tag_rendezvous") : 0;
	struct receive *receive;
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "");
	receive = post(duo, MIB(1), EXACTLY(1));
	settle();
	duo.to->node->stopped = true;
	EXPECT_EQ(0, JOB_AWAIT(send_woven(duo, MIB(1), 1, 7)));
	EXPECT_TRUE(payload_holds(receive->payload, MIB(1), 7));
	EXPECT_FALSE(receive->job.ended);

	duo.to->node->stopped = false;
	expect(receive, MIB(1), 7);
	EXPECT_EQ(0, node_info(duo.to->node).get_zcopy);
	if (in_lab())
		EXPECT_EQ(before + 1, lab_count("tag_rendezvous"));
}

TEST_F(on, message_too_long_for_its_entry_is_truncated_by_software)
{
	struct receive *receive;
	struct job *send;
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "");
	receive = post(duo, SEGMENT, EXACTLY(1));
	settle();
	send = send_woven(duo, BYTES, 1, 3);
	EXPECT_EQ(-EMSGSIZE, JOB_AWAIT(&receive->job));
	EXPECT_EQ(BYTES, receive->job.info.message_length);
	EXPECT_TRUE(payload_holds(receive->payload, SEGMENT, 3));
	EXPECT_EQ(0, JOB_AWAIT(send));
	EXPECT_EQ(1, matched(duo));
}

/* The first message is in the receiver's CQ, unseen, when both receives are posted. */
TEST_F(on, receive_that_races_with_its_message_keeps_the_order)
{
	struct receive *receives[3];
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "");
	duo.to->node->stopped = true;
	send_woven(duo, COPIED_BYTES, 1, 0);
	EXPECT_EQ(0, ep_flush(duo.from->ep));
	for (int i = 0; i < 3; i++)
		receives[i] = post(duo, BYTES, EXACTLY(1));
	send_woven(duo, COPIED_BYTES, 1, 1);
	EXPECT_EQ(0, ep_flush(duo.from->ep));

	duo.to->node->stopped = false;
	expect(receives[0], COPIED_BYTES, 0);
	expect(receives[1], COPIED_BYTES, 1);
	EXPECT_EQ(0, matched(duo));
	/* The adapter has been brought into step, and uses the entry that is left. */
	progress_for(20);
	send_woven(duo, COPIED_BYTES, 1, 2);
	expect(receives[2], COPIED_BYTES, 2);
	EXPECT_EQ(1, matched(duo));
}

TEST_F(on, entry_posted_out_of_step_is_put_to_use)
{
	struct receive *receive;
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "");
	duo.to->node->stopped = true;
	send_woven(duo, 1, 2, 0);
	EXPECT_EQ(0, ep_flush(duo.from->ep));
	receive = post(duo, BYTES, EXACTLY(1));
	duo.to->node->stopped = false;
	progress_for(20);
	send_woven(duo, BYTES, 1, 1);
	expect(receive, BYTES, 1);
	EXPECT_EQ(1, matched(duo));
}

TEST_F(on, receive_that_software_holds_is_not_overtaken)
{
	const struct ucx1_match cases[][2] = { { ANY_TAG, EXACTLY(1) },
					       { EXACTLY(1), ANY_TAG },
					       { EXACTLY(1), EXACTLY(1) } };
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct receive *small = post(duo, 8, cases[i][0]);
		struct receive *large = post(duo, BYTES, cases[i][1]);

		in_case("%zu", i);
		settle();
		send_woven(duo, 8, 1, 1);
		send_woven(duo, 8, 1, 2);
		expect(small, 8, 1);
		expect(large, 8, 2);
	}
	EXPECT_EQ(0, offloaded(duo));
	post(duo, 8, EXACTLY(1));
	post(duo, BYTES, EXACTLY(2));
	EXPECT_EQ(1, offloaded(duo));
}

TEST_F(on, full_list_leaves_the_rest_to_software)
{
	struct receive *receives[10];
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "tag_entries=4");
	for (int round = 1; round <= 3; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(receives); i++)
			receives[i] = post(duo, BYTES, i & 1 ? ANY_TAG : EXACTLY(1));
		EXPECT_EQ(3 * round, offloaded(duo));
		for (size_t i = 0; i < ARRAY_SIZE(receives); i++)
			send_woven(duo, each_length[i % LENGTHS], 1, i);
		for (size_t i = 0; i < ARRAY_SIZE(receives); i++)
			expect(receives[i], each_length[i % LENGTHS], i);
		settle();
	}
}

TEST_F(on, cancel_wins_or_loses_against_a_message)
{
	struct receive *receive;
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "tag_entries=2");
	for (int i = 0; i < 4; i++) {
		receive = post(duo, BYTES, EXACTLY(1));
		MUST(ucx1_request_cancel(receive->job.request));
		EXPECT_EQ(-ECANCELED, JOB_AWAIT(&receive->job));
	}

	receive = post(duo, BYTES, EXACTLY(1));
	settle();
	duo.to->node->stopped = true;
	EXPECT_EQ(0, JOB_AWAIT(send_woven(duo, BYTES, 1, 1)));
	MUST(ucx1_request_cancel(receive->job.request));
	duo.to->node->stopped = false;
	expect(receive, BYTES, 1);

	settle();
	receive = post(duo, BYTES, EXACTLY(1));
	EXPECT_EQ(6, offloaded(duo));
	node_close(duo.to->node);
	EXPECT_TRUE(receive->job.ended);
	EXPECT_EQ(-ECANCELED, receive->job.status);
}

TEST_F(on, receive_ends_if_its_sender_goes_during_the_rendezvous)
{
	struct receive *receive;
	struct duo duo;

	NEED_MATCHING();
	NEED_LAB("slow the fabric");
	duo = open_matching(variant->settings, "ack_timeout=300ms retries=1");
	receive = post(duo, MIB(1), EXACTLY(1));
	settle();
	lab_knob("delay_us", 100000);
	send_woven(duo, MIB(1), 1, 1);
	WAIT_FOR(matched(duo));
	node_close(duo.from->node);
	lab_restore();
	EXPECT_EQ(-ECONNRESET, JOB_AWAIT(&receive->job));
}

/* Nothing waits for anything here, so posts and arrivals cross in every way. */
TEST_F(on, racing_posts_get_their_messages_in_order)
{
	enum {
		COUNT = 600,
		TAGS = 3
	};
	static struct receive *receives[COUNT];
	unsigned int sent = 0, posted = 0;
	struct duo duo;

	NEED_MATCHING();
	duo = open_matching(variant->settings, "tag_entries=8");
	srandom(1);
	while (sent < COUNT || posted < COUNT) {
		if (sent < COUNT && random() % 12 >= 6 + (int)(sent - posted)) {
			send_woven(duo, each_length[sent % LENGTHS] / 4, sent % TAGS, sent);
			sent++;
		} else if (posted < COUNT) {
			size_t room = random() % 8 ? BYTES : each_length[posted % LENGTHS] / 4;

			receives[posted] = post(duo, room,
						random() % 3 ? EXACTLY(posted % TAGS) : ANY_TAG);
			posted++;
		}
		if (!(random() % 3))
			progress_all();
	}
	for (unsigned int i = 0; i < COUNT; i++)
		expect(receives[i], each_length[i % LENGTHS] / 4, i);
	TH_LOG("%lu offloaded, %lu matched", offloaded(duo), matched(duo));
	EXPECT_LT(0, matched(duo));
	EXPECT_LT(matched(duo), offloaded(duo));
}

TEST_F(on, peer_that_cannot_fetch_gets_a_rendezvous_in_software)
{
	static const char *const peers[] = { "receive_buffers=32", "tag_key=7" };

	NEED_MATCHING();
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		struct node *to = node_open(COMPACT " " OFFLOAD " %s", variant->settings);
		struct duo duo = duo_between(node_open(COMPACT " " OFFLOAD " %s %s",
						       variant->settings, peers[i]),
					     to, 0);
		struct receive *receive = post(duo, BYTES, EXACTLY(1));

		settle();
		send_woven(duo, BYTES, 1, 1);
		expect(receive, BYTES, 1);
		EXPECT_EQ(1, matched(duo));
		EXPECT_EQ(!i || !strstr(variant->settings, "=rc"), node_info(to).get_zcopy);
	}
}

static int connect_error(const char *here, const char *there)
{
	struct node *from = node_open(COMPACT " %s", here), *to = node_open(COMPACT " %s", there);
	struct ucx1_ep *ep;

	return ucx1_connect(from->worker, to->address.bytes, to->address.length, NULL, &ep);
}

TEST(sides_must_agree)
{
	EXPECT_EQ(-EHOSTUNREACH, connect_error(OFFLOAD, "tag_offload=off"));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "tag_offload is on here and off"));
	EXPECT_EQ(-EHOSTUNREACH, connect_error("tag_offload=off", OFFLOAD));
	if (device_has(UCX1_CAP_TAG_DC)) {
		EXPECT_EQ(-EHOSTUNREACH, connect_error(OFFLOAD, OFFLOAD " transport=rc"));
		EXPECT_EQ(-EHOSTUNREACH, connect_error(OFFLOAD " transport=rc", OFFLOAD));
		EXPECT_TRUE(MENTIONS(ucx1_last_error(), "same transport"));
	}
	fixture_end();
}

TEST(no_dc_target_without_a_key_of_the_jobs_own)
{
	struct node *a = node_open(COMPACT " tag_offload=on");
	struct ucx1_options options;
	struct ucx1_worker *worker;
	long targets = in_lab() ? census_of("objects.dct") : 0;
	struct node *b = node_open(COMPACT " tag_offload=on");

	EXPECT_EQ(UCX1_TRANSPORT_RC, ep_info(ep_open(a, &b->address, 0)).transport);
	if (in_lab())
		EXPECT_EQ(targets, census_of("objects.dct"));

	options_parse(&options, "tag_offload=on transport=dc");
	EXPECT_EQ(-EINVAL, ucx1_worker_open(&options, &worker));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "tag_key"));
	fixture_end();
}

TEST(module_checks_what_is_asked_of_it)
{
	struct ucx1_ioc_create_queue queue = {};
	struct raw *raw;

	scene_begin();
	EXPECT_EQ(-EOPNOTSUPP, CALL(raw_open(), CREATE_TAG_QUEUE, &queue));
	raw = raw_blank();
	raw->open.receive_entries = 64;
	raw->open.tag_entries = 3;
	EXPECT_EQ(-EINVAL, CALL(raw, OPEN, &raw->open));
	raw->open.tag_entries = 4;
	if (device_has(UCX1_CAP_TAG_DC)) {
		raw_finish(raw);
		EXPECT_EQ(0, CALL(raw, CREATE_TAG_QUEUE, &queue));
		EXPECT_EQ(-ENOENT, CALL_ON(raw, RESET_DCI, queue.out_queue.id));
		EXPECT_EQ(-EEXIST, CALL(raw, CREATE_TAG_QUEUE, &queue));
	} else {
		EXPECT_EQ(-EOPNOTSUPP, CALL(raw, OPEN, &raw->open));
	}
	raw_end();
}

TEST_HARNESS_MAIN
