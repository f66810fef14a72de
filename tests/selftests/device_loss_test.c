// SPDX-License-Identifier: GPL-2.0-only
/* Losing the adapter under live mappings gives errors, and the process can open it again. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/plug.h"
#include "common/puppet.h"
#include "common/raw.h"
#include "kselftest_harness.h"

#define ID 3

static void break_firmware(void)
{
	lab_knob("fatal", 1);
}

static void leave_to_mlx5_core(void)
{
}

FIXTURE(loss)
{
	bool lost;
};

FIXTURE_VARIANT(loss)
{
	void (*lose)(void);
	void (*restore)(void);
	bool stays_away;
};

/* mlx5_core recovers once a minute, unless it has been bound again. So this one comes first. */
FIXTURE_VARIANT_ADD(loss, fatal_error) { break_firmware, leave_to_mlx5_core, false };
FIXTURE_VARIANT_ADD(loss, unbind) { detach_driver, attach_driver, true };
FIXTURE_VARIANT_ADD(loss, pci_remove) { unplug, plug_in, true };
FIXTURE_VARIANT_ADD(loss, link_delete) { delete_link, add_link, true };

FIXTURE_SETUP(loss)
{
	NEED_GUEST("take the device away");
	if (variant->lose == delete_link)
		NEED(!in_lab(), "Soft-RoCE");
	else
		NEED_LAB("take the adapter away");
	scene_begin();
	find_adapter();
}

FIXTURE_TEARDOWN(loss)
{
	if (self->lost)
		variant->restore();
	raw_end();
}

/* A worker with a get under way that the adapter will never finish. */
struct victim {
	struct node *node;
	struct link *link;
	struct region *region;
	struct request get;
};

static void start_victim(struct victim *victim, const char *settings)
{
	victim->node = node_open(LIGHT " window=off %s", settings);
	victim->region = region_open(victim->node, 4096, UCX1_MEM_ALL);
	victim->link = link_open(victim->node, &victim->node->address, 0);
	POST(ucx1_am_short(victim->link->ep, ID, 0, NULL, 0));
	MUST(ep_flush(victim->link->ep));
}

static void hold_get(struct victim *victim)
{
	struct ucx1_iov iov = region_iov(victim->region, 8, 8);

	POST(ucx1_get_zcopy(victim->link->ep, &iov, 1, victim->region->address,
			    victim->region->rkey, request_init(&victim->get)));
	node_arm(victim->node);
	victim->node->stopped = true;
}

static void expect_lost(const char *what, int result)
{
	if (result != -ENODEV)
		FAIL("%s gives %d after the loss", what, result);
}

#define EXPECT_LOST(call) expect_lost(#call, call)

static void check_victim(struct victim *victim)
{
	struct ucx1_worker *worker = victim->node->worker;
	struct address *address = &victim->node->address;
	struct ucx1_ep *ep = victim->link->ep;
	struct ucx1_mem *mem;
	int result, status;

	if (!node_wakes(victim->node, PATIENCE_MS))
		FAIL("a sleeping worker is not woken");
	/* It has not looked yet, so this writes the ring and the doorbell. */
	ucx1_am_short(ep, ID, 1, NULL, 0);
	SLEEP_UNTIL((result = ucx1_worker_progress(worker)) < 0);
	EXPECT_LOST(result);
	if (!MENTIONS(ucx1_last_error(), "removed or has failed", "open a new worker") ||
	    victim->get.calls != 1 || victim->link->errors != 1)
		FAIL("the get and the endpoint do not each end once");
	/* Under the verbs engine, mlx5_ib flushes its queues before it says why. */
	if (!device_has(UCX1_CAP_RING_COMMAND) || victim->link->error != -EIO)
		EXPECT_LOST(victim->link->error);
	/* Nothing holds the get back on Soft-RoCE. */
	status = victim->get.completion.status;
	if ((status != victim->link->error && (status || in_lab())) ||
	    ucx1_am_short(ep, ID, 2, NULL, 0) != victim->link->error)
		FAIL("the get or a later send disagrees with the endpoint's %d",
		     victim->link->error);
	EXPECT_LOST(ucx1_worker_wait(worker, NULL, -1));
	EXPECT_LOST(ucx1_worker_arm(worker));
	EXPECT_LOST(ucx1_mem_register(worker, victim->region->bytes, 8, 0, &mem));
	EXPECT_LOST(ucx1_connect(worker, address->bytes, address->length, NULL, &ep));
	region_revoke(victim->region);
	MUST(ucx1_ep_close(ep, 0, NULL));
}

