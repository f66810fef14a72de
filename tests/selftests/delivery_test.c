// SPDX-License-Identifier: GPL-2.0-only
/* What is confirmed arrives, in order and at the right end, whatever the receiver closes. */
#include "common/duo.h"
#include "common/puppet.h"
#include "common/scene.h"
#include "common/transports.h"

/* Time for news that must do no harm to arrive. */
#define NEWS_MS 50

/* A handle with few bits for its generation comes round after a multiple of this. */
#define GENERATIONS 16

static void outlive_a_client(const char *settings, unsigned int flags, unsigned int reconnects)
{
	struct duo dropped = duo_open("%s", settings);
	struct node *server = dropped.to->node, *other = node_open(COMPACT " %s", settings);

	duo_exchange(dropped, STREAMED, INLINE_BYTES);
	settle();
	/* It makes no progress, so it never hears of the close. */
	dropped.from->node->stopped = true;
	CHECK_EQ(0, close_and_wait(dropped.to->ep, flags));

	for (unsigned int i = 1; i <= reconnects; i++) {
		struct duo duo = duo_between(other, server, 1);

		in_case("close with flags %u, connection %u after it", flags, i);
		duo_exchange(duo, STREAMED, INLINE_BYTES);
		if (i == 1 || i % GENERATIONS == 0) {
			ucx1_stream_send(dropped.from->ep, "stray", 5, NULL, NULL);
			progress_for(10);
			CHECK_EQ(0, ucx1_stream_ready(duo.to->ep));
			duo_exchange(duo, STREAMED, COPIED_BYTES);
		}
		CHECK_EQ(0, duo.to->link->errors);
		CHECK_EQ(0, close_and_wait(duo.to->ep, flags));
		close_and_wait(duo.from->ep, UCX1_CANCEL);
	}
}

TEST_F_TIMEOUT(on, bytes_never_reach_a_later_connection, 120)
{
	/* Only DC has no connection that ends with the endpoint, and it reconnects cheaply. */
	bool on_dc = !strcmp(variant->settings, "transport=dc");

	outlive_a_client(variant->settings, 0, GENERATIONS);
	outlive_a_client(variant->settings, UCX1_CANCEL, on_dc ? 256 : 2 * GENERATIONS);
}

/* Messages of one tag, so that a gap would put a later one into an earlier receive. */
static const size_t train_lengths[] = { FRAGMENTED_BYTES, INLINE_BYTES, ZCOPY_BYTES,
					FRAGMENTED_BYTES / 2, COPIED_BYTES };

#define TRAIN ARRAY_SIZE(train_lengths)

struct train {
	struct duo duo;
	struct payload *targets[TRAIN];
	struct job sends[TRAIN], receives[TRAIN];
};

static struct train *train_open(const char *settings)
{
	struct train *train = zalloc(sizeof(*train));

	/* The whole train fits the first allowance. */
	train->duo = duo_open("%s unexpected_limit=64m", settings);
	duo_exchange(train->duo, TAGGED, FRAGMENTED_BYTES);
	settle();
	return train;
}

static void train_send(struct train *train)
{
	for (size_t i = 0; i < TRAIN; i++)
		side_send(train->duo.from, TAGGED,
			  payload_woven(UCX1_CONTIGUOUS, train_lengths[i], i), &train->sends[i]);
}

static void train_receive(struct train *train)
{
	for (size_t i = 0; i < TRAIN; i++) {
		train->targets[i] = payload_open(UCX1_CONTIGUOUS, FRAGMENTED_BYTES);
		side_receive(train->duo.to, TAGGED, train->targets[i], &train->receives[i]);
	}
}

/* The first @confirmed messages must arrive whole, and no other may overtake one. */
static void train_check(struct train *train, size_t confirmed)
{
	for (size_t i = 0; i < confirmed; i++)
		CHECK_EQ(0, JOB_AWAIT(&train->receives[i]));
	progress_for(NEWS_MS);
	for (size_t i = 0; i < TRAIN; i++) {
		struct job *receive = &train->receives[i];

		if (!receive->ended)
			continue;
		CHECK(!i || train->receives[i - 1].ended);
		CHECK_EQ(train_lengths[i], receive->info.message_length);
		CHECK(receive->status || payload_holds(train->targets[i], train_lengths[i], i));
	}
}

static void cancel_end(struct ucx1_ep *ep, bool closes)
{
	MUST(closes ? ucx1_ep_close(ep, UCX1_CANCEL, NULL) : ucx1_ep_flush(ep, UCX1_CANCEL, NULL));
}

