// SPDX-License-Identifier: BSD-2-Clause
#include "base/blob.h"
#include "transport/shm/address.h"

struct packed_address {
	struct blob_header header;
	uint64_t host;
	uint64_t cookie;
	uint32_t id;
	uint32_t pid;
	uint32_t pd;
	uint32_t allowance;
	uint16_t segment_size;
	uint8_t following; /* how many more records there are */
	uint8_t reserved[5];
};

/* The version also stands for the format of the rings, and of the messages in them. */
static const struct blob_type address_type = {
	.name = "worker address",
	.maker = "ucx1_worker_address()",
	.kind = SHM_ADDRESS_KIND,
	.version = WIRE_VERSION,
	.length = sizeof(struct packed_address),
};

int shm_address_pack(struct rail *base, unsigned int following, uint8_t *record)
{
	struct shm_rail *rail = to_rail(base);
	struct packed_address packed = {
		.host = htobe64(rail->host),
		.cookie = htobe64(rail->name.cookie),
		.id = htobe32(rail->name.id),
		.pid = htobe32(rail->pid),
		.pd = htobe32(base->pd->id),
		.allowance = htobe32(base->group->allowance),
		.segment_size = htobe16(base->group->options.segment_size),
		.following = following,
	};

	if (base->lost)
		return device_explain(&rail->mailbox, -ENODEV, "reading the worker's address", 0);
	return blob_export(&address_type, &packed, record, sizeof(packed));
}

int shm_address_unpack(const void *buffer, size_t length, struct address *address)
{
	struct packed_address packed;
	int err = blob_import(&address_type, &packed, buffer, length);

	if (err)
		return err;
	*address = (struct address) {
		.rank = be64toh(packed.cookie),
		.pd = be32toh(packed.pd),
		.allowance = be32toh(packed.allowance),
		.following = packed.following,
	};
	memcpy(address->record, &packed, sizeof(packed));
	if (be16toh(packed.segment_size) < MIN_SEGMENT_SIZE || !address->pd)
		return fail(-EINVAL, "the worker address is garbled; pass what %s wrote",
			    address_type.maker);
	return sizeof(packed);
}

struct peer_mailbox shm_address_mailbox(const struct address *address)
{
	struct packed_address packed;

	memcpy(&packed, address->record, sizeof(packed));
	return (struct peer_mailbox) {
		.name = { .cookie = be64toh(packed.cookie), .id = be32toh(packed.id) },
		.host = be64toh(packed.host),
		.pid = (pid_t)be32toh(packed.pid),
		.segment_size = be16toh(packed.segment_size),
	};
}

int shm_address_reach(struct rail *base, const struct address *address, uint32_t *distance)
{
	if (shm_address_mailbox(address).host != to_rail(base)->host)
		return fail(-EHOSTUNREACH, "shared memory does not reach the peer");
	*distance = 0;
	return 0;
}
