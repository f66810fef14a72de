// SPDX-License-Identifier: GPL-2.0-only
/* Waiting for the adapter's word that a queue has come to rest, or has broken. */
#include "mlx5/private.h"

#define NUMBER_MASK GENMASK(23, 0)

/* The chain is atomic and carries the events of every user of the adapter. */
static int handle_event(struct notifier_block *nb, unsigned long event, void *data)
{
	struct ucx1_mlx5_device *device = container_of(nb, typeof(*device), notifier);
	struct ucx1_mlx5_waiter *waiter;
	struct mlx5_eqe *eqe = data;
	unsigned long flags;
	u32 number;

	if (event == MLX5_EVENT_TYPE_DCT_DRAINED)
		number = be32_to_cpu(eqe->data.dct.dctn);
	else if (event == MLX5_EVENT_TYPE_SRQ_LAST_WQE || event == MLX5_EVENT_TYPE_SRQ_CATAS_ERROR)
		number = be32_to_cpu(eqe->data.qp_srq.qp_srq_n);
	else
		return NOTIFY_DONE;

	spin_lock_irqsave(&device->lock, flags);
	list_for_each_entry(waiter, &device->waiters, entry) {
		if (waiter->event != event || waiter->number != (number & NUMBER_MASK))
			continue;
		if (waiter->failing)
			ucx1_context_end_later(waiter->failing, UCX1_FAILURE_DEVICE_LOST);
		complete(&waiter->done);
	}
	spin_unlock_irqrestore(&device->lock, flags);
	return NOTIFY_OK;
}

int ucx1_mlx5_events_start(struct ucx1_mlx5_device *device)
{
	spin_lock_init(&device->lock);
	INIT_LIST_HEAD(&device->waiters);
	device->notifier.notifier_call = handle_event;
	return mlx5_notifier_register(device->mdev, &device->notifier);
}

void ucx1_mlx5_events_stop(struct ucx1_mlx5_device *device)
{
	mlx5_notifier_unregister(device->mdev, &device->notifier);
}

/* Comes before the command that causes the event. */
void ucx1_mlx5_expect(struct ucx1_mlx5_device *device, struct ucx1_mlx5_waiter *waiter, u8 event,
		      u32 number)
{
	waiter->event = event;
	waiter->number = number;
	init_completion(&waiter->done);

	spin_lock_irq(&device->lock);
	list_add(&waiter->entry, &device->waiters);
	spin_unlock_irq(&device->lock);
}

/* May be repeated. */
void ucx1_mlx5_forget(struct ucx1_mlx5_device *device, struct ucx1_mlx5_waiter *waiter)
{
	spin_lock_irq(&device->lock);
	list_del_init(&waiter->entry);
	spin_unlock_irq(&device->lock);
}
