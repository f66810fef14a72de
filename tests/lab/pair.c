// SPDX-License-Identifier: GPL-2.0-only
#include "pair.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PORT 1
#define WAIT_MS 5000
#define QUIET_US 20000
#define READ_DEPTH 4
#define MAX_INLINE 128
/* About 4 ms for an acknowledgment, and 0.6 ms after an RNR NAK. */
#define ACK_TIMEOUT 10
#define RNR_TIMER 12
/* So that sequence numbers wrap in every test that sends a few packets. */
#define FIRST_PSN 0xfffffd

uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

static struct ibv_cq *create_cq(struct pair *pair)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = pair->options.cq_entries ?: 4 * PAIR_DEPTH,
		.channel = pair->channel,
	};
	struct mlx5dv_cq_init_attr dv = {
		.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
		.cqe_size = pair->options.large_cqes ? 128 : 64,
	};

	return ibv_cq_ex_to_cq(mlx5dv_create_cq(pair->context, &attr, &dv));
}

static bool is_dct(const struct pair *pair, const struct end *end)
{
	return pair->options.transport == DC && end == &pair->target;
}

static struct ibv_qp *create_qp(struct pair *pair, struct end *end)
{
	enum transport transport = pair->options.transport;
	struct mlx5dv_qp_init_attr dv = {};
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = transport == UD ? IBV_QPT_UD : IBV_QPT_RC,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.pd = pair->pd,
		.sq_sig_all = pair->options.signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
	};

	if (!is_dct(pair, end)) {
		attr.cap.max_send_wr = PAIR_DEPTH;
		attr.cap.max_send_sge = 1;
		attr.cap.max_inline_data = MAX_INLINE;
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
		if (transport != UD)
			attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE |
					       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
					       IBV_QP_EX_WITH_RDMA_READ |
					       IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
					       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	if (transport == DC) {
		attr.qp_type = IBV_QPT_DRIVER;
		dv.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
		dv.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI;
		if (is_dct(pair, end)) {
			dv.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
			dv.dc_init_attr.dct_access_key = PAIR_KEY;
		}
	} else if (!end->srq) {
		attr.cap.max_recv_wr = PAIR_DEPTH;
		attr.cap.max_recv_sge = 1;
	}
	return mlx5dv_create_qp(pair->context, &attr, &dv);
}

static int open_end(struct pair *pair, struct end *end, bool shared)
{
	struct ibv_srq_init_attr srq = {
		.attr = { .max_wr = PAIR_DEPTH, .max_sge = 1 },
	};

	end->buffer = aligned_alloc(getpagesize(), PAIR_BUFFER);
	if (!end->buffer)
		return errno;
	memset(end->buffer, 0, PAIR_BUFFER);
	end->mr = ibv_reg_mr(pair->pd, end->buffer, PAIR_BUFFER, ALL_ACCESS);
	end->cq = create_cq(pair);
	if (!end->mr || !end->cq)
		return errno;
	if (shared) {
		end->srq = ibv_create_srq(pair->pd, &srq);
		if (!end->srq)
			return errno;
	}
	end->qp = create_qp(pair, end);
	return end->qp ? 0 : errno;
}

