/* SPDX-License-Identifier: BSD-2-Clause */
/* Registered memory, and the checks that keep a bad range from failing a whole queue. */
#ifndef UCX1_TRANSPORT_MEMORY_H
#define UCX1_TRANSPORT_MEMORY_H

#include "transport/types.h"

int memory_allocate(struct ucx1_worker *worker, size_t length, const char *purpose,
		    struct ucx1_mem **mem);
int memory_watch(struct ucx1_worker *worker, void *address, size_t length, unsigned int access,
		 struct ucx1_mem **mem);
int memory_alias(const struct ucx1_mem *dmabuf, struct ucx1_mem **mem);
bool memory_extend(struct ucx1_mem *mem, struct ucx1_worker *rail);
void *map_sparse(size_t size);
bool memory_can_spare(const struct ucx1_worker *worker, size_t length);
void memory_release_all(struct ucx1_worker *worker);
int64_t iov_check(const struct ucx1_worker *worker, const struct ucx1_iov *iov, size_t count,
		  unsigned int access);
uint8_t *iov_add_buffers(const struct ucx1_ep *ep, uint8_t *at, const struct ucx1_iov *iov,
			 size_t count);
int rkey_check(const struct ucx1_rkey *rkey, const struct ucx1_ep *ep, uint64_t address,
	       uint64_t length, unsigned int access);

static inline bool rkey_reaches(const struct ucx1_rkey *rkey, unsigned int peer_rail)
{
	return rkey->rails >> peer_rail & 1;
}

static HOT_INLINE bool rkey_fits(const struct ucx1_rkey *rkey, const struct ucx1_ep *ep)
{
	return rkey->keys[ep->peer_rail].owner == ep->peer_life;
}

static HOT_INLINE bool range_holds(uint64_t start, uint64_t size, uint64_t address, uint64_t length)
{
	uint64_t end;

	return !__builtin_add_overflow(address - start, length, &end) && end <= size;
}

/* rkey_check() without the explanation. */
static HOT_INLINE bool rkey_allows(const struct ucx1_rkey *rkey, const struct ucx1_ep *ep,
				   uint64_t address, uint64_t length, unsigned int access)
{
	return rkey && rkey_reaches(rkey, ep->peer_rail) && rkey_fits(rkey, ep) &&
	       (rkey->access & access) && range_holds(rkey->address, rkey->length, address, length);
}

#endif
