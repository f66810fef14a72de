// SPDX-License-Identifier: GPL-2.0-only
/* Memory that only adapters touch. udmabuf stands in for a GPU, and its memfd shows the bytes. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/duo.h"
#include "common/scene.h"
#include "common/transports.h"

#define SIZE KIB(64)
#define OFFSET 5000 /* of what is registered */
#define NEED_UDMABUF() NEED(!access("/dev/udmabuf", W_OK), "udmabuf")
#define NEED_DMABUF()                                                       \
	do {                                                                \
		NEED(device_has(UCX1_CAP_DMABUF), "a device for dma-bufs"); \
		NEED_UDMABUF();                                             \
	} while (0)

struct buffer {
	struct ucx1_mem *mem;
	uint8_t *address; /* by which the library knows it */
	uint8_t *view;
};

static int make_dmabuf(uint8_t **view)
{
	struct udmabuf_create create = { memfd_create("dmabuf", MFD_ALLOW_SEALING), .size = SIZE };
	int device = open("/dev/udmabuf", O_RDWR), fd;

	CHECK(!ftruncate(create.memfd, SIZE) && !fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	*view = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, create.memfd, 0);
	memset(*view, BLANK, SIZE);
	fd = ioctl(device, UDMABUF_CREATE, &create);
	CHECK(fd >= 0);
	close(device);
	close(create.memfd);
	return fd;
}

static struct buffer buffer_open(struct node *node, unsigned int access)
{
	struct buffer buffer;
	int fd = make_dmabuf(&buffer.view);

	MUST(ucx1_mem_register_dmabuf(node->worker, fd, OFFSET, SIZE - OFFSET, access,
				      &buffer.mem));
	close(fd);
	buffer.address = ucx1_mem_address(buffer.mem);
	buffer.view += OFFSET;
	return buffer;
}

static bool holds(struct buffer buffer, size_t length, uint64_t seed)
{
	return is_woven(buffer.view, length, seed) &&
	       all_bytes_are(buffer.view - OFFSET, OFFSET, BLANK) &&
	       all_bytes_are(buffer.view + length, SIZE - OFFSET - length, BLANK);
}

static struct payload *as_payload(struct buffer buffer, size_t length)
{
	struct payload *payload = zalloc(sizeof(*payload));

	*payload =
		(struct payload) { .length = length, .bytes = buffer.address, .mem = buffer.mem };
	return payload;
}

static void check_type(const struct job *job)
{
	CHECK_EQ(UCX1_MEMORY_DMABUF, job->info.memory_type);
	CHECK(strstr(job->info.description, "dma-buf memory"));
}

TEST_F(on, puts_and_gets_go_between_two_of_them)
{
	const size_t lengths[] = { 1, COPIED_BYTES, SIZE - OFFSET };
	struct duo duo;

	NEED_DMABUF();
	duo = duo_open("%s", variant->settings);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		struct buffer here = buffer_open(duo.from->node, UCX1_MEM_LOCAL_WRITE);
		struct buffer there = buffer_open(duo.to->node, UCX1_MEM_ALL);
		enum traffic kind = i & 1 ? GET : PUT;
		struct packed_key packed;
		struct job job = {};

		packed.length = MUST(ucx1_rkey_pack(there.mem, packed.bytes, UCX1_RKEY_MAX));
		duo.from->remote.rkey = key_unpack(&packed);
		duo.from->remote.address = ucx1_rkey_address(duo.from->remote.rkey);
		weave(kind == PUT ? here.view : there.view, lengths[i / 2], i);
		side_send(duo.from, kind, as_payload(here, lengths[i / 2]), &job);
		EXPECT_EQ(0, JOB_AWAIT(&job));
		EXPECT_EQ(0, ep_flush(duo.from->ep));
		EXPECT_TRUE(holds(kind == PUT ? there : here, lengths[i / 2], i));
		check_type(&job);
	}
}

static void send_from(struct duo duo, enum traffic kind, enum ucx1_datatype type, size_t length)
{
	struct buffer source = buffer_open(duo.from->node, 0);
	struct payload *target = payload_open(type, length);
	struct job send = {}, receive = {};

	weave(source.view, length, length);
	side_send(duo.from, kind, as_payload(source, length), &send);
	side_receive(duo.to, kind, target, &receive);
	CHECK_EQ(0, JOB_AWAIT(&send));
	CHECK_EQ(0, JOB_AWAIT(&receive));
	CHECK(payload_holds(target, length, length));
	CHECK_EQ(UCX1_MEMORY_HOST, receive.info.memory_type);
	check_type(&send);
	MUST(ucx1_mem_deregister(source.mem));
}

static void receive_into(struct duo duo, enum traffic kind, enum ucx1_datatype type, size_t length)
{
	struct buffer target = buffer_open(duo.to->node, UCX1_MEM_LOCAL_WRITE);
	struct job send = {}, receive = {};

	side_send(duo.from, kind, payload_woven(type, length, length), &send);
	if (type == UCX1_IOVEC)
		settle();
	side_receive(duo.to, kind, as_payload(target, SIZE - OFFSET), &receive);
	CHECK_EQ(0, JOB_AWAIT(&send));
	CHECK_EQ(0, JOB_AWAIT(&receive));
	CHECK_EQ(length, receive.info.length);
	CHECK(holds(target, length, length));
	check_type(&receive);
	MUST(ucx1_mem_deregister(target.mem));
}

