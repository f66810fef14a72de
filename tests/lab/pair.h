/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Two connected queue pairs in one process, made with stock libibverbs.
 * Each test is a process of its own, whose exit frees everything.
 */
#ifndef PAIR_H
#define PAIR_H

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lab.h"

#define PAIR_BUFFER (512 * 1024)
#define PAIR_DEPTH 64
#define PAIR_MTU 1024
#define PAIR_KEY 0x1badcafe
#define FEW_RETRIES 2
/* Long enough that a test lets go, by resetting the knob, before it is over. */
#define HOLD_US 60000000

#define ALL_REMOTE_ACCESS \
	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | ALL_REMOTE_ACCESS)

enum transport {
	RC,
	DC,
	UD
};

/* Zero gives a pair on which everything works. */
struct pair_options {
	enum transport transport;
	bool shared_receives;
	bool signal_all; /* which lets replies be scattered to the CQE */
	bool large_cqes;
	bool few_rnr_retries;
	bool no_timeout;
	bool small_target_mtu;
	bool shallow_target; /* it takes fewer reads than the sender issues */
	unsigned int denied_access;
	unsigned int cq_entries;
};

struct end {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *buffer;
};

struct pair {
	struct pair_options options;
	struct lab *lab;
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_ah *ah;
	uint16_t lid;
	struct end sender; /* its buffer starts out holding a pattern */
	struct end target; /* and this one zeros */
};

/* One work request; pair_work() fills it in correctly. */
struct work {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	unsigned int flags;
	struct ibv_sge local;
	uint64_t remote;
	uint32_t rkey;
	uint32_t immediate;
	uint64_t operand;
	uint64_t compare;
	struct ibv_ah *ah;
	uint32_t destination;
	uint64_t key;
};

/* Unless noted, these return 0 or an errno. */
int pair_open(struct pair *pair, const struct pair_options *options);
/* An RC pair in the PD of @other. It needs no closing. */
int pair_open_beside(struct pair *pair, const struct pair *other);
void pair_close(struct pair *pair);
/* From the reset state up to @state. */
int pair_connect(struct pair *pair, struct end *end, enum ibv_qp_state state);
/* After an error. */
int pair_reconnect(struct pair *pair);
int end_set_state(struct end *end, enum ibv_qp_state state);
enum ibv_qp_state end_state(struct end *end);

struct work pair_work(const struct pair *pair, enum ibv_wr_opcode opcode, uint32_t length);
int pair_post(struct pair *pair, const struct work *work);
/* The offset into the target's buffer is also the request's id. */
int pair_receive(struct pair *pair, size_t offset, uint32_t length);

/* These return a completion's status or an event's type, or -ETIMEDOUT. */
int pair_run(struct pair *pair, const struct work *work);
int pair_do(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t length);
int end_wait(struct end *end, struct ibv_wc *wc);
int end_status(struct end *end);
int pair_async_event(struct pair *pair);

bool end_stays_quiet(struct end *end);
/* Whether a completion event comes within the time, and acknowledges it. */
bool pair_cq_event(struct pair *pair, int timeout_ms);
bool pair_buffers_match(const struct pair *pair, size_t length);
uint64_t pair_count(struct pair *pair, const char *counter);
uint64_t now_us(void);

#endif /* PAIR_H */
