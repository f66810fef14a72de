// SPDX-License-Identifier: BSD-2-Clause
/* Remote keys. */
#include <inttypes.h>

#include "base/blob.h"
#include "transport/memory.h"

struct packed_rkey {
	struct blob_header header;
	uint64_t address;
	uint64_t length;
	uint32_t access;
	uint32_t rails;
	uint32_t keys[UCX1_RAILS_MAX];
	uint32_t owners[UCX1_RAILS_MAX];
};

static const struct blob_type rkey_type = {
	.name = "remote key",
	.maker = "ucx1_rkey_pack()",
	.kind = 'K',
	.version = 1,
	.length = sizeof(struct packed_rkey),
};

EXPORT int ucx1_rkey_pack(const struct ucx1_mem *mem, void *buffer, size_t size)
{
	int err = mem ? worker_check(mem->worker) : fail_null("mem");
	struct packed_rkey packed = {};

	if (err)
		return err;
	packed.address = htobe64((uintptr_t)mem->address);
	packed.length = htobe64(mem->length);
	packed.rails = htobe32(mem->rails);
	packed.access = htobe32(mem->access);
	for_each_rail(rail, mem->worker) {
		packed.keys[rail->rail] = htobe32(mem->keys[rail->rail]);
		packed.owners[rail->rail] = htobe32(rail->life);
	}
	return blob_export(&rkey_type, &packed, buffer, size);
}

EXPORT int ucx1_rkey_unpack(const void *buffer, size_t length, struct ucx1_rkey **rkey_out)
{
	struct packed_rkey packed;
	struct ucx1_rkey *rkey;
	int err;

	if (!rkey_out)
		return fail_null("rkey");
	err = blob_import(&rkey_type, &packed, buffer, length);
	if (err)
		return err;
	if (be64toh(packed.length) > UINT64_MAX - be64toh(packed.address))
		return fail(-EINVAL, "the remote key is garbled; pass what %s wrote",
			    rkey_type.maker);

	rkey = malloc(sizeof(*rkey));
	if (!rkey)
		return fail_memory();
	rkey->address = be64toh(packed.address);
	rkey->length = be64toh(packed.length);
	rkey->rails = be32toh(packed.rails);
	rkey->access = be32toh(packed.access);
	for (unsigned int i = 0; i < UCX1_RAILS_MAX; i++) {
		bool writable = (rkey->access & UCX1_MEM_REMOTE_WRITE) && rkey_reaches(rkey, i);

		rkey->keys[i] = (struct rail_key) {
			.writable = writable ? rkey->length : 0,
			.key = be32toh(packed.keys[i]),
			.owner = be32toh(packed.owners[i]),
		};
	}
	*rkey_out = rkey;
	return 0;
}

EXPORT int ucx1_rkey_fits(const struct ucx1_rkey *rkey, struct ucx1_ep *ep)
{
	WORKER_GUARD(ep_worker(ep));
	int err = rkey ? ep_check(ep) : fail_null("rkey");

	if (err)
		return err;
	if (ep->flags & EP_DIALLING)
		return fail(-ENOTCONN, "the listener has not yet said which worker it is");
	return rkey_fits(rkey, ep);
}

EXPORT uint64_t ucx1_rkey_address(const struct ucx1_rkey *rkey)
{
	return rkey ? rkey->address : 0;
}

EXPORT uint64_t ucx1_rkey_length(const struct ucx1_rkey *rkey)
{
	return rkey ? rkey->length : 0;
}

EXPORT void ucx1_rkey_free(struct ucx1_rkey *rkey)
{
	free(rkey);
}

int rkey_check(const struct ucx1_rkey *rkey, const struct ucx1_ep *ep, uint64_t address,
	       uint64_t length, unsigned int access)
{
	if (!rkey)
		return fail_null("rkey");
	if (!rkey_reaches(rkey, ep->peer_rail))
		return fail(-EACCES, "the peer could not register this memory on its rail %u",
			    ep->peer_rail);
	if (!rkey_fits(rkey, ep) && !(ep->flags & EP_DIALLING) && !ep->failure)
		return fail(-ESTALE,
			    "the key is of another worker than the endpoint's peer; if that has restarted, get a new key");
	if (access & ~rkey->access)
		return fail(-EACCES,
			    "the peer did not register this memory with UCX1_MEM_REMOTE_%s",
			    access == UCX1_MEM_REMOTE_READ  ? "READ" :
			    access == UCX1_MEM_REMOTE_WRITE ? "WRITE" :
							      "ATOMIC");
	if (!range_holds(rkey->address, rkey->length, address, length))
		return fail(-ERANGE,
			    "%" PRIu64 " bytes at %#" PRIx64 " are outside the key's %" PRIu64
			    " at %#" PRIx64,
			    length, address, rkey->length, rkey->address);
	return 0;
}
