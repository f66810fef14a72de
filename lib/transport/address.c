// SPDX-License-Identifier: BSD-2-Clause
#include "base/blob.h"
#include "base/reason.h"
#include "transport/address.h"
#include "transport/location.h"

#define PKEY_FULL_MEMBER 0x8000
#define MIN_SEGMENT_SIZE 256
#define SPEED_UNIT 100 /* Mbit/s */

/* A worker's address is one of these for each rail. */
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
	uint16_t segment_size;
	uint16_t flags;
	uint16_t lid;
	uint16_t location_flags;
	uint16_t pkey;
	uint16_t mtu;
	uint16_t speed;
	uint8_t rail;
	uint8_t following; /* how many more there are */
};

/* The version also stands for the format of the messages between the two workers. */
static const struct blob_type address_type = {
	.name = "worker address",
	.maker = "ucx1_worker_address()",
	.kind = 'A',
	.version = WIRE_VERSION,
	.older = 1,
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

static int pack(const struct ucx1_worker *rail, unsigned int following, void *buffer, size_t size)
{
	const struct ucx1_ioc_query_address *own = &rail->address;
	struct packed_address packed = {
		.epoch = htobe64(own->out_identity.epoch),
		.cookie = htobe64(own->out_identity.cookie),
		.dc_key = htobe64(own->out_dc_key),
		.context = htobe32(own->out_identity.context),
		.control_qpn = htobe32(own->out_identity.control_qpn),
		.dc_target = htobe32(own->out_dc_target),
		.flush_key = htobe32(own->out_flush_key),
		.segment_size = htobe16(rail->options.segment_size),
		.flags = htobe16((worker_frames(rail) ? ADDRESS_FRAMES : 0) |
				 (rail->taglist ? ADDRESS_MATCHES : 0)),
		.lid = htobe16(own->out_identity.location.lid),
		.location_flags = htobe16(own->out_identity.location.flags),
		.pkey = htobe16(own->out_pkey),
		.mtu = htobe16(own->out_mtu),
		.speed = htobe16(smaller(rail->info.speed / SPEED_UNIT, UINT16_MAX)),
		.rail = rail->rail,
		.following = following,
	};

	memcpy(packed.gid, own->out_identity.location.gid, sizeof(packed.gid));
	return blob_export(&address_type, &packed, buffer, size);
}

/* An address with only this rail in it. Returns its length. */
int address_pack_rail(struct ucx1_worker *rail, void *buffer, size_t size)
{
	address_follow(rail);
	return pack(rail, 0, buffer, size);
}

EXPORT int ucx1_worker_address(struct ucx1_worker *worker, void *buffer, size_t size)
{
	WORKER_GUARD(worker);
	const size_t each = sizeof(struct packed_address);
	struct ucx1_worker *live[UCX1_RAILS_MAX];
	size_t count = 0;
	int err = worker_check(worker) ?: address_refresh(worker);

	if (err)
		return err;
	if (!buffer)
		return fail_null("buffer");
	for_each_rail(rail, worker) {
		if (rail == worker || !address_refresh(rail))
			live[count++] = rail;
	}
	if (size < count * each)
		return fail(-ENOSPC, "the worker address needs a buffer of %zu bytes, not %zu",
			    count * each, size);
	for (size_t i = 0; i < count; i++)
		pack(live[i], count - 1 - i, (uint8_t *)buffer + i * each, each);
	return (int)(count * each);
}

static struct address unpack(const struct packed_address *packed)
{
	struct address address = {
		.identity.epoch = be64toh(packed->epoch),
		.identity.cookie = be64toh(packed->cookie),
		.identity.context = be32toh(packed->context),
		.identity.control_qpn = be32toh(packed->control_qpn),
		.identity.location.lid = be16toh(packed->lid),
		.identity.location.flags = be16toh(packed->location_flags),
		.target.number = be32toh(packed->dc_target),
		.target.key = be64toh(packed->dc_key),
		.flush_key = be32toh(packed->flush_key),
		.segment_size = be16toh(packed->segment_size),
		.speed = be16toh(packed->speed) * SPEED_UNIT,
		.pkey = be16toh(packed->pkey),
		.mtu = be16toh(packed->mtu),
		.flags = be16toh(packed->flags),
		.rail = packed->rail,
		.version = packed->header.version,
	};

	memcpy(address.identity.location.gid, packed->gid, sizeof(packed->gid));
	address.target.location = address.identity.location;
	return address;
}

int address_unpack(const void *buffer, size_t length, struct addresses *addresses)
{
	struct packed_address packed;
	size_t used = 0;

	addresses->count = 0;
	do {
		int err = blob_import(&address_type, &packed,
				      used ? (const uint8_t *)buffer + used : buffer,
				      length - used);

		if (err)
			return err;
		if (be16toh(packed.segment_size) < MIN_SEGMENT_SIZE ||
		    packed.rail >= UCX1_RAILS_MAX ||
		    addresses->count + packed.following >= UCX1_RAILS_MAX)
			return fail(-EINVAL, "the worker address is garbled; pass what %s wrote",
				    address_type.maker);
		addresses->rails[addresses->count++] = unpack(&packed);
		used += sizeof(packed);
	} while (packed.following);
	return 0;
}

int address_check_version(const struct address *address)
{
	_Static_assert(WIRE_VERSION == 2, "the reason names both versions");
	if (address->version != WIRE_VERSION)
		return fail_because(FAILURE_OLD_WIRE);
	return 0;
}

/* 0 if the two ports might reach each other. Both sides come to the same answer. */
int address_check_fabric(struct ucx1_worker *worker, const struct address *address)
{
	const struct ucx1_ioc_query_address *own = &worker->address;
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
	return 0;
}

static int check_matching(const struct ucx1_worker *worker, const struct address *address, bool dc)
{
	bool frames = worker_frames(worker);

	if (frames != !!(address->flags & ADDRESS_FRAMES))
		return fail(-EHOSTUNREACH, "tag_offload is %s here and %s at the peer",
			    frames ? "on" : "off", frames ? "off" : "on");
	/* A matching queue serves one transport. */
	if (!dc && ((worker->taglist && worker->address.out_dc_target) ||
		    ((address->flags & ADDRESS_MATCHES) && address->target.number)))
		return fail(-EHOSTUNREACH,
			    "with tag_offload, both workers need the same transport and MTU; set transport to rc");
	return 0;
}

/* Returns the transport to start on, or an error that names the mismatch. */
int address_choose_transport(struct ucx1_worker *worker, const struct address *address)
{
	const struct ucx1_ioc_query_address *own = &worker->address;
	bool dc, only_dc = worker->options.transport == UCX1_TRANSPORT_DC;
	int err = address_check_version(address) ?: address_check_fabric(worker, address);

	if (err)
		return err;
	if (only_dc && !address->target.number)
		return fail(-EHOSTUNREACH,
			    "transport is dc here, but the peer has only rc; use auto or rc");
	if (only_dc && address->mtu != own->out_mtu)
		return fail(-EHOSTUNREACH,
			    "the MTU is %u here and %u at the peer; set transport to auto or rc",
			    own->out_mtu, address->mtu);

	dc = own->out_dc_target && address->target.number && address->mtu == own->out_mtu;
	return check_matching(worker, address, dc) ?: dc ? UCX1_TRANSPORT_DC : UCX1_TRANSPORT_RC;
}