/* The library's addresses for it trap, so a touch by the CPU would end the test. */
TEST_F(on, messages_of_every_kind_go_from_and_to_one)
{
	NEED_DMABUF();
	for (int offload = 0; offload < 2; offload++) {
		struct duo duo = duo_open("%s tag_key=0x5eed tag_offload=%d", variant->settings,
					  offload);

		for (size_t i = 0; i < LENGTHS * DATATYPES; i++) {
			for (enum traffic kind = 0; kind < MESSAGE_KINDS; kind += 1 + offload * 3) {
				in_case("%s, %s, %zu bytes", kind_names[kind],
					datatype_names[i / LENGTHS], each_length[i % LENGTHS]);
				send_from(duo, kind, i / LENGTHS, each_length[i % LENGTHS]);
				if (kind != STREAMED)
					receive_into(duo, kind, i / LENGTHS,
						     each_length[i % LENGTHS]);
			}
		}
		EXPECT_EQ(1, node_info(duo.to->node).endpoints);
	}
}

TEST_F(on, rendezvous_between_two_copies_nothing_and_leaves_no_key)
{
	struct job send = {}, receive = {};
	struct buffer source, target;
	struct duo duo;

	NEED_DMABUF();
	duo = duo_open("%s", variant->settings);
	source = buffer_open(duo.from->node, 0);
	target = buffer_open(duo.to->node, UCX1_MEM_LOCAL_WRITE);
	for (int i = 0; i < 2; i++) {
		weave(source.view, RENDEZVOUS_BYTES, i);
		side_receive(duo.to, TAGGED, as_payload(target, RENDEZVOUS_BYTES - 1), &receive);
		side_send(duo.from, TAGGED, as_payload(source, RENDEZVOUS_BYTES), &send);
		EXPECT_EQ(0, JOB_AWAIT(&send));
		EXPECT_EQ(-EMSGSIZE, JOB_AWAIT(&receive));
		EXPECT_TRUE(holds(target, RENDEZVOUS_BYTES - 1, i));
	}
	EXPECT_EQ(2, node_info(duo.to->node).get_zcopy);
	EXPECT_EQ(0, node_info(duo.from->node).cache_entries);
}

TEST_F(on, misuse_is_refused_with_its_cause)
{
	struct ucx1_request_options options = { .size = sizeof(options) };
	struct ucx1_worker *worker;
	struct buffer buffer;
	struct ucx1_mem *mem;
	struct node *apart;
	struct duo duo;
	uint8_t *view;
	int fd;

	NEED_UDMABUF();
	duo = duo_open("%s", variant->settings);
	worker = duo.from->node->worker;
	fd = make_dmabuf(&view);
	if (!device_has(UCX1_CAP_DMABUF)) {
		EXPECT_EQ(-EOPNOTSUPP, ucx1_mem_register_dmabuf(worker, fd, 0, SIZE, 0, &mem));
		return;
	}
	EXPECT_EQ(-EBADF, ucx1_mem_register_dmabuf(worker, -1, 0, SIZE, 0, &mem));
	EXPECT_EQ(-EINVAL, ucx1_mem_register_dmabuf(worker, ucx1_worker_fd(worker), 0, 1, 0, &mem));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "this is none"));
	EXPECT_EQ(-EINVAL, ucx1_mem_register_dmabuf(worker, fd, 1, SIZE, 0, &mem));
	EXPECT_TRUE(MENTIONS(ucx1_last_error(), "lacks 65536 bytes at offset 1"));
	EXPECT_EQ(-EINVAL, ucx1_mem_register_dmabuf(worker, fd, 0, 0, 0, &mem));
	EXPECT_EQ(-EINVAL, ucx1_mem_register_dmabuf(worker, fd, UINT64_MAX, 2, 0, &mem));

	buffer = buffer_open(duo.from->node, 0);
	options.mem = buffer.mem;
	EXPECT_EQ(-ERANGE, ucx1_tag_send(duo.from->ep, buffer.address, SIZE, 1, &options, NULL));
	apart = node_open("private_memory=yes");
	EXPECT_EQ(-EINVAL, ucx1_tag_send(ep_open(apart, &apart->address, 0), buffer.address, 1, 1,
					 &options, NULL));
	EXPECT_EQ(-EACCES, ucx1_tag_receive(worker, buffer.address, 1, ANY_TAG, &options, NULL));
	options.flags = UCX1_EAGER;
	EXPECT_EQ(-EINVAL, ucx1_stream_send(duo.from->ep, buffer.address, 1, &options, NULL));
	buffer = buffer_open(duo.from->node, UCX1_MEM_LOCAL_WRITE);
	options = (struct ucx1_request_options) { .size = sizeof(options), .mem = buffer.mem };
	EXPECT_EQ(-EOPNOTSUPP,
		  ucx1_stream_receive(duo.from->ep, buffer.address, 1, &options, NULL));
}

TEST_HARNESS_MAIN
