// SPDX-License-Identifier: GPL-2.0-only
/* Misbehaves on request, so that a test can see the lab notice. */

#include <linux/mlx5/driver.h>
#include <linux/module.h>
#include <linux/pci.h>

static bool warn;
module_param(warn, bool, 0);
MODULE_PARM_DESC(warn, "Raise a kernel warning");

static bool leak;
module_param(leak, bool, 0);
MODULE_PARM_DESC(leak, "Leave a protection domain in the first adapter");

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
	return leak ? leak_pd() : 0;
}
module_init(lab_fault_init);

MODULE_DESCRIPTION("Faults for testing the ucx1 lab's runner");
MODULE_LICENSE("GPL");
