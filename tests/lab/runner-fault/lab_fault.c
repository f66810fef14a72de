// SPDX-License-Identifier: GPL-2.0-only
/* Misbehaves on request, so that a test can see the lab notice. */

#include <linux/mlx5/driver.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <rdma/ib_verbs.h>

static bool warn;
module_param(warn, bool, 0);
MODULE_PARM_DESC(warn, "Raise a kernel warning");

static bool leak;
module_param(leak, bool, 0);
MODULE_PARM_DESC(leak, "Leave a protection domain in the first adapter");

static char *leak_in;
module_param(leak_in, charp, 0);
MODULE_PARM_DESC(leak_in, "Leave a protection domain in this RDMA device");

static int leak_verbs_pd(const char *name)
{
	struct ib_device *device = ib_device_get_by_name(name, RDMA_DRIVER_UNKNOWN);
	struct ib_pd *pd;

	if (!device)
		return -ENODEV;

	pd = ib_alloc_pd(device, 0);
	ib_device_put(device);
	return PTR_ERR_OR_ZERO(pd);
}

static int leak_pd(void)
{
	struct pci_dev *pdev;
	u32 pdn;
	int err;

	pdev = pci_get_device(PCI_VENDOR_ID_MELLANOX, PCI_ANY_ID, NULL);
	if (!pdev)
		return -ENODEV;

	err = mlx5_core_alloc_pd(pci_get_drvdata(pdev), &pdn);
	pci_dev_put(pdev);
	return err;
}

static int __init lab_fault_init(void)
{
	WARN_ON(warn);
	if (leak_in)
		return leak_verbs_pd(leak_in);
	return leak ? leak_pd() : 0;
}
module_init(lab_fault_init);

MODULE_DESCRIPTION("Faults for testing the ucx1 lab's runner");
MODULE_LICENSE("GPL");
