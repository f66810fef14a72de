// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kref.h>

#include "core/object.h"
#include "wireup/control.h"

#define SEND_SLOTS 1024
#define RECEIVE_SLOTS 512
#define GSI_QPN 1
/* With the top bit set, only a privileged process can give a QP this Q_Key. */
#define CONTROL_QKEY 0x80756378
/*
 * A datagram longer than its buffer fails the whole QP. So each receive ends in
 * one shared buffer for the rest of the largest MTU, which nobody reads.
 */
#define OVERFLOW_SIZE 4096

struct ucx1_route {
	struct kref kref;
	struct ib_ah *ah;
	u32 qpn;
};

struct frame {
	struct ib_grh grh;
	struct ucx1_packet packet;
};

struct slot {
	struct ib_cqe cqe;
	struct list_head entry;
	struct frame *frame; /* its own allocation, so that DMA shares no cache line */
	u64 dma;
	struct ucx1_route *route; /* while being sent */
};

struct ucx1_control {
	struct ucx1_port *port;
	struct ib_device *ibdev;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	ucx1_receive_fn *receive;
	void *owner;
	void *overflow;
	u64 overflow_dma;
	spinlock_t lock; /* @idle, @stopped and posting */
	struct list_head idle;
	bool stopped;
	struct rw_semaphore delivery; /* held for reading around @receive */
	struct slot slots[SEND_SLOTS + RECEIVE_SLOTS];
};

struct ucx1_route *ucx1_route_create(struct ucx1_control *control,
				     const struct ucx1_ioc_location *to, u32 qpn)
{
	struct rdma_ah_attr path;
	struct ucx1_route *route;
	int err;

	/* A process picks @qpn, and must not aim us at a management QP or at multicast. */
	if (qpn <= GSI_QPN || qpn >= IB_MULTICAST_QPN)
		return ERR_PTR(-EINVAL);
	err = ucx1_port_path(control->port, to, false, &path);
	if (err)
		return ERR_PTR(err);

	route = ucx1_object_alloc(UCX1_OBJECT_ROUTE, sizeof(*route));
	if (!route)
		return ERR_PTR(-ENOMEM);
	route->ah = rdma_create_ah(control->pd, &path, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(route->ah)) {
		err = PTR_ERR(route->ah) == -ENOMEM ? -ENOMEM : -EIO;
		ucx1_object_free(UCX1_OBJECT_ROUTE, route);
		return ERR_PTR(err);
	}
	kref_init(&route->kref);
	route->qpn = qpn;
	return route;
}

static void release_route(struct kref *kref)
{
	struct ucx1_route *route = container_of(kref, struct ucx1_route, kref);

	rdma_destroy_ah(route->ah, RDMA_DESTROY_AH_SLEEPABLE);
	ucx1_object_free(UCX1_OBJECT_ROUTE, route);
}

void ucx1_route_put(struct ucx1_route *route)
{
	kref_put(&route->kref, release_route);
}

static void send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slot *slot = container_of(wc->wr_cqe, struct slot, cqe);
	struct ucx1_control *control = cq->cq_context;

	ucx1_route_put(slot->route);
	slot->route = NULL;
	spin_lock(&control->lock);
	list_add(&slot->entry, &control->idle);
	spin_unlock(&control->lock);
}

static int post_send(struct ucx1_control *control, struct slot *slot)
{
	struct ib_sge sge = {
		.addr = slot->dma + offsetof(struct frame, packet),
		.length = sizeof(struct ucx1_packet),
		.lkey = control->pd->local_dma_lkey,
	};
	struct ib_ud_wr wr = {
		.wr = {
			.wr_cqe = &slot->cqe,
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = IB_WR_SEND,
			.send_flags = IB_SEND_SIGNALED,
		},
		.ah = slot->route->ah,
		.remote_qpn = slot->route->qpn,
		.remote_qkey = CONTROL_QKEY,
	};

	ib_dma_sync_single_for_device(control->ibdev, slot->dma, sizeof(struct frame),
				      DMA_BIDIRECTIONAL);
	return ib_post_send(control->qp, &wr.wr, NULL);
}