TEST_F_TIMEOUT(loss, gives_errors_and_then_a_new_start, 180)
{
	struct puppet *stopped = puppet_start("", 0);
	struct raw *raw = raw_open(), *blank = raw_blank();
	struct victim victims[2], fresh;
	struct ucx1_worker *worker;
	struct link *stale;

	start_victim(&victims[0], "transport=rc");
	start_victim(&victims[1], dc_if_any());
	puppet_reach(victims[0].node, stopped, UCX1_EP_PAIRED);
	/* The module waits for no process. */
	puppet_signal(stopped, SIGSTOP);
	if (in_lab())
		lab_knob("delay_us", HELD_US);
	hold_get(&victims[0]);
	hold_get(&victims[1]);

	self->lost = true;
	variant->lose();
	check_victim(&victims[0]);
	check_victim(&victims[1]);
	SLEEP_UNTIL(raw->status->lost);
	SLEEP_UNTIL(!census_of("queues") && !census_of("regions") && !census_of("endpoints"));
	EXPECT_NE(0, CALL(blank, OPEN, &blank->open));
	if (variant->stays_away) {
		EXPECT_STREQ("", port_name());
		EXPECT_EQ(-ENODEV, ucx1_worker_open(NULL, &worker));
		EXPECT_TRUE(MENTIONS(ucx1_last_error(), "no RDMA device", "load its driver"));
	}

	lab_restore();
	variant->restore();
	self->lost = false;
	await_device();
	start_victim(&fresh, "");
	/* The old workers stay lost, and their addresses lead nowhere. */
	EXPECT_EQ(-ENODEV, ucx1_worker_progress(victims[0].node->worker));
	set_liveness(SHORT_LIVENESS_MS);
	stale = link_open(fresh.node, &victims[0].node->address, 0);
	link_await_error(stale);
	EXPECT_TRUE(stale->error == -ENETRESET || stale->error == -ETIMEDOUT);
}

static int faults;
static volatile bool returned;

/* Registers a page that nobody ever supplies. */
static void *stall(void *raw)
{
	size_t page = getpagesize();
	void *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (uintptr_t)memory, page },
					 UFFDIO_REGISTER_MODE_MISSING };
	struct ucx1_ioc_register region = { .address = (uintptr_t)memory, .length = 1 };

	if (ioctl(faults, UFFDIO_REGISTER, &range))
		FAIL("cannot hold a page back: %m");
	CALL((struct raw *)raw, REGISTER, &region);
	returned = true;
	return NULL;
}

static void *take_device(void *lose)
{
	((void (*)(void))lose)();
	return NULL;
}

TEST_F_TIMEOUT(loss, reaches_others_while_one_context_is_stalled, 180)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct raw *stalled, *other;
	pthread_t threads[2];
	struct uffd_msg fault;

	if (variant->lose != detach_driver && variant->lose != delete_link)
		SKIP(return, "one way to lose the device is enough");
	stalled = raw_open();
	other = raw_open();
	/* The program that takes the device must not keep the page held back. */
	faults = syscall(SYS_userfaultfd, O_NONBLOCK | O_CLOEXEC);
	ASSERT_EQ(0, ioctl(faults, UFFDIO_API, &api));
	ASSERT_EQ(0, pthread_create(&threads[0], NULL, stall, stalled));
	SLEEP_UNTIL(returned || read(faults, &fault, sizeof(fault)) > 0);
	if (returned)
		SKIP(return, "this kernel does not let userfaultfd hold a long-term pin");

	self->lost = true;
	ASSERT_EQ(0, pthread_create(&threads[1], NULL, take_device, variant->lose));
	SLEEP_UNTIL(other->status->lost);
	EXPECT_FALSE(stalled->status->lost);
	close(faults);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	EXPECT_TRUE(stalled->status->lost);

	variant->restore();
	self->lost = false;
	await_device();
}

TEST_HARNESS_MAIN