/* What each transition needs, by transport; a DCT differs from a DCI. */
static int transition_mask(const struct pair *pair, const struct end *end, enum ibv_qp_state state)
{
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU;
	const int port = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	const int reliable = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			     IBV_QP_MAX_QP_RD_ATOMIC;
	const int peer = IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			 IBV_QP_MIN_RNR_TIMER;
	const int dct[] = { port | IBV_QP_ACCESS_FLAGS, path | IBV_QP_MIN_RNR_TIMER };
	const int masks[][3] = {
		[RC] = { port | IBV_QP_ACCESS_FLAGS, path | peer, reliable },
		[DC] = { port, path, reliable },
		[UD] = { port | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
	};
	int step = state - IBV_QPS_INIT;

	if (is_dct(pair, end))
		return IBV_QP_STATE | dct[step];
	return IBV_QP_STATE | masks[pair->options.transport][step];
}

int pair_connect(struct pair *pair, struct end *end, enum ibv_qp_state state)
{
	const struct pair_options *options = &pair->options;
	bool target = end == &pair->target;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = PAIR_KEY,
		.qp_access_flags = ALL_REMOTE_ACCESS & ~options->denied_access,
		.path_mtu = IBV_MTU_1024,
		.ah_attr = { .dlid = pair->lid, .port_num = PORT },
		.dest_qp_num = (target ? pair->sender : pair->target).qp->qp_num,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_rd_atomic = READ_DEPTH,
		.max_dest_rd_atomic = options->shallow_target ? 1 : READ_DEPTH,
		.min_rnr_timer = RNR_TIMER,
		.timeout = options->no_timeout ? 0 : ACK_TIMEOUT,
		.retry_cnt = 7,
		.rnr_retry = options->few_rnr_retries ? FEW_RETRIES : 7,
	};
	int err = 0;

	if (target && options->small_target_mtu)
		attr.path_mtu = IBV_MTU_512;
	if (is_dct(pair, end) && state > IBV_QPS_RTR)
		state = IBV_QPS_RTR;
	while (!err && attr.qp_state++ < state)
		err = ibv_modify_qp(end->qp, &attr, transition_mask(pair, end, attr.qp_state));
	return err;
}

static int open_device(struct pair *pair)
{
	struct mlx5dv_context_attr dv = { .flags = MLX5DV_CONTEXT_FLAGS_DEVX };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_ah_attr ah = { .port_num = PORT };
	struct ibv_port_attr port;

	for (int i = 0; devices && devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), "mlx5_0"))
			pair->context = mlx5dv_open_device(devices[i], &dv);
	if (devices)
		ibv_free_device_list(devices);
	if (!pair->context || ibv_query_port(pair->context, PORT, &port))
		return ENODEV;

	pair->lid = port.lid;
	pair->channel = ibv_create_comp_channel(pair->context);
	pair->pd = ibv_alloc_pd(pair->context);
	if (!pair->channel || !pair->pd)
		return errno;
	ah.dlid = port.lid;
	pair->ah = ibv_create_ah(pair->pd, &ah);
	return pair->ah ? 0 : errno;
}

static int open_ends(struct pair *pair)
{
	bool shared = pair->options.shared_receives || pair->options.transport == DC;
	int err = open_end(pair, &pair->sender, false);
	uint32_t *words;

	err = err ?: open_end(pair, &pair->target, shared);
	err = err ?: pair_connect(pair, &pair->target, IBV_QPS_RTS);
	err = err ?: pair_connect(pair, &pair->sender, IBV_QPS_RTS);
	if (err)
		return err;

	/* No byte is zero, and no two packets are alike. */
	words = (uint32_t *)pair->sender.buffer;
	for (size_t i = 0; i < PAIR_BUFFER / sizeof(*words); i++)
		words[i] = (i * 2654435761U) | 0x01010101;
	return 0;
}

int pair_open(struct pair *pair, const struct pair_options *options)
{
	*pair = (struct pair) { .options = *options, .lab = lab_open() };
	if (!pair->lab)
		return errno;
	lab_reset_faults(pair->lab);
	return open_device(pair) ?: open_ends(pair);
}

int pair_open_beside(struct pair *pair, const struct pair *other)
{
	*pair = (struct pair) {
		.lab = other->lab,
		.context = other->context,
		.channel = other->channel,
		.pd = other->pd,
		.ah = other->ah,
		.lid = other->lid,
	};
	return open_ends(pair);
}

/* A DCT outlives the errors of its connections; an RC QP does not. */
int pair_reconnect(struct pair *pair)
{
	int err = end_set_state(&pair->sender, IBV_QPS_RESET);

	if (pair->options.transport == RC) {
		err = err ?: end_set_state(&pair->target, IBV_QPS_RESET);
		err = err ?: pair_connect(pair, &pair->target, IBV_QPS_RTS);
	}
	return err ?: pair_connect(pair, &pair->sender, IBV_QPS_RTS);
}

void pair_close(struct pair *pair)
{
	if (pair->lab)
		lab_reset_faults(pair->lab);
	lab_close(pair->lab);
}

int end_set_state(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE);
}

enum ibv_qp_state end_state(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init))
		return IBV_QPS_UNKNOWN;
	return attr.qp_state;
}

