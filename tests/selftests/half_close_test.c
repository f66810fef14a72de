// SPDX-License-Identifier: GPL-2.0-only
/* Closes that leave something going: sends with UCX1_DETACH, the other end with half closes. */
#include "common/duo.h"
#include "common/scene.h"
#include "common/transports.h"

/* Time for news of a close to arrive. */
#define NEWS_MS 50
#define ASK_ID 7

static void receive_woven(struct side *side, size_t length, uint64_t seed)
{
	struct payload *target = payload_open(UCX1_CONTIGUOUS, length);
	struct job receive = {};

	side_receive(side, TAGGED, target, &receive);
	CHECK_EQ(0, JOB_AWAIT(&receive));
	CHECK(payload_holds(target, length, seed));
}

TEST_F(on, detached_send_outlives_its_endpoint)
{
	for (int i = 0; i < 2 * DATATYPES; i++) {
		size_t length = i % 2 ? RENDEZVOUS_BYTES : INLINE_BYTES;
		struct duo duo = duo_open("%s", variant->settings);
		struct job send = {};

		in_case("%zu bytes, %s", length, datatype_names[i / 2]);
		side_send(duo.from, SYNCHRONOUS, payload_woven(i / 2, length, 1), &send);
		CHECK_EQ(0, close_and_wait(duo.from->ep, UCX1_DETACH));
		progress_for(NEWS_MS);
		CHECK(!send.ended);

		receive_woven(duo.to, length, 1);
		CHECK_EQ(0, JOB_AWAIT(&send));
		CHECK_EQ(-ESHUTDOWN, link_await_error(duo.to->link));
	}
}

TEST_F(on, detached_sends_may_cross)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct job there = {}, back = {};

	side_send(duo.from, TAGGED, payload_woven(UCX1_CONTIGUOUS, RENDEZVOUS_BYTES, 1), &there);
	ASSERT_EQ(0, close_and_wait(duo.from->ep, UCX1_DETACH));
	progress_for(NEWS_MS);
	side_send(duo.to, TAGGED, payload_woven(UCX1_CONTIGUOUS, RENDEZVOUS_BYTES, 2), &back);
	ASSERT_EQ(0, close_and_wait(duo.to->ep, UCX1_DETACH));

	receive_woven(duo.to, RENDEZVOUS_BYTES, 1);
	progress_for(NEWS_MS);
	receive_woven(duo.from, RENDEZVOUS_BYTES, 2);
	EXPECT_EQ(0, JOB_AWAIT(&there));
	EXPECT_EQ(0, JOB_AWAIT(&back));
}

TEST_F(on, half_close_leaves_the_other_end_working)
{
	const unsigned int flags = UCX1_EP_PAIRED | UCX1_EP_HALF_CLOSE;
	struct side from = { .node = node_open(COMPACT " %s", variant->settings) };
	struct side to = { .node = node_open(COMPACT " %s", variant->settings) };
	struct duo duo = { &from, &to };

	from.link = link_open(from.node, &to.node->address, flags);
	from.ep = from.link->ep;
	to.ep = ep_open(to.node, &from.node->address, flags);
	duo_exchange(duo, STREAMED, INLINE_BYTES);
	ASSERT_EQ(0, close_and_wait(to.ep, 0));
	progress_for(NEWS_MS);

	for (int i = 0; i < LENGTHS; i++)
		duo_exchange(duo, TAGGED, each_length[i]);
	EXPECT_EQ(0, from.link->errors);
	EXPECT_EQ(0, close_and_wait(from.ep, 0));
	WAIT_FOR(!endpoints_held(from.node) && !endpoints_held(to.node));
}

TEST_F(on, half_closed_end_that_was_never_used_refuses_a_stream)
{
	const unsigned int flags = UCX1_EP_HALF_CLOSE | UCX1_EP_LAZY;
	struct side from = { .node = node_open(COMPACT " %s", variant->settings) };
	struct node *to = node_open(COMPACT " %s", variant->settings);
	struct job first = {}, second = {};

	ASSERT_EQ(0, close_and_wait(ep_open(to, &from.node->address, flags), 0));
	from.ep = ep_open(from.node, &to->address, flags);
	side_send(&from, STREAMED, payload_open(UCX1_CONTIGUOUS, COPIED_BYTES), &first);
	side_send(&from, STREAMED, payload_open(UCX1_CONTIGUOUS, RENDEZVOUS_BYTES), &second);
	EXPECT_EQ(-ESHUTDOWN, JOB_AWAIT(&second));
	EXPECT_EQ(0, node_info(to).unexpected_bytes);
	EXPECT_EQ(-ESHUTDOWN, close_and_wait(from.ep, 0));
}

static void note_reply(void *reply, struct ucx1_incoming *message)
{
	*(struct ucx1_ep **)reply = message->reply;
}

/* Returns the endpoint on which @to can answer. */
static struct ucx1_ep *ask(struct ucx1_ep *ep, struct node *to)
{
	struct ucx1_request_options options = { .size = sizeof(options), .flags = UCX1_REPLY };
	static struct ucx1_ep *reply;

	reply = NULL;
	MUST(ucx1_am_set_receiver(to->worker, ASK_ID, note_reply, &reply));
	MUST(ucx1_am_send(ep, "", 1, &(struct ucx1_am) { .id = ASK_ID }, &options, NULL));
	WAIT_FOR(reply);
	return reply;
}

TEST_F(on, client_outlives_the_close_of_its_reply_endpoint)
{
	struct node *client = node_open(COMPACT " %s", variant->settings);
	struct node *server = node_open(COMPACT " %s", variant->settings);
	struct link *link = link_open(client, &server->address,
				      UCX1_EP_ONE_WAY | UCX1_EP_HALF_CLOSE);

	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(0, close_and_wait(ask(link->ep, server), 0));
		progress_for(NEWS_MS);
	}
	EXPECT_EQ(0, link->errors);
	EXPECT_EQ(0, close_and_wait(link->ep, 0));
	WAIT_FOR(!endpoints_held(client) && !endpoints_held(server));
}

TEST_F(on, stream_does_not_resume_after_a_close_has_discarded_bytes)
{
	for (int claims = 0; claims < 2; claims++) {
		struct node *client = node_open(COMPACT " %s", variant->settings);
		struct node *server = node_open(COMPACT " %s", variant->settings);
		struct ucx1_ep *ep = ep_open(client, &server->address, UCX1_EP_HALF_CLOSE), *end;
		struct job receive = {};

		in_case("the end comes back %s", claims ? "by a connect" : "for a reply");
		MUST(ucx1_stream_send(ep, "1111", 4, NULL, NULL));
		CHECK_EQ(0, close_and_wait(ask(ep, server), 0));
		end = claims ? ep_open(server, &client->address, 0) : ask(ep, server);
		MUST(ucx1_stream_send(ep, "2222", 4, NULL, NULL));
		CHECK_EQ(0, ep_flush(ep));
		progress_for(NEWS_MS);

		CHECK_EQ(-ECANCELED, ucx1_stream_ready(end));
		stream_receive(end, payload_open(UCX1_CONTIGUOUS, 4), &receive);
		CHECK_EQ(-ECANCELED, JOB_AWAIT(&receive));
	}
}

TEST_HARNESS_MAIN