/* An error is as good as a loss on the wire: every sender repeats. */
int ucx1_control_send(struct ucx1_control *control, struct ucx1_route *route,
		      const struct ucx1_packet *packet)
{
	struct slot *slot;
	int err = -ENOBUFS;

	spin_lock(&control->lock);
	slot = list_first_entry_or_null(&control->idle, struct slot, entry);
	if (!slot || control->stopped)
		goto out;

	slot->frame->packet = *packet;
	slot->route = route;
	kref_get(&route->kref);
	err = post_send(control, slot);
	if (err) {
		/* The caller holds a reference too, so this cannot sleep. */
		ucx1_route_put(route);
		slot->route = NULL;
	} else {
		list_del(&slot->entry);
	}
out:
	spin_unlock(&control->lock);
	return err;
}

static int post_receive(struct ucx1_control *control, struct slot *slot)
{
	u32 lkey = control->pd->local_dma_lkey;
	struct ib_sge sge[] = {
		{ slot->dma, sizeof(struct frame), lkey },
		{ control->overflow_dma, OVERFLOW_SIZE, lkey },
	};
	struct ib_recv_wr wr = {
		.wr_cqe = &slot->cqe,
		.sg_list = sge,
		.num_sge = ARRAY_SIZE(sge),
	};

	ib_dma_sync_single_for_device(control->ibdev, slot->dma, sizeof(struct frame),
				      DMA_BIDIRECTIONAL);
	return ib_post_recv(control->qp, &wr, NULL);
}

static void receive_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slot *slot = container_of(wc->wr_cqe, struct slot, cqe);
	struct ucx1_control *control = cq->cq_context;

	down_read(&control->delivery);
	if (control->stopped || wc->status != IB_WC_SUCCESS)
		goto out;

	ib_dma_sync_single_for_cpu(control->ibdev, slot->dma, sizeof(struct frame),
				   DMA_BIDIRECTIONAL);
	control->receive(control->owner, &slot->frame->packet,
			 wc->byte_len - min_t(u32, wc->byte_len, sizeof(struct ib_grh)),
			 wc->src_qp);
	post_receive(control, slot);
out:
	up_read(&control->delivery);
}

static void *alloc_buffer(struct ucx1_control *control, size_t size, u64 *dma)
{
	void *buffer = kzalloc(size, GFP_KERNEL);

	if (!buffer)
		return NULL;
	*dma = ib_dma_map_single(control->ibdev, buffer, size, DMA_BIDIRECTIONAL);
	if (ib_dma_mapping_error(control->ibdev, *dma)) {
		kfree(buffer);
		return NULL;
	}
	return buffer;
}

static void free_buffer(struct ucx1_control *control, void *buffer, size_t size, u64 dma)
{
	if (!buffer)
		return;
	ib_dma_unmap_single(control->ibdev, dma, size, DMA_BIDIRECTIONAL);
	kfree(buffer);
}

static int fill_slots(struct ucx1_control *control)
{
	unsigned int i;
	int err = 0;

	control->overflow = alloc_buffer(control, OVERFLOW_SIZE, &control->overflow_dma);
	if (!control->overflow)
		return -ENOMEM;

	for (i = 0; !err && i < ARRAY_SIZE(control->slots); i++) {
		struct slot *slot = &control->slots[i];

		slot->frame = alloc_buffer(control, sizeof(struct frame), &slot->dma);
		if (!slot->frame)
			return -ENOMEM;
		slot->cqe.done = i < SEND_SLOTS ? send_done : receive_done;
		if (i < SEND_SLOTS)
			list_add_tail(&slot->entry, &control->idle);
		else
			err = post_receive(control, slot);
	}
	return err;
}

