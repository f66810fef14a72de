// SPDX-License-Identifier: GPL-2.0-only
/* Memory on the adapter. */
#define ONLY_ADAPTERS

#include <sys/mman.h>

#include "common/duo.h"
#include "common/raw.h"
#include "common/transports.h"

#define NEED_DEVICE_MEMORY()                                                             \
	NEED(device_has(UCX1_CAP_DEVICE_MEMORY) && device_has(UCX1_CAP_WRITE_COMBINING), \
	     "device memory")
#define COPYING "zcopy_threshold=1m device_segment_size=512"
#define PAGE 4096

static uint64_t sends(struct duo duo)
{
	return node_info(duo.from->node).device_memory_sends;
}

static void put_and_check(struct duo duo, size_t length)
{
	struct region *region = region_open(duo.to->node, SEGMENT, UCX1_MEM_ALL);
	uint8_t bytes[SEGMENT];

	weave(bytes, length, length);
	POST(ucx1_put_copy(duo.from->ep, bytes, length, region->address, region->rkey));
	CHECK_EQ(0, ep_flush(duo.from->ep));
	CHECK(is_woven(region->bytes, length, length));
	CHECK(all_bytes_are(region->bytes + length, SEGMENT - length, 0));
}

TEST_F(on, it_carries_what_lies_between_the_inline_limit_and_its_segment_size)
{
	const size_t lengths[] = { UCX1_SHORT_MAX, UCX1_SHORT_MAX + 1, 255, 256, 512, 513 };
	uint64_t reads = in_lab() ? lab_count("device_memory_reads") : 0, wanted = 0;
	struct duo duo;

	NEED_DEVICE_MEMORY();
	duo = duo_open(COPYING " %s", variant->settings);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		put_and_check(duo, lengths[i]);
		wanted += lengths[i] > UCX1_SHORT_MAX && lengths[i] <= 512;
		EXPECT_EQ(wanted, sends(duo));
	}
	for (enum traffic kind = 0; kind < MESSAGE_KINDS; kind++) {
		duo_exchange(duo, kind, COPIED_BYTES + 1);
		EXPECT_EQ(0, ep_flush(duo.from->ep));
		EXPECT_EQ(++wanted, sends(duo));
	}
	if (in_lab())
		EXPECT_LE(reads + wanted, lab_count("device_memory_reads"));
}

TEST_F(on, busy_segments_leave_the_rest_to_host_memory)
{
	struct job jobs[8] = {};
	struct duo duo;

	NEED_DEVICE_MEMORY();
	duo = duo_open(COPYING " device_segments=3 %s rc_threshold=1k", variant->settings);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		tag_send(duo.from->ep, payload_woven(UCX1_CONTIGUOUS, COPIED_BYTES, i), 1,
			 &jobs[i]);
	EXPECT_EQ(3, sends(duo));
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		struct payload *target = payload_open(UCX1_CONTIGUOUS, COPIED_BYTES);
		struct job receive = {};

		tag_receive(duo.to->node, target, EXACTLY(1), &receive);
		EXPECT_EQ(0, JOB_AWAIT(&receive));
		EXPECT_TRUE(payload_holds(target, COPIED_BYTES, i));
	}
}

TEST_F(on, worker_does_without_if_it_is_off_absent_or_used_up)
{
	struct ucx1_ioc_device_memory cmd = { .length = UCX1_MAX_DEVICE_MEMORY };
	struct duo duo = duo_open(COPYING " device_segment_size=off %s", variant->settings);
	int err;

	NEED_GUEST("take all device memory");
	put_and_check(duo, COPIED_BYTES);
	EXPECT_EQ(0, sends(duo));

	while (!(err = CALL(raw_open(), DEVICE_MEMORY, &cmd)) || (cmd.length /= 2) >= PAGE)
		;
	EXPECT_EQ(device_has(UCX1_CAP_DEVICE_MEMORY) ? -ENOSPC : -EOPNOTSUPP, err);
	duo = duo_open(COPYING " %s", variant->settings);
	put_and_check(duo, COPIED_BYTES);
	duo_exchange(duo, TAGGED, COPIED_BYTES);
	EXPECT_EQ(0, sends(duo));
}

static volatile uint32_t *take_page(struct raw *raw)
{
	struct ucx1_ioc_device_memory cmd = { .length = 1 };

	CHECK_EQ(0, CALL(raw, DEVICE_MEMORY, &cmd));
	CHECK_EQ(PAGE, cmd.out_area.length);
	CHECK_EQ(-EEXIST, CALL(raw, DEVICE_MEMORY, &cmd));
	return raw_map(raw, &cmd.out_area, PROT_READ | PROT_WRITE);
}

static bool all_words_are(const volatile uint32_t *words, uint32_t value)
{
	for (size_t i = 0; i < PAGE / sizeof(*words); i++) {
		if (words[i] != value)
			return false;
	}
	return true;
}

static void fill(volatile uint32_t *words, uint32_t value)
{
	for (size_t i = 0; i < PAGE / sizeof(*words); i++)
		words[i] = value;
}

TEST(next_owner_finds_it_wiped_and_out_of_the_last_ones_reach)
{
	volatile uint32_t *first, *second;
	struct raw *raw;

	NEED(device_has(UCX1_CAP_DEVICE_MEMORY), "device memory");
	scene_begin();
	raw = raw_open();
	first = take_page(raw);
	fill(first, 0x5ec2e7);
	EXPECT_TRUE(all_words_are(first, 0x5ec2e7));
	EXPECT_EQ(0, CALL(raw, CLOSE, &(struct ucx1_ioc_plain) {}));

	second = take_page(raw_open());
	EXPECT_TRUE(all_words_are(second, 0));
	fill(first, 1);
	EXPECT_TRUE(all_words_are(second, 0));
	munmap((void *)first, PAGE);
	munmap((void *)second, PAGE);
	raw_end();
}

TEST(lengths_out_of_range_are_refused)
{
	struct ucx1_ioc_device_memory cmd = {};
	struct raw *raw;

	NEED(device_has(UCX1_CAP_DEVICE_MEMORY), "device memory");
	scene_begin();
	raw = raw_open();
	EXPECT_EQ(-EINVAL, CALL(raw, DEVICE_MEMORY, &cmd));
	cmd.length = UCX1_MAX_DEVICE_MEMORY + 1;
	EXPECT_EQ(-EINVAL, CALL(raw, DEVICE_MEMORY, &cmd));
	raw_end();
}

TEST_HARNESS_MAIN
