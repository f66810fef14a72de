// SPDX-License-Identifier: GPL-2.0-only
/* Memory domains: whom a key serves, how long it lasts, and whom a registration holds up. */
#include "common/bare.h"
#include "common/stall.h"
#include "kselftest_harness.h"

#define PAGE ((size_t)getpagesize())
#define BAD_KEY MLX5_CQE_SYNDROME_LOCAL_PROT_ERR
#define BAD_REMOTE_KEY MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR
#define RIGHTS (UCX1_REGION_LOCAL_WRITE | UCX1_REGION_REMOTE_READ | UCX1_REGION_REMOTE_WRITE)
#define LENGTH 8
#define MEMLOCK (1 << 20)
#define RACERS 3
#define RACE_ROUNDS 20

FIXTURE(domain) {};

FIXTURE_SETUP(domain)
{
	scene_begin();
}

FIXTURE_TEARDOWN(domain)
{
	bare_end();
}

/* A registered page. */
struct place {
	void *address;
	uint32_t key, handle;
};

static void *map_pages(size_t length)
{
	return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static struct place place_with(struct raw *file, uint32_t access)
{
	void *page = map_pages(PAGE);
	struct ucx1_ioc_register cmd = { .access = access,
					 .address = (uintptr_t)page,
					 .length = PAGE };

	MUST(CALL(file, REGISTER, &cmd));
	return (struct place) { page, cmd.out_key, cmd.out_handle };
}

static struct place place_on(struct raw *file)
{
	return place_with(file, RIGHTS);
}

static struct place memory_of(const struct bare *bare)
{
	return (struct place) { bare->memory, bare->key };
}

/* On a new queue. Returns the syndrome. */
static int put(struct bare *from, struct place source, struct bare *to, struct place target)
{
	static uint64_t seed;
	struct bare_queue queue = bare_connect(from, to);
	struct bare_wqe wqe = { MLX5_OPCODE_RDMA_WRITE };
	int syndrome;

	pattern_fill(source.address, LENGTH, ++seed);
	memset(target.address, 0, LENGTH);
	bare_add_remote(&wqe, target.address, target.key);
	bare_add_buffer(&wqe, source.address, LENGTH, source.key);
	syndrome = bare_run(&queue, &wqe);
	if (syndrome ? !all_bytes_are(target.address, LENGTH, 0) :
		       !pattern_matches(target.address, LENGTH, seed))
		FAIL("the target does not agree with syndrome %#x", syndrome);
	return syndrome;
}

/* Whether the key works on @bare and through it. It must do both or neither. */
static bool reaches(struct bare *bare, struct place place)
{
	/* Endpoints pair, so with one peer the way back could find a queue that has failed. */
	struct bare *target = bare_open(), *source = bare_open();
	int local = put(bare, place, target, memory_of(target));
	int remote = put(source, memory_of(source), bare, place);

	if ((local || remote) && (local != BAD_KEY || remote != BAD_REMOTE_KEY))
		FAIL("key %#x: syndromes %#x and %#x", place.key, local, remote);
	return !local;
}

static int close_context(struct raw *raw)
{
	return CALL(raw, CLOSE, &(struct ucx1_ioc_plain) {});
}

TEST_F(domain, a_key_serves_every_context_earlier_or_later)
{
	struct raw *domain = raw_domain();
	struct bare *earlier = bare_open_in(domain);
	struct place shared = place_on(domain);
	struct bare *later = bare_open_in(domain);

	EXPECT_TRUE(reaches(earlier, shared));
	EXPECT_TRUE(reaches(later, shared));
	EXPECT_TRUE(reaches(earlier, memory_of(later)));
	EXPECT_TRUE(reaches(later, memory_of(earlier)));

	ASSERT_EQ(0, CALL_ON(domain, DEREGISTER, shared.handle));
	EXPECT_FALSE(reaches(earlier, shared));
	EXPECT_FALSE(reaches(later, shared));
}

TEST_F(domain, a_key_serves_a_receive_buffer)
{
	struct raw *domain = raw_domain();
	struct bare *receiver = bare_open_in(domain), *sender = bare_open();
	struct place shared = place_on(domain);
	struct bare_wqe wqe = { MLX5_OPCODE_SEND };
	struct bare_queue queue;

	bare_post_receive(receiver, shared.address, BARE_BYTES, shared.key);
	queue = bare_connect(sender, receiver);
	pattern_fill(sender->memory, BARE_BYTES, 1);
	bare_add_buffer(&wqe, sender->memory, BARE_BYTES, sender->key);
	ASSERT_EQ(0, bare_run(&queue, &wqe));
	ASSERT_EQ(0, bare_await(receiver));
	EXPECT_TRUE(pattern_matches(shared.address, BARE_BYTES, 1));
}

TEST_F(domain, a_key_serves_no_context_of_another_domain)
{
	struct raw *domain = raw_domain();
	struct bare *member = bare_open_in(domain), *stranger = bare_open_in(raw_domain());
	struct bare *loner = bare_open();
	struct place shared = place_on(domain);

	EXPECT_FALSE(reaches(stranger, shared));
	EXPECT_FALSE(reaches(stranger, memory_of(member)));
	EXPECT_FALSE(reaches(loner, shared));
	EXPECT_FALSE(reaches(member, memory_of(loner)));
}

static void join_inherited(struct child *parent, void *domain)
{
	struct raw *raw = raw_blank_in(domain);

	if (CALL(raw, OPEN, &raw->open) != -EPERM || register_page(domain, raw) != -EPERM ||
	    CALL_ON((struct raw *)domain, DEREGISTER, 1) != -EPERM)
		FAIL("a child may use its parent's domain");
}

TEST_F(domain, another_process_cannot_use_it)
{
	struct raw *domain = raw_domain();

	place_on(domain);
	EXPECT_EQ(0, child_run(join_inherited, domain));
}

TEST_F(domain, a_context_of_another_device_cannot_join)
{
	struct raw *raw = raw_blank_in(raw_domain());
	struct ucx1_ioc_query_port first, other;

	MUST(raw_find_port(raw->fd, &first));
	other = first;
	do {
		other.index++;
		if (CALL(raw, QUERY_PORT, &other))
			SKIP(return, "needs two devices");
	} while (!other.out_active || !strcmp(first.out_device, other.out_device));

	EXPECT_NE(first.out_device_index, other.out_device_index);
	raw->open.port_index = other.index;
	EXPECT_EQ(-EXDEV, CALL(raw, OPEN, &raw->open));
}

TEST_F(domain, handles_belong_to_their_file)
{
	struct raw *domain = raw_domain(), *raw = raw_finish(raw_blank_in(domain));
	struct place shared = place_on(domain);

	EXPECT_EQ(-ENOENT, CALL_ON(raw, DEREGISTER, shared.handle));
	EXPECT_EQ(0, CALL_ON(domain, DEREGISTER, shared.handle));
	EXPECT_EQ(-ENOENT, CALL_ON(domain, DEREGISTER, place_on(raw).handle));
}

TEST_F(domain, only_a_context_watches)
{
	struct raw *domain = raw_domain(), *raw = raw_finish(raw_blank_in(domain));
	struct place watched = place_with(raw, RIGHTS | UCX1_REGION_WATCH);
	struct ucx1_ioc_register cmd = { .access = UCX1_REGION_WATCH,
					 .address = (uintptr_t)watched.address,
					 .length = 1 };
	struct ucx1_ioc_read_stale stale = {};

	EXPECT_EQ(-EOPNOTSUPP, CALL(domain, REGISTER, &cmd));
	munmap(watched.address, PAGE);
	ASSERT_EQ(0, CALL(raw, READ_STALE, &stale));
	ASSERT_EQ(1, stale.out_count);
	EXPECT_EQ(watched.handle, stale.out_handles[0]);
}

TEST_F(domain, contexts_outlast_its_file_and_the_files_regions_do_not)
{
	struct raw *domain = raw_domain();
	struct bare *a = bare_open_in(domain), *b = bare_open_in(domain);
	struct place shared = place_on(domain);

	raw_drop(domain);
	EXPECT_FALSE(reaches(a, shared));
	EXPECT_TRUE(reaches(a, place_on(b->raw)));
	EXPECT_EQ(1, raw_attribute(a->raw, "regions"));
}

TEST_F(domain, it_outlasts_a_context_and_the_contexts_regions_do_not)
{
	struct raw *domain = raw_domain();
	struct bare *closed = bare_open_in(domain), *later;
	struct place shared = place_on(domain);

	ASSERT_EQ(0, close_context(closed->raw));
	later = bare_open_in(domain);
	EXPECT_TRUE(reaches(later, shared));
	EXPECT_FALSE(reaches(later, memory_of(closed)));
}

static void leave_an_heir(struct child *parent, void *arg)
{
	struct raw *domain = raw_domain(), *idle = raw_domain();
	pid_t heir;

	place_on(domain);
	place_on(idle);
	bare_open_in(domain);
	heir = fork();
	if (heir)
		child_send(parent, &heir, sizeof(heir));
	else
		alarm(2 * PATIENCE_MS / 1000);
	pause();
}

TEST_F(domain, it_ends_with_its_owner_though_a_child_holds_the_file)
{
	struct child owner;
	long domains, regions;
	pid_t heir;

	NEED_GUEST("count the module's objects");
	domains = census_of("domains");
	regions = census_of("regions");
	owner = child_start(leave_an_heir, NULL);
	child_receive(&owner, &heir, sizeof(heir));
	ASSERT_GT(heir, 0);
	EXPECT_EQ(domains + 2, census_of("domains"));
	child_signal(&owner, SIGKILL);
	SLEEP_UNTIL(census_of("domains") == domains && census_of("regions") == regions);
	EXPECT_EQ(0, kill(heir, SIGKILL));
}

static void connect_and_wait(struct child *parent, void *arg)
{
	struct raw *domain = raw_domain(), *raw = raw_finish(raw_blank_in(domain));

	place_on(domain);
	raw_await(raw, raw_connect(raw, &raw->identity, UCX1_START_RC), UCX1_ENDPOINT_RC);
	if (device_has(UCX1_CAP_DC))
		MUST(CALL(raw, CREATE_DCI, &(struct ucx1_ioc_create_queue) {}));
	child_send(parent, "", 1);
	pause();
}

/* Otherwise peers would meet a bad key before they hear of the death. */
TEST_F(domain, a_dead_owners_keys_outlast_its_queues)
{
	struct child owner;
	long regions, queues;

	NEED_LAB("slow down firmware commands");
	regions = census_of("regions");
	queues = census_of("queues");
	owner = child_start(connect_and_wait, NULL);
	child_receive(&owner, &(char) { 0 }, 1);
	lab_knob("command_delay_us", 100000);
	ASSERT_EQ(0, kill(owner.pid, SIGKILL));
	SLEEP_UNTIL(census_of("regions") == regions);
	EXPECT_EQ(queues, census_of("queues"));
	lab_restore();
	child_wait(&owner);
}

static struct ucx1_ioc_list_contexts list(struct raw *raw)
{
	struct ucx1_ioc_list_contexts cmd = { .port_index = raw->open.port_index,
					      .id = raw->open.out_id };

	MUST(CALL(raw, LIST_CONTEXTS, &cmd));
	if (cmd.out_regions != raw_attribute(raw, "regions") ||
	    cmd.out_pinned != raw_attribute(raw, "pinned_bytes") ||
	    cmd.out_memlock_refusals != raw_attribute(raw, "memlock_refusals"))
		FAIL("sysfs and LIST_CONTEXTS disagree");
	return cmd;
}

static int evict(struct raw *raw)
{
	struct ucx1_ioc_evict cmd = { .port_index = raw->open.port_index,
				      .context = raw->open.out_id };

	return CALL(raw, EVICT, &cmd);
}

TEST_F(domain, evicting_its_last_context_releases_the_files_regions)
{
	struct raw *domain = raw_domain();
	struct bare *first = bare_open_in(domain), *last = bare_open_in(domain);
	struct place place = place_on(domain);
	long pinned;

	ASSERT_EQ(0, evict(first->raw));
	EXPECT_TRUE(reaches(last, place));
	ASSERT_EQ(0, evict(last->raw));
	EXPECT_FALSE(reaches(bare_open_in(domain), place));

	/* The handle is left, and holds no page. */
	pinned = census_of("VmPin:");
	EXPECT_EQ(0, CALL_ON(domain, DEREGISTER, place.handle));
	EXPECT_EQ(pinned, census_of("VmPin:"));
	EXPECT_TRUE(reaches(bare_open_in(domain), place_on(domain)));
}

TEST_F(domain, each_context_shows_the_files_regions_which_are_pinned_once)
{
	struct raw *domain = raw_domain(), *earlier = raw_finish(raw_blank_in(domain)), *later;
	struct ucx1_ioc_list_contexts empty = list(earlier);
	struct place shared = place_on(domain);

	EXPECT_EQ(empty.out_process_pinned + PAGE, list(earlier).out_process_pinned);
	later = raw_finish(raw_blank_in(domain));
	place_on(later);
	EXPECT_EQ(1, list(earlier).out_regions);
	EXPECT_EQ(empty.out_pinned + PAGE, list(earlier).out_pinned);
	EXPECT_EQ(2, list(later).out_regions);
	EXPECT_EQ(empty.out_pinned + 2 * PAGE, list(later).out_pinned);

	ASSERT_EQ(0, CALL_ON(domain, DEREGISTER, shared.handle));
	EXPECT_EQ(0, list(earlier).out_regions);
	EXPECT_EQ(empty.out_pinned, list(earlier).out_pinned);
}

static void expect_refusals(struct raw *raw, unsigned int count)
{
	struct ucx1_ioc_read_journal cmd = {};
	unsigned int entries = 0;

	do {
		MUST(CALL(raw, READ_JOURNAL, &cmd));
		entries += cmd.out_entry.happening == UCX1_JOURNAL_MEMLOCK &&
			   cmd.out_entry.context == raw->open.out_id &&
			   cmd.out_entry.memlock_limit == MEMLOCK;
	} while (cmd.out_found);
	if (entries != count || list(raw).out_memlock_refusals != count)
		FAIL("%u entries and %u refusals, not %u", entries, list(raw).out_memlock_refusals,
		     count);
}

static void exceed_memlock(struct child *parent, void *arg)
{
	struct ucx1_ioc_register cmd = { .address = (uintptr_t)map_pages(MEMLOCK),
					 .length = MEMLOCK };
	struct raw *domain, *a, *b, *loner;

	drop_privileges(MEMLOCK);
	domain = raw_domain();
	a = raw_finish(raw_blank_in(domain));
	b = raw_finish(raw_blank_in(domain));
	loner = raw_open();
	if (CALL(domain, REGISTER, &cmd) != -EDQUOT || CALL(b, REGISTER, &cmd) != -EDQUOT)
		FAIL("the limit does not hold");
	expect_refusals(a, 1);
	expect_refusals(b, 2);
	expect_refusals(loner, 0);
}

TEST_F(domain, a_memlock_refusal_counts_for_each_context)
{
	EXPECT_EQ(0, child_run(exceed_memlock, NULL));
}

static uint64_t commands_to_open(const struct raw *domain)
{
	uint64_t before = quiet_commands();

	raw_finish(raw_blank_in(domain));
	return quiet_commands() - before;
}

TEST_F(domain, it_saves_each_further_context_a_command)
{
	uint64_t alone, before;
	struct raw *domain;

	NEED_LAB("count commands");
	NEED_DOORBELL();
	alone = commands_to_open(NULL);
	before = quiet_commands();
	domain = raw_domain();
	commands_to_open(domain);
	EXPECT_EQ(alone, quiet_commands() - before);
	EXPECT_EQ(alone - 1, commands_to_open(domain));
}

TEST_F(domain, a_stalled_registration_holds_up_nothing)
{
	struct raw *domain = raw_domain();
	struct bare *bare = bare_open_in(domain);
	struct raw *files[] = { domain, bare->raw };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		struct stall *stall = stall_begin(files[i], register_page);
		struct place place;

		if (!stall)
			SKIP(return, NO_STALLED_PINS);
		place = place_on(files[i]);
		/* That is the stalled region's handle, which is not valid yet. */
		EXPECT_EQ(-ENOENT, CALL_ON(files[i], DEREGISTER, place.handle - 1));
		EXPECT_TRUE(reaches(bare, place));
		EXPECT_TRUE(reaches(bare_open_in(domain), place));
		EXPECT_EQ(0, CALL(bare->raw, ARM, &(struct ucx1_ioc_arm) {}));
		EXPECT_EQ(0, CALL_ON(files[i], DEREGISTER, place.handle));
		EXPECT_FALSE(stall->returned);
		EXPECT_EQ(0, stall_end(stall));
	}
}

