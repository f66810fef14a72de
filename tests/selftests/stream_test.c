// SPDX-License-Identifier: GPL-2.0-only
/* Byte streams, whose sends and receives need not line up. */
#include "common/duo.h"
#include "common/transports.h"

static struct job *write_at(struct side *side, size_t position, size_t length)
{
	struct job *job = zalloc(sizeof(*job));

	side_send(side, STREAMED, payload_woven(position % DATATYPES, length, position), job);
	return job;
}

static struct job *start_read(struct side *side, size_t room, unsigned int flags)
{
	struct job *job = zalloc(sizeof(*job));

	job->flags = flags;
	job->arg = payload_open(room % DATATYPES, room);
	stream_receive(side->ep, job->arg, job);
	return job;
}

static size_t end_read(struct job *job, size_t position)
{
	CHECK_EQ(0, JOB_AWAIT(job));
	CHECK(job->info.length);
	CHECK(payload_holds(job->arg, job->info.length, position));
	payload_close(job->arg);
	return job->info.length;
}

TEST_F(on, partial_receive_takes_what_there_is)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct job *read = start_read(duo.to, 1000, 0);

	EXPECT_EQ(0, JOB_AWAIT(write_at(duo.from, 0, 0)));
	progress_for(2);
	EXPECT_FALSE(read->ended);
	write_at(duo.from, 0, 10);
	EXPECT_EQ(10, end_read(read, 0));

	write_at(duo.from, 10, 100);
	write_at(duo.from, 110, 200);
	WAIT_FOR(node_info(duo.to->node).unexpected_bytes == 300);
	EXPECT_EQ(1, end_read(start_read(duo.to, 1, 0), 10));
	EXPECT_EQ(150, end_read(start_read(duo.to, 150, 0), 11));
	EXPECT_EQ(149, end_read(start_read(duo.to, 1000, 0), 161));
	EXPECT_EQ(0, node_info(duo.to->node).unexpected_bytes);
}

TEST_F(on, wait_for_all_ends_when_full)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct job *first = start_read(duo.to, RENDEZVOUS_BYTES + 101, UCX1_WAIT_ALL);
	struct job *second = start_read(duo.to, 100, UCX1_WAIT_ALL);

	write_at(duo.from, 0, 100);
	write_at(duo.from, 100, RENDEZVOUS_BYTES);
	WAIT_FOR(request_info(first->request).length == RENDEZVOUS_BYTES + 100);
	progress_for(2);
	EXPECT_FALSE(first->ended || second->ended);
	write_at(duo.from, RENDEZVOUS_BYTES + 100, 101);
	EXPECT_EQ(RENDEZVOUS_BYTES + 101, end_read(first, 0));
	EXPECT_EQ(100, end_read(second, RENDEZVOUS_BYTES + 101));
}

/* Both directions of two pairs at once, each at a place of its own in the weave. */
TEST_F(on, random_cuts_keep_the_order)
{
	struct duo one = duo_open("%s window=8 unexpected_limit=16k", variant->settings);
	struct duo two = duo_between(one.from->node, one.to->node, 1);
	struct side *sides[] = { one.from, one.to, two.from, two.to };
	size_t written[] = { 0, 1000, 2000, 3000 }, read[] = { 0, 1000, 2000, 3000 };
	static struct job *writes[600];
	size_t count = 0;

	srandom(strtoul(getenv("UCX1_TEST_SEED") ?: "1", NULL, 0));
	for (size_t step = 0; step < ARRAY_SIZE(writes); step++) {
		size_t most = each_length[random() % LENGTHS], length = 1 + random() % most;
		int way = random() % 4;
		size_t unread = written[way] - read[way];
		unsigned int flags = length <= unread && random() & 1 ? UCX1_WAIT_ALL : 0;

		in_case("step %zu", step);
		if (unread && random() % 3) {
			read[way] += end_read(start_read(sides[way ^ 1], length, flags), read[way]);
		} else {
			writes[count++] = write_at(sides[way], written[way], length);
			written[way] += length;
		}
	}
	for (int way = 0; way < 4; way++) {
		if (read[way] < written[way])
			end_read(start_read(sides[way ^ 1], written[way] - read[way],
					    UCX1_WAIT_ALL),
				 read[way]);
	}
	while (count--)
		CHECK_EQ(0, JOB_AWAIT(writes[count]));
	EXPECT_EQ(0, node_info(one.to->node).unexpected_bytes);
}

TEST_F(on, slow_reader_holds_the_writer_back)
{
	struct duo duo = duo_open("%s window=8 unexpected_limit=16k", variant->settings);
	struct job *last;

	for (int i = 0; i < 200; i++)
		last = write_at(duo.from, 700UL * i, 700);
	MUST(ep_flush(duo.from->ep));
	settle();
	EXPECT_FALSE(last->ended);
	EXPECT_GE(KIB(16) + 9UL * SEGMENT, node_info(duo.to->node).unexpected_bytes);
	end_read(start_read(duo.to, 200UL * 700, UCX1_WAIT_ALL), 0);
	EXPECT_EQ(0, JOB_AWAIT(last));
}

TEST_F(on, bytes_wait_for_the_other_end_to_be_made)
{
	struct node *from = node_open(COMPACT " %s", variant->settings);
	struct node *to = node_open(COMPACT " %s", variant->settings);

	write_at(side_open(from, &to->address, 0), 0, COPIED_BYTES);
	WAIT_FOR(node_info(to).unexpected_bytes == COPIED_BYTES);
	EXPECT_EQ(COPIED_BYTES, end_read(start_read(side_open(to, &from->address, 0), 1000, 0), 0));
}

TEST_F(on, what_arrived_outlasts_the_writer)
{
	struct duo duo = duo_open("%s", variant->settings);
	struct job *read;

	duo.to->node->stopped = true;
	write_at(duo.from, 0, FRAGMENTED_BYTES);
	MUST(ep_flush(duo.from->ep));
	node_close(duo.from->node);
	duo.to->node->stopped = false;
	WAIT_FOR(duo.to->link->errors);

	EXPECT_EQ(5000, end_read(start_read(duo.to, 5000, UCX1_WAIT_ALL), 0));
	read = start_read(duo.to, 5000, UCX1_WAIT_ALL);
	EXPECT_EQ(-ESHUTDOWN, JOB_AWAIT(read));
	EXPECT_EQ(FRAGMENTED_BYTES - 5000, read->info.length);
	EXPECT_TRUE(payload_holds(read->arg, FRAGMENTED_BYTES - 5000, 5000));
	EXPECT_EQ(-ESHUTDOWN, JOB_AWAIT(start_read(duo.to, 1, 0)));
}

TEST_HARNESS_MAIN
