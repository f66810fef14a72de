// SPDX-License-Identifier: GPL-2.0-only
/* fork() in mid-transfer harms neither the parent nor the child. */
#include "common/puppet.h"
#include "common/scene.h"
#include "kselftest_harness.h"

#define SEED 5

/* What the parent has when it forks. */
static struct {
	const char *settings;
	struct node *node;
	struct puppet *peer;
	struct link *link;
	struct region *region;
} estate;

FIXTURE(forking) {};

FIXTURE_VARIANT(forking)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(forking, rc) { "transport=rc" };
FIXTURE_VARIANT_ADD(forking, dc) { "transport=dc" };
FIXTURE_VARIANT_ADD(forking, shm) { LOCAL };

FIXTURE_SETUP(forking)
{
	NEED_TRANSPORT(variant->settings);
	scene_begin();
	estate.settings = variant->settings;
	estate.peer = puppet_start(variant->settings, SEED);
	estate.node = node_open(LIGHT " %s", variant->settings);
	estate.link = puppet_reach(estate.node, estate.peer, 0);
	estate.region = region_open(estate.node, 2 * getpagesize(), UCX1_MEM_ALL);
}

FIXTURE_TEARDOWN(forking)
{
	scene_end();
}

static void get_page(struct link *link, struct puppet *peer, struct region *region,
		     struct request *request)
{
	struct ucx1_iov iov = region_iov(region, 0, getpagesize());

	POST(ucx1_get_zcopy(link->ep, &iov, 1, peer->memory, peer->rkey, request_init(request)));
}

#define REFUSED(call)                                    \
	do {                                             \
		if ((call) != -EBADF)                    \
			FAIL("a child may call " #call); \
	} while (0)

static void use_inherited(struct child *parent, void *arg)
{
	struct ucx1_worker *worker = estate.node->worker;
	struct ucx1_ep_info info = { .size = sizeof(info) };
	struct address *address = &estate.peer->address;
	struct ucx1_ep *ep = estate.link->ep;
	uint8_t bytes[UCX1_ADDRESS_MAX] = {};
	struct ucx1_mem *mem;

	REFUSED(ucx1_am_short(ep, PUPPET_ID, 0, NULL, 0));
	REFUSED(ucx1_put_short(ep, bytes, 8, estate.peer->memory, estate.peer->rkey));
	REFUSED(ucx1_get_copy(ep, bytes, 8, estate.peer->memory, estate.peer->rkey, NULL));
	REFUSED(ucx1_ep_flush(ep, 0, NULL));
	REFUSED(ucx1_ep_query(ep, &info));
	REFUSED(ucx1_ep_close(ep, UCX1_CANCEL, NULL));
	REFUSED(ucx1_worker_progress(worker));
	REFUSED(ucx1_worker_wait(worker, NULL, 0));
	REFUSED(ucx1_worker_arm(worker));
	REFUSED(ucx1_worker_wake(worker));
	REFUSED(ucx1_worker_address(worker, bytes, sizeof(bytes)));
	REFUSED(ucx1_connect(worker, address->bytes, address->length, NULL, &ep));
	REFUSED(ucx1_mem_register(worker, bytes, 8, 0, &mem));
	REFUSED(ucx1_rkey_pack(estate.region->mem, bytes, sizeof(bytes)));
	REFUSED(ucx1_mem_deregister(estate.region->mem));
	REFUSED(ucx1_worker_close(worker));
	if (!MENTIONS(ucx1_last_error(), "fork()"))
		FAIL("the error does not name its cause");
}

TEST_F(forking, inherited_handles_give_errors)
{
	struct child child = child_start(use_inherited, NULL);
	struct request request;

	EXPECT_EQ(0, child_wait(&child));
	get_page(estate.link, estate.peer, estate.region, &request);
	EXPECT_EQ(0, await(&request.completion));
	EXPECT_EQ(0, ASK(estate.peer, ORDER_REPORT).received);
}

static void open_own(struct child *parent, void *arg)
{
	struct node *node = node_open(LIGHT " %s", estate.settings);
	struct region *region = region_open(node, getpagesize(), UCX1_MEM_LOCAL_WRITE);
	struct request request;

	memset(estate.region->bytes, 0xee, estate.region->length);
	child_receive(parent, &(char) { 0 }, 1);
	get_page(link_open(node, &estate.peer->address, 0), estate.peer, region, &request);
	MUST(await(&request.completion));
	if (!pattern_matches(region->bytes, getpagesize(), SEED) ||
	    !all_bytes_are(estate.region->bytes, estate.region->length, 0xee))
		FAIL("the child has the wrong bytes");
}

TEST_F(forking, a_transfer_under_way_lands_in_the_parent_alone)
{
	struct request request;
	struct child child;

	NEED_ADAPTER(variant->settings, "to write behind the process");
	if (in_lab())
		lab_knob("pause", 1);
	get_page(estate.link, estate.peer, estate.region, &request);
	child = child_start(open_own, NULL);
	/* A write after the fork must not move the parent off its pinned pages. */
	estate.region->bytes[0] = 1;
	lab_restore();

	EXPECT_EQ(0, await(&request.completion));
	if (in_lab())
		EXPECT_TRUE(pattern_matches(estate.region->bytes, getpagesize(), SEED));
	child_send(&child, "", 1);
	EXPECT_EQ(0, child_wait(&child));

	/* The child's death is not the parent's. */
	memset(estate.region->bytes, 0, estate.region->length);
	get_page(estate.link, estate.peer, estate.region, &request);
	EXPECT_EQ(0, await(&request.completion));
	EXPECT_TRUE(pattern_matches(estate.region->bytes, getpagesize(), SEED));
	EXPECT_EQ(0, estate.link->errors);
}

static void linger(struct child *parent, void *arg)
{
	pause();
}

TEST_F(forking, a_child_does_not_keep_a_closed_worker_open)
{
	struct child child = child_start(linger, NULL);

	puppet_connect(estate.peer, &estate.node->address, 0);
	MUST(ASK(estate.peer, ORDER_SEND, .number = 1).result);
	progress_for(20);
	node_close(estate.node);
	EXPECT_EQ(0, census_of("descriptors"));
	WAIT_FOR(ASK(estate.peer, ORDER_PEEK).error == -ESHUTDOWN);
	child_signal(&child, SIGKILL);
}

TEST_HARNESS_MAIN