static volatile bool found_none;

static void *deregister_first(void *raw)
{
	int result = CALL_ON((struct raw *)raw, DEREGISTER, 1);

	if (result == -ENOENT)
		found_none = true;
	else
		MUST(result);
	return NULL;
}

static void *register_another(void *raw)
{
	place_on(raw);
	return NULL;
}

TEST_F(domain, waiting_for_the_firmware_holds_up_nothing)
{
	void *(*const bodies[])(void *raw) = { deregister_first, deregister_first,
					       register_another };
	pthread_t threads[ARRAY_SIZE(bodies)];
	struct raw *raw;
	long pinned;

	NEED_LAB("hold commands back");
	NEED_DOORBELL();
	raw = raw_open();
	place_on(raw);
	pinned = census_of("VmPin:");
	lab_knob("command_delay_us", HELD_US);
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++)
		MUST(-pthread_create(&threads[i], NULL, bodies[i], raw));
	/* Then one thread is destroying a key, and one has pinned its page and is making one. */
	SLEEP_UNTIL(found_none && census_of("VmPin:") > pinned);
	EXPECT_EQ(0, CALL(raw, ARM, &(struct ucx1_ioc_arm) {}));
	lab_restore();
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++)
		pthread_join(threads[i], NULL);
}

TEST_F(domain, a_context_ends_under_a_stalled_registration)
{
	struct raw *raw = raw_open();
	struct stall *stall = stall_begin(raw, register_page);

	if (!stall)
		SKIP(return, NO_STALLED_PINS);
	EXPECT_EQ(0, close_context(raw));
	EXPECT_TRUE(raw->status->lost);
	EXPECT_EQ(-ENODEV, stall_end(stall));
}