TEST_F(on, sends_to_a_cancelled_end_leave_no_gap)
{
	for (int closes = 0; closes < 2; closes++) {
		struct train *train = train_open(variant->settings);
		size_t sent = 0;
		int flushed;

		in_case("closes %d", closes);
		train_receive(train);
		train->duo.from->node->stopped = true;
		cancel_end(train->duo.to->ep, closes);
		progress_for(NEWS_MS);
		train_send(train);
		train->duo.from->node->stopped = false;
		flushed = ep_flush(train->duo.from->ep);
		while (sent < TRAIN && !JOB_AWAIT(&train->sends[sent]))
			sent++;
		train_check(train, flushed ? 0 : sent);
	}
}

TEST_F(on, confirmed_messages_outlast_a_cancelled_end)
{
	for (int i = 0; i < 4; i++) {
		struct train *train = train_open(variant->settings);
		bool closes = i & 1, expected = i & 2;

		in_case("closes %d, expected %d", closes, expected);
		if (expected)
			train_receive(train);
		train->duo.to->node->stopped = true;
		train_send(train);
		CHECK_EQ(0, ep_flush(train->duo.from->ep));
		for (size_t j = 0; j < TRAIN; j++)
			CHECK_EQ(0, JOB_AWAIT(&train->sends[j]));

		cancel_end(train->duo.to->ep, closes);
		train->duo.to->node->stopped = false;
		if (!expected) {
			progress_for(NEWS_MS);
			train_receive(train);
		}
		train_check(train, TRAIN);
	}
}

static const struct parcel {
	enum traffic kind;
	size_t length;
	bool waits; /* for its receive */
} parcels[] = {
	{ TAGGED, INLINE_BYTES },
	{ TAGGED, FRAGMENTED_BYTES },
	{ ACTIVE, FRAGMENTED_BYTES },
	{ TAGGED, RENDEZVOUS_BYTES, true },
	{ ACTIVE, RENDEZVOUS_BYTES, true },
	{ SYNCHRONOUS, FRAGMENTED_BYTES, true },
	{ SYNCHRONOUS, INLINE_BYTES, true },
};

static void receive_after_closing(const char *settings, bool looks_first)
{
	struct job sends[ARRAY_SIZE(parcels)] = {}, receive = {};
	/* All of them fit the first allowance. */
	struct duo duo = duo_open("%s unexpected_limit=64m", settings);

	in_case("flushing");
	duo.to->node->stopped = !looks_first;
	for (size_t i = 0; i < ARRAY_SIZE(parcels); i++)
		side_send(duo.from, parcels[i].kind,
			  payload_woven(UCX1_CONTIGUOUS, parcels[i].length, i), &sends[i]);
	CHECK_EQ(0, ep_flush(duo.from->ep));
	progress_for(NEWS_MS);
	duo.to->node->stopped = false;
	CHECK_EQ(0, close_and_wait(duo.to->ep, 0));
	progress_for(NEWS_MS);

	for (size_t i = 0; i < ARRAY_SIZE(parcels); i++) {
		struct payload *target = payload_open(UCX1_CONTIGUOUS, parcels[i].length);

		in_case("%s message of %zu bytes", kind_names[parcels[i].kind], parcels[i].length);
		CHECK_EQ(0, duo.from->link->error);
		CHECK_EQ(!parcels[i].waits, sends[i].ended);
		side_receive(duo.to, parcels[i].kind, target, &receive);
		CHECK_EQ(0, JOB_AWAIT(&receive));
		CHECK(payload_holds(target, parcels[i].length, i));
		CHECK_EQ(0, JOB_AWAIT(&sends[i]));
	}
	CHECK_EQ(-ESHUTDOWN, link_await_error(duo.from->link));
}

TEST_F(on, messages_are_received_after_a_close)
{
	receive_after_closing(variant->settings, true);
}

TEST_F(on, messages_are_received_after_a_close_without_progress)
{
	receive_after_closing(variant->settings, false);
}

