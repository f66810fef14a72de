// SPDX-License-Identifier: GPL-2.0-only
#include "core/work.h"

struct workqueue_struct *ucx1_context_wq;
struct workqueue_struct *ucx1_firmware_wq;
struct workqueue_struct *ucx1_memory_wq;
struct workqueue_struct *ucx1_quick_wq;

int ucx1_work_init(void)
{
	ucx1_quick_wq = alloc_workqueue("ucx1_quick", WQ_UNBOUND, 0);
	if (!ucx1_quick_wq)
		return -ENOMEM;
	ucx1_memory_wq = alloc_workqueue("ucx1_memory", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!ucx1_memory_wq)
		goto err_quick;
	ucx1_firmware_wq = alloc_workqueue("ucx1_firmware", WQ_UNBOUND, 0);
	if (!ucx1_firmware_wq)
		goto err_memory;
	ucx1_context_wq = alloc_workqueue("ucx1_context", WQ_UNBOUND, 0);
	if (!ucx1_context_wq)
		goto err_firmware;
	return 0;

err_firmware:
	destroy_workqueue(ucx1_firmware_wq);
err_memory:
	destroy_workqueue(ucx1_memory_wq);
err_quick:
	destroy_workqueue(ucx1_quick_wq);
	return -ENOMEM;
}

void ucx1_work_exit(void)
{
	destroy_workqueue(ucx1_context_wq);
	destroy_workqueue(ucx1_firmware_wq);
	destroy_workqueue(ucx1_memory_wq);
	destroy_workqueue(ucx1_quick_wq);
}
