// SPDX-License-Identifier: BSD-2-Clause
#include "base/blob.h"
#include "transport/address.h"
#include "transport/location.h"

#define PKEY_FULL_MEMBER 0x8000
#define MIN_SEGMENT_SIZE 256

struct packed_address {
	struct blob_header header;
	uint64_t epoch;
	uint64_t cookie;
	uint64_t dc_key;
	uint8_t gid[16];
	uint32_t context;
	uint32_t control_qpn;
	uint32_t dc_target;
	uint32_t flush_key;
	uint32_t segment_size;
	uint16_t lid;
	uint16_t location_flags;
	uint16_t pkey;
	uint16_t mtu;
	uint32_t reserved;
};

/* The version also stands for the format of the messages between the two workers. */
static const struct blob_type address_type = {
	.name = "worker address",
	.maker = "ucx1_worker_address()",
	.kind = 'A',
	.version = 1,
	.length = sizeof(struct packed_address),
};

_Static_assert(sizeof(struct packed_address) == 80, "the address has no hidden padding");

int address_refresh(struct ucx1_worker *worker)
{
	int err;

	worker->address_changes_seen = __atomic_load_n(&worker->device.status->address_changes,
						       __ATOMIC_ACQUIRE);
	err = device_command(&worker->device, UCX1_IOC(QUERY_ADDRESS), &worker->address,
			     sizeof(worker->address));
	if (err)
		return device_explain(&worker->device, err, "reading the worker's address", 0);
	worker->info.gid_index = worker->address.out_gid_index;
	worker->info.mtu = worker->address.out_mtu;
	return 0;
}

/* Takes in a change that the kernel has announced. */
void address_follow(struct ucx1_worker *worker)
{
	if (__atomic_load_n(&worker->device.status->address_changes, __ATOMIC_RELAXED) !=
	    worker->address_changes_seen)
		address_refresh(worker);
}

EXPORT int ucx1_worker_address(struct ucx1_worker *worker, void *buffer, size_t size)
{
	WORKER_GUARD(worker);
	const struct ucx1_ioc_query_address *own;
	struct packed_address packed;
	int err = worker_check(worker);

	if (!err)
		err = address_refresh(worker);
	if (err)
		return err;

	own = &worker->address;
	packed = (struct packed_address) {
		.epoch = htobe64(own->out_identity.epoch),
		.cookie = htobe64(own->out_identity.cookie),
		.dc_key = htobe64(own->out_dc_key),
		.context = htobe32(own->out_identity.context),
		.control_qpn = htobe32(own->out_identity.control_qpn),
		.dc_target = htobe32(own->out_dc_target),
		.flush_key = htobe32(own->out_flush_key),
		.segment_size = htobe32(worker->options.segment_size),
		.lid = htobe16(own->out_identity.location.lid),
		.location_flags = htobe16(own->out_identity.location.flags),
		.pkey = htobe16(own->out_pkey),
		.mtu = htobe16(own->out_mtu),
	};
	memcpy(packed.gid, own->out_identity.location.gid, sizeof(packed.gid));
	return blob_export(&address_type, &packed, buffer, size);
}

int address_unpack(const void *buffer, size_t length, struct address *address)
{
	struct packed_address packed;
	int err = blob_import(&address_type, &packed, buffer, length);

	if (err)
		return err;

	*address = (struct address) {
		.identity.epoch = be64toh(packed.epoch),
		.identity.cookie = be64toh(packed.cookie),
		.identity.context = be32toh(packed.context),
		.identity.control_qpn = be32toh(packed.control_qpn),
		.identity.location.lid = be16toh(packed.lid),
		.identity.location.flags = be16toh(packed.location_flags),
		.target.number = be32toh(packed.dc_target),
		.target.key = be64toh(packed.dc_key),
		.flush_key = be32toh(packed.flush_key),
		.segment_size = be32toh(packed.segment_size),
		.pkey = be16toh(packed.pkey),
		.mtu = be16toh(packed.mtu),
	};
	memcpy(address->identity.location.gid, packed.gid, sizeof(packed.gid));
	address->target.location = address->identity.location;

	if (address->segment_size < MIN_SEGMENT_SIZE)
		return fail(-EINVAL, "the worker address is garbled; pass what %s wrote",
			    address_type.maker);
	return 0;
}

/* Returns the transport to start on, or an error that names the mismatch. */
int address_choose_transport(struct ucx1_worker *worker, const struct address *address)
{
	const struct ucx1_ioc_query_address *own = &worker->address;
	bool only_dc = worker->options.transport == UCX1_TRANSPORT_DC;
	const char *here, *there = location_kind(&address->identity.location);

	address_follow(worker);
	here = location_kind(&own->out_identity.location);
	if (here != there)
		return fail(-EHOSTUNREACH,
			    "this worker is on %s and the peer on %s; see device and gid_index",
			    here, there);
	if ((own->out_pkey ^ address->pkey) & ~PKEY_FULL_MEMBER)
		return fail(-EHOSTUNREACH,
			    "pkey is %#x here and %#x at the peer; use one partition",
			    own->out_pkey, address->pkey);
	if (!((own->out_pkey | address->pkey) & PKEY_FULL_MEMBER))
		return fail(-EHOSTUNREACH,
			    "neither worker is a full member of partition %#x; see pkey",
			    own->out_pkey);
	if (only_dc && !address->target.number)
		return fail(-EHOSTUNREACH,
			    "transport is dc here, but the peer has only rc; use auto or rc");
	if (only_dc && address->mtu != own->out_mtu)
		return fail(-EHOSTUNREACH,
			    "the MTU is %u here and %u at the peer; set transport to auto or rc",
			    own->out_mtu, address->mtu);

	return own->out_dc_target && address->target.number && address->mtu == own->out_mtu ?
		       UCX1_TRANSPORT_DC :
		       UCX1_TRANSPORT_RC;
}