static void stall_until_killed(struct child *parent, void *arg)
{
	struct raw *domain = raw_domain();
	bool stalled = stall_begin(domain, register_page) &&
		       stall_begin(raw_finish(raw_blank_in(domain)), register_page);

	child_send(parent, &stalled, sizeof(stalled));
	pause();
}

TEST_F(domain, a_process_dies_in_a_stalled_registration)
{
	struct child child = child_start(stall_until_killed, NULL);
	bool stalled;

	child_receive(&child, &stalled, sizeof(stalled));
	child_signal(&child, SIGKILL);
	if (!stalled)
		SKIP(return, NO_STALLED_PINS);
}

/* Any thread may deregister any region, so the handles are guesses. */
static void *register_until_the_end(void *raw)
{
	for (uint32_t round = 0;; round++) {
		int made = register_page(raw, &round);
		int gone = CALL_ON((struct raw *)raw, DEREGISTER, 1 + round % RACERS);

		if ((made && made != -ENODEV) || (gone && gone != -ENOENT && gone != -ENODEV))
			FAIL("REGISTER gives %d, DEREGISTER %d", made, gone);
		if (made)
			return NULL;
	}
}

TEST_F(domain, registrations_race_with_each_other_and_with_the_end)
{
	struct raw *domain = raw_domain();
	pthread_t threads[RACERS];

	for (int round = 0; round < RACE_ROUNDS; round++) {
		struct raw *raw = raw_finish(raw_blank_in(domain));

		for (int i = 0; i < RACERS; i++)
			MUST(-pthread_create(&threads[i], NULL, register_until_the_end, raw));
		usleep(round * 1000);
		ASSERT_EQ(0, close_context(raw));
		for (int i = 0; i < RACERS; i++)
			pthread_join(threads[i], NULL);
		raw_drop(raw);
	}
}

TEST_HARNESS_MAIN