/* A first message of several fragments pairs the endpoints, and a short one does not. */
TEST_F(on, message_outlasts_a_plain_end)
{
	for (int pairs = 0; pairs < 2; pairs++) {
		struct side from = { .node = node_open(COMPACT " %s", variant->settings) };
		struct side to = { .node = node_open(COMPACT " %s", variant->settings) };
		struct payload *target = payload_open(UCX1_CONTIGUOUS, INLINE_BYTES);
		struct job send = {}, receive = {};

		in_case("the message after a %s one", pairs ? "long" : "short");
		from.ep = ep_open(from.node, &to.node->address, 0);
		to.ep = ep_open(to.node, &from.node->address, 0);
		duo_exchange((struct duo) { &from, &to }, TAGGED,
			     pairs ? FRAGMENTED_BYTES : INLINE_BYTES);
		settle();
		to.node->stopped = true;
		side_send(&from, TAGGED, payload_woven(UCX1_CONTIGUOUS, INLINE_BYTES, 1), &send);
		CHECK_EQ(0, ep_flush(from.ep));
		CHECK_EQ(0, JOB_AWAIT(&send));

		MUST(ucx1_ep_close(to.ep, 0, NULL));
		to.node->stopped = false;
		side_receive(&to, TAGGED, target, &receive);
		CHECK_EQ(0, JOB_AWAIT(&receive));
		CHECK(payload_holds(target, INLINE_BYTES, 1));
	}
}

#define STREAMS 2
#define WRITTEN (INLINE_BYTES + FRAGMENTED_BYTES)

struct writer {
	const char *settings;
	bool closes;
	unsigned int streams;
	struct address reader;
};

static void write_streams(struct child *parent, void *arg)
{
	const struct writer *writer = arg;
	struct node *node = node_open(COMPACT " %s", writer->settings);
	char go;

	child_send(parent, &node->address, sizeof(node->address));
	child_receive(parent, &go, 1);
	for (unsigned int i = 0; i < writer->streams; i++) {
		struct side *side = side_open(node, &writer->reader, i);
		struct job first = {}, second = {};

		side_send(side, STREAMED, payload_woven(UCX1_CONTIGUOUS, INLINE_BYTES, i), &first);
		side_send(side, STREAMED,
			  payload_woven(UCX1_CONTIGUOUS, FRAGMENTED_BYTES, i + INLINE_BYTES),
			  &second);
		CHECK_EQ(0, ep_flush(side->ep));
		CHECK_EQ(0, JOB_AWAIT(&first));
		CHECK_EQ(0, JOB_AWAIT(&second));
		if (writer->closes)
			CHECK_EQ(0, close_and_wait(side->ep, 0));
	}
	child_send(parent, &go, 1);
	pause();
}

/* The reader makes @early ends before anything is written, and the rest once it is all over. */
static void read_late(struct writer *writer, unsigned int early, bool progresses)
{
	struct node *node = node_open(COMPACT " %s", writer->settings);
	struct side *sides[STREAMS];
	struct address address;
	struct child child;
	char go = 0;

	in_case("%u streams, %u ends made early, progress %d", writer->streams, early, progresses);
	writer->reader = node->address;
	child = child_start(write_streams, writer);
	child_receive(&child, &address, sizeof(address));
	for (unsigned int i = 0; i < early; i++)
		sides[i] = side_open(node, &address, i);
	node->stopped = !progresses;
	child_send(&child, &go, 1);
	child_receive(&child, &go, 1);
	if (!writer->closes)
		child_signal(&child, SIGKILL);
	progress_for(NEWS_MS);

	for (unsigned int i = early; i < writer->streams; i++)
		sides[i] = side_open(node, &address, i);
	node->stopped = false;
	for (unsigned int i = 0; i < writer->streams; i++) {
		struct payload *target = payload_open(UCX1_CONTIGUOUS, WRITTEN);
		struct job receive = {};

		side_receive(sides[i], STREAMED, target, &receive);
		CHECK_EQ(0, JOB_AWAIT(&receive));
		CHECK(payload_holds(target, WRITTEN, i));
		stream_receive(sides[i]->ep, target, &receive);
		CHECK_EQ(writer->closes ? -ESHUTDOWN : -ECONNRESET, JOB_AWAIT(&receive));
	}
	if (writer->closes)
		child_signal(&child, SIGKILL);
	node_close(node);
}

static void read_late_in_every_way(const char *settings, bool closes)
{
	for (int progresses = 0; progresses < 2; progresses++) {
		read_late(&(struct writer) { settings, closes, 1 }, 0, progresses);
		read_late(&(struct writer) { settings, closes, STREAMS }, 1, progresses);
		read_late(&(struct writer) { settings, closes, STREAMS }, 0, progresses);
	}
}

TEST_F(on, stream_waits_for_an_end_made_after_its_close)
{
	read_late_in_every_way(variant->settings, true);
}

TEST_F(on, stream_waits_for_an_end_made_after_its_writer_died)
{
	read_late_in_every_way(variant->settings, false);
}

