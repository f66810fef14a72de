/* SPDX-License-Identifier: GPL-2.0-only */
/* Every difference between kernels. Kbuild defines the HAVE_* macros. */
#ifndef UCX1_COMPAT_H
#define UCX1_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/mlx5/driver.h>
#include <linux/mm.h>

#ifdef HAVE_RDMA_ITER_H
#include <rdma/iter.h>
#endif

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifdef HAVE_GUP_VMAS
#define get_user_pages_remote(mm, start, count, flags, pages, locked) \
	get_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

/* How ib_umem_get() pins for reading. Older kernels break COW only for a write. */
#ifdef HAVE_ANON_ONLY_UNSHARE
#define UCX1_FOLL_READ_ONLY (FOLL_WRITE | FOLL_FORCE)
#else
#define UCX1_FOLL_READ_ONLY 0
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *timer),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef HAVE_MLX5_COMP_EQN_GET
#define mlx5_comp_eqn_get mlx5_vector2eqn
#endif

#ifndef HAVE_MLX5_WC_SUPPORT_GET
/* mlx5_ib knows the answer here, but keeps it to itself. */
static inline bool mlx5_wc_support_get(struct mlx5_core_dev *mdev)
{
	return false;
}
#endif

#endif
