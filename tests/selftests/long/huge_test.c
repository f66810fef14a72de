// SPDX-License-Identifier: GPL-2.0-only
/* Messages of up to 256 MiB. */
#include "common/duo.h"
#include "common/transports.h"

#define LONG_PATIENCE_MS 500000
#define LARGEST MIB(256)

static struct duo open_with_defaults(const char *settings)
{
	struct node *from = node_open("%s", settings);

	return duo_between(from, node_open("%s", settings), 0);
}

static void finish(struct job *job)
{
	WAIT_WITHIN(LONG_PATIENCE_MS, job->ended);
	CHECK_EQ(0, job->status);
}

static void carry(struct duo duo, enum traffic kind, struct payload *source,
		  enum ucx1_datatype received)
{
	struct payload *target = payload_open(received, source->length);
	struct job send = {}, receive = {};

	in_case("%s, %zu bytes, %s to %s", kind_names[kind], source->length,
		datatype_names[source->type], datatype_names[received]);
	side_receive(duo.to, kind, target, &receive);
	side_send(duo.from, kind, source, &send);
	finish(&send);
	finish(&receive);
	CHECK(payload_holds(target, source->length, source->type));
	payload_close(target);
}

/* Every kind has every datatype on each side. */
TEST_F_TIMEOUT(on, messages, 550)
{
	struct duo duo = open_with_defaults(variant->settings);

	for (int type = 0; type < DATATYPES; type++) {
		struct payload *large = payload_woven(type, MIB(16) + 1, type);
		struct payload *largest = payload_woven(type, LARGEST, type);

		for (enum traffic kind = 0; kind < MESSAGE_KINDS; kind++)
			carry(duo, kind, large, (type + kind) % DATATYPES);
		carry(duo, type ? SYNCHRONOUS + type : TAGGED, largest, type);
		payload_close(large);
		payload_close(largest);
	}
}

TEST_F_TIMEOUT(on, put_and_get, 550)
{
	struct duo duo = open_with_defaults(variant->settings);
	struct region *region = region_open(duo.to->node, LARGEST, UCX1_MEM_ALL);
	struct job job = {};

	duo.from->remote = (struct ucx1_remote) { region->address, region->rkey };
	for (int type = UCX1_CONTIGUOUS; type <= UCX1_IOVEC; type++) {
		struct payload *payload = payload_woven(type, LARGEST, type);

		side_send(duo.from, PUT, payload, &job);
		finish(&job);
		MUST(ep_flush(duo.from->ep));
		EXPECT_TRUE(is_woven(region->bytes, LARGEST, type));
		weave(region->bytes, LARGEST, 7);
		side_send(duo.from, GET, payload, &job);
		finish(&job);
		EXPECT_TRUE(payload_holds(payload, LARGEST, 7));
		payload_close(payload);
	}
}

TEST_HARNESS_MAIN