#define FLOOD 40

static void want_data(void *count, struct ucx1_incoming *message)
{
	CHECK(message->data);
	CHECK(is_woven(message->data, message->length, message->length));
	++*(size_t *)count;
}

TEST_F(on, small_active_message_has_its_data_at_a_full_receiver)
{
	static const size_t lengths[] = { INLINE_BYTES, COPIED_BYTES, ZCOPY_BYTES, FRAGMENTED_BYTES,
					  RENDEZVOUS_FROM - 1 };
	struct duo duo = duo_open("%s unexpected_limit=4k window=4", variant->settings);
	static struct job flood[FLOOD];
	struct job send = {};
	size_t count = 0;

	MUST(ucx1_am_set_receiver(duo.to->node->worker, duo.to->id, want_data, &count));
	for (int i = 0; i < FLOOD; i++)
		side_send(duo.from, TAGGED, payload_open(UCX1_CONTIGUOUS, ZCOPY_BYTES), &flood[i]);
	WAIT_FOR(node_info(duo.to->node).unexpected_messages == FLOOD);
	settle();
	/* So the sender knows that the receiver is full. */
	ASSERT_FALSE(flood[FLOOD - 1].ended);

	for (size_t i = 0; i < ARRAY_SIZE(lengths) * DATATYPES; i++) {
		size_t length = lengths[i / DATATYPES];

		in_case("%zu bytes, %s", length, datatype_names[i % DATATYPES]);
		side_send(duo.from, ACTIVE, payload_woven(i % DATATYPES, length, length), &send);
		WAIT_FOR(count == i + 1);
		CHECK_EQ(0, JOB_AWAIT(&send));
	}
}

static void refuse_every_form(struct ucx1_ep *ep, struct region *local, const struct ucx1_rkey *key)
{
	struct ucx1_atomic add = { UCX1_ATOMIC_ADD, 8, 1, .result = local->bytes };
	struct ucx1_remote remote = { ucx1_rkey_address(key), key };
	struct ucx1_iov iov = region_iov(local, 0, 8);
	struct ucx1_completion completion = {};
	uint64_t at = remote.address;

	CHECK_EQ(-ESTALE, ucx1_put_short(ep, local->bytes, 8, at, key));
	CHECK_EQ(-ESTALE, ucx1_put_copy(ep, local->bytes, 8, at, key));
	CHECK_EQ(-ESTALE, ucx1_put_zcopy(ep, &iov, 1, at, key, &completion));
	CHECK_EQ(-ESTALE, ucx1_get_copy(ep, local->bytes, 8, at, key, &completion));
	CHECK_EQ(-ESTALE, ucx1_get_zcopy(ep, &iov, 1, at, key, &completion));
	for (int i = 0; i < LENGTHS; i++) {
		CHECK_EQ(-ESTALE, ucx1_put(ep, local->bytes, each_length[i], remote, NULL, NULL));
		CHECK_EQ(-ESTALE, ucx1_get(ep, local->bytes, each_length[i], remote, NULL, NULL));
	}
	if (device_has(UCX1_CAP_MASKED_ATOMIC)) {
		CHECK_EQ(-ESTALE, ucx1_atomic(ep, &add, at, key, &completion));
		CHECK_EQ(-ESTALE, ucx1_atomic_request(ep, &add, remote, NULL, NULL));
	}
	CHECK_EQ(0, completion.count);
}

TEST_F(on, key_from_an_earlier_life_is_refused_at_the_call)
{
	struct puppet *earlier = puppet_start(variant->settings, 1), *peer;
	struct node *node = node_open(COMPACT " %s", variant->settings);
	struct region *local = region_open(node, RENDEZVOUS_BYTES, UCX1_MEM_LOCAL_WRITE);
	struct link *link;

	puppet_signal(earlier, SIGKILL);
	peer = puppet_start(variant->settings, 2);
	link = link_open(node, &peer->address, 0);
	for (int used = 0; used < 2; used++) {
		in_case("on %s endpoint", used ? "a used" : "a new");
		refuse_every_form(link->ep, local, earlier->rkey);
		memset(local->bytes, 0, 64);
		POST(ucx1_get_copy(link->ep, local->bytes, 64, peer->memory, peer->rkey, NULL));
		ASSERT_EQ(0, ep_flush(link->ep));
		EXPECT_TRUE(pattern_matches(local->bytes, 64, 2));
	}
	EXPECT_EQ(0, link->errors);
	puppets_end();
}

TEST_HARNESS_MAIN
