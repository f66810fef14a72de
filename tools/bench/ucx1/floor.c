// SPDX-License-Identifier: BSD-2-Clause
/*
 * The least that posts an 8-byte put: no call, no check and no counter, with all
 * that does not change between puts worked out beforehand.
 */
#include "bench/count.h"
#include "subject.h"
#include "transport/post.h"

struct floor {
	uint8_t control[WQE_SEGMENT], vector[WQE_SEGMENT], remote[WQE_SEGMENT], data[WQE_SEGMENT];
	uint8_t *ring;
	uint32_t *record;
	struct doorbell doorbell;
	uint32_t head, mask;
} __attribute__((aligned(WQE_SEGMENT)));

/* Leaves the segments in xmm0, xmm2 and xmm3, the WQE's address in rax and the head in ecx. */
#define BUILD                             \
	"mov %[head], %%ecx\n"            \
	"mov %%ecx, %%eax\n"              \
	"movdqa %[control], %%xmm0\n"     \
	"pinsrb $2, %%ecx, %%xmm0\n"      \
	"pinsrb $1, 1+%[head], %%xmm0\n"  \
	"bswap %[address]\n"              \
	"movdqa %[remote], %%xmm2\n"      \
	"pinsrq $0, %[address], %%xmm2\n" \
	"movq %[word], %%xmm3\n"          \
	"pslldq $4, %%xmm3\n"             \
	"por %[data], %%xmm3\n"           \
	"and %[mask], %%eax\n"            \
	"shl $6, %%eax\n"                 \
	"add %[ring], %%rax\n"

/* Leaves the register to ring in rax. */
#define PUBLISH                  \
	"inc %%ecx\n"            \
	"mov %%ecx, %[head]\n"   \
	"movzwl %%cx, %%ecx\n"   \
	"bswap %%ecx\n"          \
	"mov %[record], %%rax\n" \
	"mov %%ecx, (%%rax)\n"   \
	"mov %[next], %%rax\n"   \
	"mov %[stride], %%rcx\n" \
	"xor %%rcx, %[next]\n"   \
	"sfence\n"

#define STORE_RC "movaps %%xmm0, (%%rax); movaps %%xmm2, 16(%%rax); movaps %%xmm3, 32(%%rax)\n"
#define STORE_DC                                             \
	"movaps %%xmm0, (%%rax); movaps %%xmm1, 16(%%rax)\n" \
	"movaps %%xmm2, 32(%%rax); movaps %%xmm3, 48(%%rax)\n"
#define POST_RC BUILD STORE_RC PUBLISH STORE_RC "movaps %%xmm3, 48(%%rax)"
#define POST_DC BUILD "movdqa %[vector], %%xmm1\n" STORE_DC PUBLISH STORE_DC

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): asm takes only a bare string. */
#define RUN(code) \
	__asm__ volatile(code \
		: [head] "+m"(state.head), [next] "+m"(state.doorbell.next), \
		  [address] "+r"(address) \
		: [control] "m"(state.control), [vector] "m"(state.vector), \
		  [remote] "m"(state.remote), [data] "m"(state.data), [word] "m"(*data), \
		  [ring] "m"(state.ring), [record] "m"(state.record), [mask] "m"(state.mask), \
		  [stride] "m"(state.doorbell.stride) \
		: "rax", "rcx", "xmm0", "xmm1", "xmm2", "xmm3", "memory")
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

static struct floor state;

static void prepare(const struct ucx1_ep *ep, const struct sq *sq, uint32_t key)
{
	struct wqe_control control = { .opcode = MLX5_OPCODE_RDMA_WRITE, .flags = sq->flags };

	state = (struct floor) {
		.ring = sq->ring,
		.record = sq->record,
		.doorbell = ep->worker->doorbell,
		.head = sq->head,
		.mask = sq->mask,
	};
	wqe_set_control(state.control, control, 0, sq->qpn | (3 + ep->vector_segments));
	memcpy(state.vector, ep->vector, sizeof(state.vector));
	wqe_add_remote(state.remote, 0, key);
	wqe_add_inline(state.data, sizeof(uint64_t));
}

uint32_t floor_put(struct ucx1_ep *ep, const uint64_t *data, uint64_t address,
		   const struct ucx1_rkey *rkey)
{
	uint32_t start = ticks(), spent;

	if (!post_takes_word(ep, data, sizeof(*data))) {
		check(ucx1_put_short(ep, data, sizeof(*data), address, rkey));
		return ticks() - start;
	}

	prepare(ep, &ep->fast->sq, rkey->keys[0].key);
	if (ep->vector_segments) {
		start = ticks();
		RUN(POST_DC);
		spent = ticks() - start;
	} else {
		start = ticks();
		RUN(POST_RC);
		spent = ticks() - start;
	}
	ep->fast->sq.head = state.head;
	ep->worker->doorbell = state.doorbell;
	ep->unconfirmed = true;
	return spent;
}
