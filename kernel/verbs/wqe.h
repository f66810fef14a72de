/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading an mlx5 WQE that nobody vouches for, as pure logic. */
#ifndef UCX1_VERBS_WQE_H
#define UCX1_VERBS_WQE_H

#include <linux/types.h>
#include <uapi/ucx1_ioctl.h>

#define UCX1_WQE_MAX_BLOCKS 4
#define UCX1_WQE_MAX_BUFFERS 8
#define UCX1_WQE_MAX_LENGTH 0x40000000U

/* All others are refused: they register memory, or name memory without a key. */
enum ucx1_wqe_opcode {
	UCX1_WQE_NOP = 0x00,
	UCX1_WQE_WRITE = 0x08,
	UCX1_WQE_SEND = 0x0a,
	UCX1_WQE_SEND_IMM = 0x0b,
	UCX1_WQE_READ = 0x10,
	UCX1_WQE_COMPARE_SWAP = 0x11,
	UCX1_WQE_FETCH_ADD = 0x12,
	UCX1_WQE_MASKED_COMPARE_SWAP = 0x14,
	UCX1_WQE_MASKED_FETCH_ADD = 0x15,
};

#define UCX1_WQE_UMR 0x25 /* on the key queue only */

enum ucx1_wqe_verdict {
	UCX1_WQE_VALID,
	UCX1_WQE_MALFORMED,
	UCX1_WQE_BAD_LENGTH,
};

union ucx1_wqe_copy {
	u8 bytes[UCX1_WQE_MAX_BLOCKS * UCX1_SEND_BLOCK];
	__be32 words[UCX1_WQE_MAX_BLOCKS * UCX1_SEND_BLOCK / sizeof(__be32)];
};

struct ucx1_wqe_buffer {
	u64 address;
	u32 length;
	u32 key;
};

struct ucx1_wqe_atomic {
	u64 value; /* to add or to swap in */
	u64 mask; /* bits that carry no further, or bits to swap */
	u64 compare;
	u64 compare_mask;
	u8 width;
	bool adds;
};

struct ucx1_wqe {
	u8 opcode;
	bool signalled;
	bool fenced;
	__be32 immediate;
	u64 remote_address;
	u32 remote_key;
	struct ucx1_wqe_atomic atomic;
	const u8 *inline_data; /* in the copy; goes before the buffers */
	u32 inline_length;
	u32 buffer_count;
	struct ucx1_wqe_buffer buffers[UCX1_WQE_MAX_BUFFERS];
};

enum ucx1_key_action {
	UCX1_KEY_NOTHING,
	UCX1_KEY_BIND,
	UCX1_KEY_REVOKE,
	UCX1_KEY_FORBIDDEN, /* a UMR that asks for anything else */
};

/* A WQE of the key queue. */
struct ucx1_key_wqe {
	u8 opcode;
	bool signalled;
	enum ucx1_key_action action;
	u32 window;
	/* For a bind. Neither range is empty, or wraps. */
	struct ucx1_wqe_buffer range;
	u64 start; /* the address at which peers see it */
	u8 tag;
};

static inline bool ucx1_wqe_is_masked(u8 opcode)
{
	return opcode == UCX1_WQE_MASKED_COMPARE_SWAP || opcode == UCX1_WQE_MASKED_FETCH_ADD;
}

/* Whether the buffers take a reply, rather than give data. */
static inline bool ucx1_wqe_has_reply(u8 opcode)
{
	return opcode >= UCX1_WQE_READ;
}

unsigned int ucx1_wqe_blocks(const union ucx1_wqe_copy *copy);
enum ucx1_wqe_verdict ucx1_wqe_parse(const union ucx1_wqe_copy *copy, u16 index, u32 qpn,
				     struct ucx1_wqe *wqe);
bool ucx1_wqe_parse_key(const union ucx1_wqe_copy *copy, u16 index, u32 qpn,
			struct ucx1_key_wqe *wqe);
u64 ucx1_wqe_apply_atomic(const struct ucx1_wqe_atomic *atomic, u64 old);

#endif