struct work pair_work(const struct pair *pair, enum ibv_wr_opcode opcode, uint32_t length)
{
	return (struct work) {
		.opcode = opcode,
		.flags = IBV_SEND_SIGNALED,
		.local.addr = (uintptr_t)pair->sender.buffer,
		.local.length = length,
		.local.lkey = pair->sender.mr->lkey,
		.remote = (uintptr_t)pair->target.buffer,
		.rkey = pair->target.mr->rkey,
		.operand = 1,
		.ah = pair->ah,
		.destination = pair->target.qp->qp_num,
		.key = PAIR_KEY,
	};
}

static void add_operation(struct ibv_qp_ex *qp, const struct work *work)
{
	switch (work->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, htobe32(work->immediate));
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, work->rkey, work->remote);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, work->rkey, work->remote, htobe32(work->immediate));
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, work->rkey, work->remote);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, work->rkey, work->remote, work->compare, work->operand);
		break;
	default:
		ibv_wr_atomic_fetch_add(qp, work->rkey, work->remote, work->operand);
		break;
	}
}

int pair_post(struct pair *pair, const struct work *work)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair->sender.qp);

	ibv_wr_start(qp);
	qp->wr_id = work->id;
	qp->wr_flags = work->flags;
	add_operation(qp, work);
	if (pair->options.transport == DC)
		mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), work->ah, work->destination,
				      work->key);
	else if (pair->options.transport == UD)
		ibv_wr_set_ud_addr(qp, work->ah, work->destination, work->key);
	if (work->flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)work->local.addr, work->local.length);
	else
		ibv_wr_set_sge_list(qp, 1, &work->local);
	return ibv_wr_complete(qp);
}

int pair_receive(struct pair *pair, size_t offset, uint32_t length)
{
	struct end *end = &pair->target;
	struct ibv_sge sge = {
		.addr = (uintptr_t)end->buffer + offset,
		.length = length,
		.lkey = end->mr->lkey,
	};
	struct ibv_recv_wr wr = { .wr_id = offset, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	if (end->srq)
		return ibv_post_srq_recv(end->srq, &wr, &bad);
	return ibv_post_recv(end->qp, &wr, &bad);
}

int end_wait(struct end *end, struct ibv_wc *wc)
{
	uint64_t deadline = now_us() + WAIT_MS * 1000;

	while (!ibv_poll_cq(end->cq, 1, wc)) {
		if (now_us() > deadline)
			return -ETIMEDOUT;
		usleep(100);
	}
	return wc->status;
}

int end_status(struct end *end)
{
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };

	return end_wait(end, &wc);
}

bool end_stays_quiet(struct end *end)
{
	struct ibv_wc wc;

	usleep(QUIET_US);
	return !ibv_poll_cq(end->cq, 1, &wc);
}

int pair_run(struct pair *pair, const struct work *work)
{
	return -pair_post(pair, work) ?: end_status(&pair->sender);
}

int pair_do(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct work work = pair_work(pair, opcode, length);

	return pair_run(pair, &work);
}

static bool is_readable(int fd, int timeout_ms)
{
	struct pollfd request = { .fd = fd, .events = POLLIN };

	return poll(&request, 1, timeout_ms) == 1;
}

int pair_async_event(struct pair *pair)
{
	struct ibv_async_event event;

	if (!is_readable(pair->context->async_fd, WAIT_MS) ||
	    ibv_get_async_event(pair->context, &event))
		return -ETIMEDOUT;
	ibv_ack_async_event(&event);
	return event.event_type;
}

bool pair_cq_event(struct pair *pair, int timeout_ms)
{
	struct ibv_cq *cq;
	void *context;

	if (!is_readable(pair->channel->fd, timeout_ms) ||
	    ibv_get_cq_event(pair->channel, &cq, &context))
		return false;
	ibv_ack_cq_events(cq, 1);
	return true;
}

bool pair_buffers_match(const struct pair *pair, size_t length)
{
	return !memcmp(pair->sender.buffer, pair->target.buffer, length);
}

uint64_t pair_count(struct pair *pair, const char *counter)
{
	uint64_t value;

	if (lab_get(pair->lab, counter, &value))
		abort();
	return value;
}
