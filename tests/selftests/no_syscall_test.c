// SPDX-License-Identifier: GPL-2.0-only
/*
 * Once warm, sending, receiving and polling need neither the kernel nor the
 * allocator, but for the verbs engine's one command to start sends.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <sys/syscall.h>

#include "common/rig.h"
#include "common/seal.h"
#include "kselftest_harness.h"

#define ROUNDS 100
#define MAX_SPINS 50000000

/* Shared with the sealed process, which cannot print. */
struct report {
	long syscall;
	int line;
	uint64_t messages;
	bool finished;
};

static struct report *report;

#define REQUIRE(condition)                       \
	do {                                     \
		if (!(condition)) {              \
			report->line = __LINE__; \
			_exit(EXIT_FAILURE);     \
		}                                \
	} while (0)

/* WAIT_FOR() looks at the clock and yields. */
#define SPIN_UNTIL(condition)                                              \
	do {                                                               \
		for (unsigned int spins = 0; !(condition); spins++)        \
			REQUIRE(progress_all() >= 0 && spins < MAX_SPINS); \
	} while (0)

/* The heap's size would not show a block that is freed again, so calls are counted. */
static volatile unsigned long allocations;

#define COUNTED(function)                                   \
	({                                                  \
		static typeof(function) *next_;             \
		allocations++;                              \
		if (!next_)                                 \
			next_ = dlsym(RTLD_NEXT, __func__); \
		next_;                                      \
	})

void *malloc(size_t size)
{
	return COUNTED(malloc)(size);
}

void *calloc(size_t nmemb, size_t size)
{
	return COUNTED(calloc)(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	return COUNTED(realloc)(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return COUNTED(aligned_alloc)(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	return COUNTED(posix_memalign)(memptr, alignment, size);
}

/* clang-format off */
FIXTURE(sealed) {};

FIXTURE_VARIANT(sealed)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(sealed, rc) { RC };
FIXTURE_VARIANT_ADD(sealed, dcs_quota) { DCS_QUOTA };
FIXTURE_VARIANT_ADD(sealed, rand) { RAND };
/* clang-format on */

FIXTURE_SETUP(sealed)
{
	NEED_TRANSPORT(variant->settings);
	NEED_ATOMICS();
	fixture_begin();
	report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	ASSERT_NE(MAP_FAILED, report);
	report->syscall = -1;
}

FIXTURE_TEARDOWN(sealed)
{
	fixture_end();
}

static void note_syscall(int signal, siginfo_t *info, void *context)
{
	report->syscall = info->si_syscall;
	_exit(EXIT_FAILURE);
}

static void seal_with_a_note(void)
{
	struct sigaction action = { .sa_sigaction = note_syscall, .sa_flags = SA_SIGINFO };

	if (sigaction(SIGSYS, &action, NULL))
		FAIL("sigaction: %m");
	seal(SECCOMP_RET_TRAP);
}

static void count_message(void *arg, const struct ucx1_message *message)
{
	REQUIRE(message->length == 100);
	report->messages++;
}

/* Rings fill, credits run out, and two endpoints take turns with one DCI. */
static void run_traffic(const struct rig *rigs)
{
	uint64_t messages = report->messages + ROUNDS * PUT_SHORT;
	uint64_t adds = rig_word(rigs, 1000) + ROUNDS;
	struct ucx1_completion completion = {};
	int result;

	for (int round = 0; round < ROUNDS; round++) {
		const struct rig *rig = &rigs[round / 10 % 2];

		for (enum form form = 0; form < FORMS; form++) {
			struct transfer transfer = { form, 0, 100, 2 };

			SPIN_UNTIL((result = rig_transfer(rig, &transfer, &completion)) != -EAGAIN);
			REQUIRE(result >= 0);
		}
		REQUIRE(!ucx1_ep_fence(rig->ep));
		SPIN_UNTIL(rig_add(rig, 1000, &completion) == UCX1_IN_PROGRESS);
	}
	REQUIRE(ucx1_ep_flush(rigs[0].ep, 0, &completion) >= 0);
	REQUIRE(ucx1_ep_flush(rigs[1].ep, 0, &completion) >= 0);
	SPIN_UNTIL(!completion.count && report->messages == messages);
	REQUIRE(!completion.status && rig_word(rigs, 1000) == adds);
}

/* How much run_traffic() has in flight depends on the device's pace. This has the most. */
static void fill_rings(const struct rig *rigs)
{
	struct transfer transfer = { PUT_ZCOPY, 0, 100, 1 };
	struct ucx1_completion completion = {};

	for (int i = 0; i < 2; i++) {
		while (rig_transfer(&rigs[i], &transfer, &completion) >= 0)
			;
	}
	REQUIRE(!ep_flush(rigs[0].ep) && !ep_flush(rigs[1].ep));
}

static void run_sealed(struct child *parent, void *settings)
{
	struct rig rigs[2];
	size_t allocated;

	drop_privileges(8 << 20);
	rigs[0] = rig_open("%s dci_count=1 window=16", (const char *)settings);
	rigs[1] = rig_sibling(&rigs[0]);
	MUST(ucx1_am_set_handler(rigs[0].receiver->worker, RIG_ID, count_message, NULL));
	run_traffic(rigs);
	fill_rings(rigs);
	run_traffic(rigs);
	/* The kernel may still have news of the connections. */
	progress_for(20);
	/* Shows that the library's calls are counted. */
	allocations = 0;
	key_unpack(&rigs[0].remote->packed);
	REQUIRE(allocations);
	allocations = 0;
	allocated = mallinfo2().uordblks;

	seal_with_a_note();
	run_traffic(rigs);
	for (int i = 0; i < 10000; i++)
		progress_all();
	REQUIRE(!allocations && mallinfo2().uordblks == allocated);
	report->finished = true;
	/* Shows that the filter was in force. */
	syscall(SYS_getppid);
}

TEST_F_TIMEOUT(sealed, message_path_makes_no_system_call, BULK_TIMEOUT_S)
{
	child_run(run_sealed, variant->settings);
	EXPECT_EQ(0, report->line);
	EXPECT_EQ(SYS_getppid, report->syscall);
	EXPECT_EQ(3 * ROUNDS * PUT_SHORT, report->messages);
	EXPECT_TRUE(report->finished);
}

/* One path serves endpoints to every worker of a host, and grants to them. */
TEST(path_is_resolved_once_for_a_host)
{
	struct rig known, rigs[2];
	struct node *other;
	struct link *link;

	/* There a MAC address is trusted for a second only. */
	NEED_INFINIBAND();
	NEED_DC();
	known = rig_open(DC " window=2");
	other = node_open(SMALL " " DC " window=2");
	link_open(other, &known.sender->address, 0);
	forbid_command(UCX1_IOC(RESOLVE), SECCOMP_RET_ERRNO | EIO);
	rigs[0] = rig_between(known.sender, other);
	rigs[1] = rig_between(other, known.sender);
	for (uint64_t i = 0; i < 20; i++)
		POST(rig_send(&rigs[i % 2], i));
	WAIT_FOR(rigs[0].inbox->count == 10 && rigs[1].inbox->count == 10);
	/* This worker has never sent, so it has to ask. */
	link = link_open(known.receiver, &known.sender->address, 0);
	WAIT_FOR(link->errors);
	fixture_end();
}

TEST_HARNESS_MAIN
