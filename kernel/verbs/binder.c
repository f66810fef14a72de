// SPDX-License-Identifier: GPL-2.0-only
/*
 * Registering and invalidating windows takes a QP that is ready to send. It belongs to the
 * domain, because a region can be destroyed, with its windows, after any context has gone.
 */
#include "verbs/private.h"

#define COMPLETION_TIMEOUT (10 * HZ)

static void handle_completion(struct ib_cq *cq, void *data)
{
	struct ucx1_verbs_binder *binder = data;

	wake_up(&binder->completed);
}

static int create_queues(struct ucx1_verbs_domain *vdomain)
{
	struct ucx1_verbs_binder *binder = &vdomain->binder;
	struct ib_cq_init_attr cq_attr = { .cqe = 2 };
	struct ib_qp_init_attr attr = {
		.cap = { .max_send_wr = 2, .max_send_sge = 1, .max_recv_wr = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq *cq;
	struct ib_qp *qp;

	cq = ib_create_cq(vdomain->pd->device, handle_completion, NULL, binder, &cq_attr);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	binder->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	qp = ib_create_qp(vdomain->pd, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	binder->qp = qp;
	return 0;
}

/* It has no remote rights and no receive buffers, so no packet can make it do anything. */
static int connect_to_itself(struct ib_qp *qp, struct ucx1_context *ctx,
			     const struct rdma_ah_attr *path)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.port_num = ctx->port->number,
		.pkey_index = ctx->pkey_index,
		.ah_attr = *path,
		.path_mtu = ctx->mtu,
		.dest_qp_num = qp->qp_num,
	};
	int err;

	err = ib_modify_qp(qp, &attr,
			   IB_QP_STATE | IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_ACCESS_FLAGS);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(qp, &attr,
			   IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
				   IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(qp, &attr,
			    IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC | IB_QP_TIMEOUT |
				    IB_QP_RETRY_CNT | IB_QP_RNR_RETRY);
}

/* What the driver would not destroy stays, for another try. */
static void destroy_queues(struct ucx1_verbs_binder *binder)
{
	binder->ready = false;
	if (binder->qp && !ib_destroy_qp(binder->qp))
		binder->qp = NULL;
	if (binder->cq && !binder->qp && !ib_destroy_cq_user(binder->cq, NULL))
		binder->cq = NULL;
}

void ucx1_verbs_destroy_binder(struct ucx1_verbs_domain *vdomain)
{
	destroy_queues(&vdomain->binder);
	if (vdomain->binder.qp)
		vdomain->has_leaked_queue = true;
}

/* Does nothing if the binder works, and replaces one that has failed. */
int ucx1_verbs_start_binder(struct ucx1_verbs_domain *vdomain, struct ucx1_context *ctx,
			    const struct rdma_ah_attr *path)
{
	struct ucx1_verbs_binder *binder = &vdomain->binder;
	int err;

	lockdep_assert_held(&vdomain->bind_lock);
	if (binder->ready)
		return 0;
	destroy_queues(binder);
	if (binder->cq)
		return -EIO;

	err = create_queues(vdomain) ?: connect_to_itself(binder->qp, ctx, path);
	if (err)
		destroy_queues(binder);
	binder->ready = !err;
	return ucx1_verbs_error(err);
}

static bool has_completed(struct ucx1_verbs_binder *binder, struct ib_wc *wc)
{
	ib_req_notify_cq(binder->cq, IB_CQ_NEXT_COMP);
	return ib_poll_cq(binder->cq, 1, wc) > 0;
}

/* Returns once the request has ended. After an error it may or may not have taken effect. */
int ucx1_verbs_run_binder(struct ucx1_verbs_domain *vdomain, struct ib_send_wr *wr)
{
	struct ucx1_verbs_binder *binder = &vdomain->binder;
	struct ib_wc wc;

	lockdep_assert_held(&vdomain->bind_lock);
	if (!binder->ready)
		return -EIO;

	wr->send_flags = IB_SEND_SIGNALED;
	if (!ib_post_send(binder->qp, wr, NULL) &&
	    wait_event_timeout(binder->completed, has_completed(binder, &wc), COMPLETION_TIMEOUT) &&
	    wc.status == IB_WC_SUCCESS)
		return 0;
	destroy_queues(binder);
	return -EIO;
}