static int set_state(struct ucx1_control *control, enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = {
		.qp_state = state,
		.port_num = control->port->number,
		.qkey = CONTROL_QKEY,
	};

	return ib_modify_qp(control->qp, &attr, IB_QP_STATE | mask);
}

static int create_qp(struct ucx1_control *control)
{
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.cap = {
			.max_send_wr = SEND_SLOTS,
			.max_recv_wr = RECEIVE_SLOTS,
			.max_send_sge = 1,
			.max_recv_sge = 2,
		},
	};
	int err;

	control->pd = ib_alloc_pd(control->ibdev, 0);
	if (IS_ERR(control->pd))
		return PTR_ERR(control->pd);

	control->cq = ib_alloc_cq_any(control->ibdev, control, ARRAY_SIZE(control->slots),
				      IB_POLL_UNBOUND_WORKQUEUE);
	if (IS_ERR(control->cq)) {
		err = PTR_ERR(control->cq);
		goto err_pd;
	}
	attr.send_cq = control->cq;
	attr.recv_cq = control->cq;
	control->qp = ib_create_qp(control->pd, &attr);
	if (IS_ERR(control->qp)) {
		err = PTR_ERR(control->qp);
		goto err_cq;
	}
	return 0;

err_cq:
	ib_free_cq(control->cq);
err_pd:
	ib_dealloc_pd(control->pd);
	return err;
}

struct ucx1_control *ucx1_control_create(struct ucx1_port *port, ucx1_receive_fn *receive,
					 void *owner)
{
	struct ucx1_control *control;
	int err;

	control = ucx1_object_alloc(UCX1_OBJECT_WIREUP, sizeof(*control));
	if (!control)
		return ERR_PTR(-ENOMEM);
	control->port = port;
	control->ibdev = port->device->ibdev;
	control->receive = receive;
	control->owner = owner;
	spin_lock_init(&control->lock);
	init_rwsem(&control->delivery);
	INIT_LIST_HEAD(&control->idle);

	err = create_qp(control);
	if (err) {
		ucx1_object_free(UCX1_OBJECT_WIREUP, control);
		return ERR_PTR(err);
	}
	return control;
}

/* From here on packets are delivered. */
int ucx1_control_start(struct ucx1_control *control)
{
	int err;

	err = set_state(control, IB_QPS_INIT, IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_QKEY);
	if (!err)
		err = fill_slots(control);
	if (!err)
		err = set_state(control, IB_QPS_RTR, 0);
	if (!err)
		err = set_state(control, IB_QPS_RTS, IB_QP_SQ_PSN);
	return err;
}

/* After this nothing is sent or delivered. */
void ucx1_control_stop(struct ucx1_control *control)
{
	down_write(&control->delivery);
	spin_lock(&control->lock);
	control->stopped = true;
	spin_unlock(&control->lock);
	up_write(&control->delivery);
}

/*
 * The owner has put its routes. ib_drain_qp() would wait for ever on a dead
 * adapter, so the slots are reclaimed here, whatever became of their work.
 */
void ucx1_control_destroy(struct ucx1_control *control)
{
	unsigned int i;

	ucx1_control_stop(control);
	ib_destroy_qp(control->qp);
	ib_free_cq(control->cq);

	for (i = 0; i < ARRAY_SIZE(control->slots); i++) {
		struct slot *slot = &control->slots[i];

		if (slot->route)
			ucx1_route_put(slot->route);
		free_buffer(control, slot->frame, sizeof(struct frame), slot->dma);
	}
	free_buffer(control, control->overflow, OVERFLOW_SIZE, control->overflow_dma);
	ib_dealloc_pd(control->pd);
	ucx1_object_free(UCX1_OBJECT_WIREUP, control);
}

u32 ucx1_control_qpn(const struct ucx1_control *control)
{
	return control->qp->qp_num;
}
